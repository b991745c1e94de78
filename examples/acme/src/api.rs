//! Acme's HTTP API, and the labels that mark a resource as a cluster's.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use talos_cloud_sdk::provider::http::reqwest::header::HeaderMap;
use talos_cloud_sdk::provider::http::reqwest::{Method, RequestBuilder};
use talos_cloud_sdk::provider::http::{Budget, Commons, Dialect, Dialer, Failure, Transport};
use talos_cloud_sdk::provider::{Found, Owner};
use talos_cloud_sdk::{ClusterId, Environment, Error, ErrorClass, Result, Secret};
use url::Url;

const NAME_LABEL: &str = "talos-cloud/cluster";
const ID_LABEL: &str = "talos-cloud/id";

/// A client for one cluster.
pub struct Api {
    transport: Transport<AcmeDialect>,
    endpoint: Url,
    token: Secret,
    owner: Owner,
}

/// What every resource has, around the fields of its kind.
#[derive(Clone, Deserialize)]
pub struct Record<Fields> {
    pub id: u64,
    pub public: std::net::IpAddr,
    name: String,
    labels: BTreeMap<String, String>,
    #[serde(flatten)]
    pub fields: Fields,
}

impl Api {
    /// Everything comes from `environment` and nothing from the process, so that a rehearsal can aim it elsewhere.
    pub fn new(owner: &Owner, environment: &Environment) -> Result<Self> {
        let unset = |name| Error::input(format!("{name} is not set"));
        let endpoint = environment.url("ACME_ENDPOINT")?.ok_or_else(|| unset("ACME_ENDPOINT"))?;
        let token = environment.get("ACME_TOKEN").map(Secret::new).ok_or_else(|| unset("ACME_TOKEN"))?;
        // A fleet's clusters in one account keep within its rate limit together.
        let account = Commons::new(environment, &[endpoint.as_str(), token.expose()]);
        let transport = Transport::new(&Dialer::new(environment)?, environment.pace, AcmeDialect)?.sharing(&account);
        Ok(Self { transport, endpoint, token, owner: owner.clone() })
    }

    /// What has the cluster's name, whatever its id. The engine tells ours from a namesake's.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<Found<Record<T>>>> {
        let name = self.owner.name.as_str();
        let is_marked = |record: &Record<T>| record.labels.get(NAME_LABEL).is_some_and(|label| label == name);
        Ok(self.all(path).await?.into_iter().filter(is_marked).map(found).collect())
    }

    /// Names are unique, so this may be a stranger's.
    pub async fn find<T: DeserializeOwned>(&self, path: &str, name: &str) -> Result<Option<Found<Record<T>>>> {
        Ok(self.all(path).await?.into_iter().find(|record| record.name == name).map(found))
    }

    /// The marks travel in the request that creates, so that no kill leaves a resource without them.
    pub async fn create<T: DeserializeOwned>(&self, path: &str, name: &str, fields: impl Serialize) -> Result<T> {
        let mut body = json!(fields);
        body["name"] = json!(name);
        body["labels"] = json!({NAME_LABEL: self.owner.name, ID_LABEL: self.owner.id});
        Ok(self.transport.send(self.request(Method::POST, path).json(&body)).await?)
    }

    pub async fn put<T: DeserializeOwned>(&self, path: &str, body: impl Serialize) -> Result<T> {
        Ok(self.transport.send(self.request(Method::PUT, path).json(&body)).await?)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        match self.transport.send::<IgnoredAny>(self.request(Method::DELETE, path)).await {
            Err(failure) if !failure.is("not_found") => Err(failure.into()),
            _ => Ok(()),
        }
    }

    async fn all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<Record<T>>> {
        Ok(self.transport.send(self.request(Method::GET, path)).await?)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.endpoint.clone();
        url.set_path(path);
        self.transport.request(method, url).bearer_auth(self.token.expose())
    }
}

fn found<T>(record: Record<T>) -> Found<Record<T>> {
    let owner = record.labels.get(ID_LABEL).and_then(|id| ClusterId::new(id).ok());
    Found::new(record.name.clone(), owner, record)
}

struct AcmeDialect;

impl Dialect for AcmeDialect {
    const CORRELATION_HEADER: &'static str = "x-request-id";

    /// A write that gets no reply, or a transient error with a 5xx status, is made ambiguous by the transport.
    fn failure(&self, _: &HeaderMap, body: &[u8]) -> Option<Failure> {
        #[derive(Deserialize)]
        struct Reply {
            code: String,
        }

        let Reply { code } = serde_json::from_slice(body).ok()?;
        let class = match code.as_str() {
            "bad_token" => ErrorClass::Input,
            "name_taken" | "in_use" => ErrorClass::Conflict,
            "slow_down" => ErrorClass::Throttled,
            "unavailable" => ErrorClass::Transient,
            _ => ErrorClass::Permanent,
        };
        let error = Error::new(class, format!("Acme says: {code}"));
        Some(Failure::new(code, error))
    }

    fn budget(&self, _: &HeaderMap) -> Option<Budget> {
        None
    }
}
