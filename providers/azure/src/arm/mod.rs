//! A small client of Azure Resource Manager, which treats every resource as JSON at an id.

mod cloud;
mod dialect;
mod fault;
mod id;
mod login;
mod operations;
mod record;
mod watch;
mod write;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use talos_cloud_core::{Environment, Error, Pace, Result, Secret};
use talos_cloud_http::{Commons, Dialer, Failure, Page, Reply, Transport, all_pages};
use url::Url;

pub use self::cloud::Cloud;
pub use self::dialect::{FORBIDDEN, NOT_FOUND, Storage};
use self::dialect::{ResourceManager, UNAUTHORIZED};
pub use self::id::{Guid, Id, types};
use self::login::Login;
pub use self::record::{Life, Record, covers, items, or_default, overlay, text};

pub type Query<'a> = &'a [(&'a str, &'a str)];

pub struct Arm {
    pub cloud: Cloud,
    pub pace: Pace,
    /// What the principal's clusters in the subscription share.
    pub commons: Commons,
    login: Login,
    transport: Transport<ResourceManager>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "T: DeserializeOwned")]
struct Listing<T> {
    #[serde(default, deserialize_with = "or_default")]
    value: Vec<T>,
    next_link: Option<String>,
}

impl Arm {
    /// `subscription` picks the account, where the `az` CLI has several.
    pub fn new(environment: &Environment, dialer: &Dialer, subscription: Option<&Guid>) -> Result<Self> {
        let cloud = Cloud::of(environment)?;
        let login = Login::new(environment, dialer, &cloud, subscription)?;
        let commons = commons(environment, &cloud, &login, subscription);
        let transport = Transport::new(dialer, environment.pace, ResourceManager)?.sharing(&commons);
        Ok(Self { cloud, pace: environment.pace, commons, login, transport })
    }

    /// Moves to the rate limit of a subscription that was not known at first.
    pub fn in_subscription(self, environment: &Environment, subscription: &Guid) -> Self {
        let commons = commons(environment, &self.cloud, &self.login, Some(subscription));
        Self { transport: self.transport.sharing(&commons), commons, ..self }
    }

    /// `None` if there is no such resource.
    pub async fn get(&self, id: &Id) -> Result<Option<Record>> {
        Ok(self.get_as(id, &[]).await?)
    }

    pub async fn get_as<T: DeserializeOwned>(&self, id: &Id, query: Query<'_>) -> Result<Option<T>, Failure> {
        match self.send(Method::GET, self.url(id, query), None).await {
            Err(failure) if failure.is(NOT_FOUND) => Ok(None),
            reply => Ok(Some(parse(&reply?)?)),
        }
    }

    /// Every member of a collection, or `None` if its parent does not exist.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &Id,
        query: Query<'_>,
    ) -> Result<Option<Vec<T>>, Failure> {
        let Some(Listing { value: mut all, next_link }) = self.get_as(collection, query).await? else {
            return Ok(None);
        };
        let Some(second) = self.next_page(next_link)? else { return Ok(Some(all)) };
        let second = &second;
        let read = |link: Option<Url>| async move {
            let page: Listing<T> = parse(&self.send(Method::GET, link.unwrap_or_else(|| second.clone()), None).await?)?;
            Ok(Page::new(page.value, self.next_page(page.next_link)?))
        };
        match all_pages(read).await {
            Ok(rest) => all.extend(rest),
            // The parent can go between two pages. Only the first page tells that from a link that has expired.
            Err(_) if self.get_as::<IgnoredAny>(collection, query).await?.is_none() => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        Ok(Some(all))
    }

    pub async fn records(&self, collection: &Id) -> Result<Vec<Record>> {
        Ok(self.list(collection, &[]).await?.unwrap_or_default())
    }

    /// [`get_as`](Self::get_as) for what many ask at one moment, such as a wave's clusters. They share one request.
    pub async fn get_together<T>(&self, id: &Id) -> Result<Option<T>, Failure>
    where
        T: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        self.commons.ask(id.as_str(), self.get_as(id, &[])).await
    }

    /// The same for [`list`](Self::list).
    pub async fn list_together<T>(&self, collection: &Id, query: Query<'_>) -> Result<Option<Vec<T>>, Failure>
    where
        T: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        self.commons.ask(self.url(collection, query).as_str(), self.list(collection, query)).await
    }

    async fn send(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Reply, Failure> {
        let attempt = async |token: Secret| {
            let request = self.transport.request(method.clone(), url.clone()).bearer_auth(token.expose());
            let request = match body {
                Some(body) => request.json(body),
                // Azure answers 411 to a POST without a length.
                None if method == Method::POST => request.header("content-length", "0"),
                None => request,
            };
            self.transport.exchange(request).await
        };
        let token = self.login.token().await?;
        match attempt(token.clone()).await {
            // The token may have run out during a pause, or this machine's clock may be wrong.
            Err(failure) if failure.is(UNAUTHORIZED) => {
                self.login.forget(&token).await;
                attempt(self.login.token().await?).await
            }
            outcome => outcome,
        }
    }

    fn url(&self, id: &Id, query: Query<'_>) -> Url {
        let mut url = self.cloud.endpoint.clone();
        url.set_path(id.as_str());
        url.query_pairs_mut().append_pair("api-version", id.api_version()).extend_pairs(query);
        url
    }

    fn next_page(&self, link: Option<String>) -> Result<Option<Url>> {
        link.filter(|link| !link.is_empty()).map(|link| self.own_url(&link)).transpose()
    }

    /// The token goes to no other host, whatever a reply says.
    fn own_url(&self, link: &str) -> Result<Url> {
        let endpoint = &self.cloud.endpoint;
        let url = endpoint.join(link).ok().filter(|url| url.origin() == endpoint.origin());
        url.ok_or_else(|| Error::permanent(format!("a reply from {endpoint} links to another host")))
    }
}

fn commons(environment: &Environment, cloud: &Cloud, login: &Login, subscription: Option<&Guid>) -> Commons {
    let subscription = subscription.map(Guid::to_string).unwrap_or_default();
    Commons::new(environment, &[cloud.endpoint.as_str(), login.principal(), &subscription])
}

fn parse<T: DeserializeOwned>(reply: &Reply) -> Result<T> {
    let is_empty = reply.body.is_empty() || reply.status == StatusCode::NO_CONTENT;
    // The parser's own message can quote a value from the body.
    serde_json::from_slice(if is_empty { b"{}" } else { &reply.body }).map_err(|cause| {
        Error::transient(format!("Azure's reply cannot be read at line {} column {}", cause.line(), cause.column()))
    })
}
