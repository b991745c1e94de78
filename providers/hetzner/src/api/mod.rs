//! A client for as much of the Hetzner Cloud API as we use.

mod actions;
mod catalogue;
mod dialect;
mod entities;
mod records;
mod token;

use std::sync::Arc;

pub use actions::Action;
use actions::Poller;
pub use catalogue::*;
use dialect::HetznerDialect;
pub use entities::*;
use futures::future::join_all;
pub use records::RecordSet;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use talos_cloud_core::{Environment, Error, ErrorClass, Pace, Result, Secret};
use talos_cloud_http::{Commons, Dialer, Failure, Page, Transport, all_pages};
use url::Url;

const DEFAULT_ENDPOINT: &str = "https://api.hetzner.cloud/v1";
const LARGEST_PAGE: &str = "50";

pub struct Api {
    transport: Transport<HetznerDialect>,
    endpoint: Url,
    poller: Arc<Poller>,
    /// What the project's clusters share.
    pub commons: Commons,
    pub token: Secret,
    pub pace: Pace,
}

impl Api {
    pub async fn new(environment: &Environment, dialer: &Dialer) -> Result<Self> {
        let token = token::read(environment).await?;
        let endpoint = environment.url_or("HCLOUD_ENDPOINT", DEFAULT_ENDPOINT)?;
        if !matches!(endpoint.scheme(), "http" | "https") {
            let error = Error::input("HCLOUD_ENDPOINT is not an HTTP URL");
            return Err(error.with_hint(format!("the default is {DEFAULT_ENDPOINT}")));
        }
        let (pace, commons) = (environment.pace, Commons::new(environment, &[endpoint.as_str(), token.expose()]));
        let transport = Transport::new(dialer, pace, HetznerDialect)?.sharing(&commons);
        let poller = commons.get("actions", || Poller::new(pace.poll));
        Ok(Self { transport, endpoint, poller, commons, token, pace })
    }

    /// A collection that is the same for every cluster, and that no write changes.
    pub async fn catalogue<T: Entity + Clone>(&self) -> Result<Vec<T>> {
        self.commons.ask(T::COLLECTION, self.list(&[])).await
    }

    /// Every page of a collection.
    pub async fn list<T: Entity>(&self, filters: &[(&str, &str)]) -> Result<Vec<T>> {
        self.list_at(T::COLLECTION, T::COLLECTION, filters).await
    }

    async fn list_at<T: DeserializeOwned>(&self, path: &str, key: &str, filters: &[(&str, &str)]) -> Result<Vec<T>> {
        all_pages(|page: Option<u64>| async move {
            let request = self.request(Method::GET, path).query(filters).query(&[("per_page", LARGEST_PAGE)]);
            let mut reply = self.send(request.query(&[("page", page.unwrap_or(1))])).await?;
            let items = reply.take(key)?;
            Ok(Page::new(items, reply.meta.and_then(|meta| meta.pagination?.next_page)))
        })
        .await
    }

    pub async fn get<T: Entity>(&self, id: Id) -> Result<Option<T>> {
        match self.send(self.request(Method::GET, &path::<T>(id))).await {
            Ok(mut reply) => reply.take(T::KEY).map(Some),
            Err(failure) if failure.is("not_found") => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Something that existed a moment ago.
    pub async fn refresh<T: Entity>(&self, id: Id) -> Result<T> {
        self.get(id).await?.ok_or_else(|| Error::new(ErrorClass::Conflict, format!("{} is gone", path::<T>(id))))
    }

    pub async fn pricing(&self) -> Result<Pricing> {
        let asking = async { self.send(self.request(Method::GET, "pricing")).await?.take("pricing") };
        self.commons.ask("pricing", asking).await
    }

    /// Posts to a collection. The caller must [wait](Self::wait) for the actions.
    pub async fn begin_create<T: Entity>(&self, body: &impl Serialize) -> Result<(T, Vec<Action>), Failure> {
        let mut reply = self.send(self.request(Method::POST, T::COLLECTION).json(body)).await?;
        Ok((reply.take(T::KEY)?, reply.into_actions()))
    }

    /// Creates something and waits for that. The result is as it was before the wait.
    pub async fn create<T: Entity>(&self, body: &impl Serialize) -> Result<T> {
        let (created, actions) = self.begin_create(body).await?;
        self.wait(actions).await?;
        Ok(created)
    }

    pub async fn replace<T: Entity>(&self, id: Id, body: &impl Serialize) -> Result<T> {
        self.write::<T>(id, self.request(Method::PUT, &path::<T>(id)).json(body)).await?.take(T::KEY)
    }

    /// Starts an action. The caller must [wait](Self::wait) for it.
    pub async fn begin<T: Entity>(&self, id: Id, command: &str, body: &impl Serialize) -> Result<Reply, Failure> {
        self.write::<T>(id, self.command::<T>(id, command).json(body)).await
    }

    /// Runs an action to its end.
    pub async fn act<T: Entity>(&self, id: Id, command: &str, body: &impl Serialize) -> Result<()> {
        let reply = self.begin::<T>(id, command, body).await?;
        Ok(self.wait(reply.into_actions()).await?)
    }

    /// Runs an action that takes no body, such as `poweron`, to its end.
    pub async fn switch<T: Entity>(&self, id: Id, command: &str) -> Result<()> {
        let reply = self.write::<T>(id, self.command::<T>(id, command).header(CONTENT_LENGTH, 0)).await?;
        Ok(self.wait(reply.into_actions()).await?)
    }

    /// Deletes something and waits for that. What is gone already counts as deleted.
    pub async fn delete<T: Entity>(&self, id: Id) -> Result<(), Failure> {
        match self.write::<T>(id, self.request(Method::DELETE, &path::<T>(id))).await {
            Ok(reply) => self.wait(reply.into_actions()).await,
            Err(failure) if failure.is("not_found") => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// Waits until all the actions have succeeded or one has failed. Only a failed action gives a failure with a code.
    pub async fn wait(&self, actions: Vec<Action>) -> Result<(), Failure> {
        self.poller.wait(self, actions).await
    }

    /// `None` if the resource is gone.
    pub async fn running_actions<T: Entity>(&self, id: Id) -> Result<Option<Vec<Action>>> {
        let request = self.request(Method::GET, &format!("{}/actions", path::<T>(id)));
        match self.send(request.query(&[("status", "running")])).await {
            Err(failure) if failure.is("not_found") => Ok(None),
            reply => Ok(Some(reply?.into_actions())),
        }
    }

    /// Waits out whatever runs on a resource, such as the actions of an interrupted run, however they end.
    pub async fn settle<T: Entity>(&self, id: Id) -> Result<()> {
        let running = self.running_actions::<T>(id).await?.unwrap_or_default();
        let outcomes = join_all(running.into_iter().map(|action| self.wait(vec![action]))).await;
        let unseen = outcomes.into_iter().filter_map(Result::err).find(|failure| failure.code.is_none());
        unseen.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// The pauses between looks at something that has no action to wait for.
    pub fn pauses(&self) -> impl Iterator<Item = std::time::Duration> + use<> {
        let longest = self.pace.poll.saturating_mul(16);
        std::iter::successors(Some(self.pace.poll), move |pause| Some(pause.saturating_mul(2).min(longest)))
    }

    /// If the resource is locked, the failure comes once it is free, since it may have changed by then.
    async fn write<T: Entity>(&self, id: Id, request: RequestBuilder) -> Result<Reply, Failure> {
        let outcome = self.send(request).await;
        if outcome.as_ref().is_err_and(|failure| failure.is("locked")) {
            self.settle::<T>(id).await?;
        }
        outcome
    }

    fn command<T: Entity>(&self, id: Id, command: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("{}/actions/{command}", path::<T>(id)))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}/{path}", self.endpoint.path().trim_end_matches('/')));
        self.transport.request(method, url).bearer_auth(self.token.expose())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        self.transport.send(request).await
    }
}

fn path<T: Entity>(id: Id) -> String {
    format!("{}/{id}", T::COLLECTION)
}

/// The envelope of every reply. It can hold a root password, so it has no `Debug`.
#[derive(Deserialize)]
pub struct Reply {
    action: Option<Action>,
    actions: Option<Vec<Action>>,
    next_actions: Option<Vec<Action>>,
    meta: Option<Meta>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Meta {
    pagination: Option<Pagination>,
}

#[derive(Deserialize)]
struct Pagination {
    next_page: Option<u64>,
}

impl Reply {
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        serde_json::from_value(self.rest.remove(key).unwrap_or_default()).map_err(|cause| {
            Error::permanent(format!("`{key}` in Hetzner's reply cannot be read: {cause}"))
                .with_hint("check HCLOUD_ENDPOINT if it is set; otherwise the API may be newer than this talos-cloud")
        })
    }

    pub fn into_actions(self) -> Vec<Action> {
        self.action.into_iter().chain([self.actions, self.next_actions].into_iter().flatten().flatten()).collect()
    }
}
