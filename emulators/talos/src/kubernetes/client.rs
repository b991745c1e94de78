//! As much of a Kubernetes client as the stand-ins need. Objects stay JSON, as only a few fields of each matter.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use http::{Method, StatusCode};
use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use tokio::sync::watch;
use tokio_util::io::StreamReader;

use super::Object;
use crate::pki::{self, Identity};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The objects of a collection by uid, or none before it has been listed.
pub(crate) type Mirror = watch::Sender<Option<BTreeMap<String, Value>>>;

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    base: String,
}

pub(crate) enum Credentials<'a> {
    Certificate(&'a Identity),
    Token(&'a str),
}

impl Client {
    /// Checks the server's certificate for `localhost`, as a client behind KubePrism does.
    pub fn new(server: SocketAddr, authority: &str, credentials: Credentials<'_>) -> Result<Self> {
        let builder = match credentials {
            Credentials::Certificate(identity) => pki::https(authority, Some(identity))?,
            Credentials::Token(token) => {
                let bearer = (http::header::AUTHORIZATION, format!("Bearer {token}").parse()?);
                pki::https(authority, None)?.default_headers([bearer].into_iter().collect())
            }
        };
        let builder = builder.resolve("localhost", server).connect_timeout(TIMEOUT / 2).user_agent("talos");
        Ok(Self { http: builder.build()?, base: format!("https://localhost:{}", server.port()) })
    }

    pub async fn is_ready(&self) -> bool {
        self.request(Method::GET, "/readyz").send().await.is_ok_and(|reply| reply.status().is_success())
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        answer(self.request(Method::GET, path), StatusCode::NOT_FOUND).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.get(path).await?.map(|list| list.items("/items").to_vec()).unwrap_or_default())
    }

    /// Gives the new object, or none if one of its name exists.
    pub async fn create(&self, collection: &str, object: &Value) -> Result<Option<Value>> {
        answer(self.request(Method::POST, collection).json(object), StatusCode::CONFLICT).await
    }

    /// Fails if the object has changed since it was read.
    pub async fn replace(&self, path: &str, object: &Value) -> Result<()> {
        answer(self.request(Method::PUT, path).json(object), StatusCode::NOT_FOUND).await.map(drop)
    }

    /// A JSON merge patch. Gives none if the object is gone.
    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Option<Value>> {
        self.patch(path, "application/merge-patch+json", patch).await
    }

    /// Like `merge`, but keeps the conditions and addresses that the patch does not name.
    pub async fn merge_lists(&self, path: &str, patch: &Value) -> Result<Option<Value>> {
        self.patch(path, "application/strategic-merge-patch+json", patch).await
    }

    /// Server-side apply, as Talos.
    pub async fn apply(&self, path: &str, object: &Value) -> Result<Option<Value>> {
        self.patch(&format!("{path}?fieldManager=talos"), "application/apply-patch+yaml", object).await
    }

    pub async fn delete_now(&self, path: &str) -> Result<()> {
        let request = self.request(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"));
        answer(request, StatusCode::NOT_FOUND).await.map(drop)
    }

    /// Keeps `mirror` equal to the objects of a collection that match `fields`.
    pub async fn mirror(&self, collection: &str, fields: &str, mirror: &Mirror) -> Infallible {
        loop {
            if let Err(error) = self.list_and_watch(&format!("{collection}?fieldSelector={fields}"), mirror).await {
                tracing::debug!("watching {collection}: {error:#}");
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn list_and_watch(&self, query: &str, mirror: &Mirror) -> Result<()> {
        let Some(list) = self.get(query).await? else { bail!("no such resource") };
        let keyed = |object: &Value| {
            let mut object = object.clone();
            // Often half of the object, and of no use here.
            if let Some(fields) = object.pointer_mut("/metadata/managedFields") {
                fields.take();
            }
            (object.text("/metadata/uid").to_owned(), object)
        };
        mirror.send_replace(Some(list.items("/items").iter().map(keyed).collect()));

        let version = list.text("/metadata/resourceVersion");
        let reply = self.http.get(format!("{}{query}&watch=true&resourceVersion={version}", self.base)).send().await?;
        let mut lines =
            StreamReader::new(reply.error_for_status()?.bytes_stream().map_err(std::io::Error::other)).lines();
        while let Some(line) = lines.next_line().await? {
            let event: Value = serde_json::from_str(&line)?;
            ensure!(event["type"] != "ERROR", "{}", event.text("/object/message"));
            let (uid, object) = keyed(&event["object"]);
            mirror.send_modify(|objects| {
                let objects = objects.get_or_insert_default();
                drop(if event["type"] == "DELETED" { objects.remove(&uid) } else { objects.insert(uid, object) });
            });
        }
        Ok(())
    }

    async fn patch(&self, path: &str, kind: &str, patch: &Value) -> Result<Option<Value>> {
        let request = self.request(Method::PATCH, path).header(http::header::CONTENT_TYPE, kind);
        answer(request.body(patch.to_string()), StatusCode::NOT_FOUND).await
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base)).timeout(TIMEOUT)
    }
}

async fn answer(request: reqwest::RequestBuilder, nothing: StatusCode) -> Result<Option<Value>> {
    let reply = request.send().await.map_err(reqwest::Error::without_url)?;
    match reply.status() {
        status if status == nothing => Ok(None),
        status if status.is_success() => Ok(Some(reply.json().await?)),
        status => {
            let failure = reply.json::<Value>().await.unwrap_or_default();
            bail!("{}", failure["message"].as_str().unwrap_or(status.as_str()))
        }
    }
}

/// What a mirror holds now.
pub(crate) fn objects(mirror: &Mirror) -> Vec<Value> {
    mirror.borrow().iter().flat_map(|objects| objects.values().cloned()).collect()
}

/// The text under a key of a Secret or a ConfigMap.
pub(crate) fn entry(object: &Value, key: &str, secret: bool) -> Option<String> {
    let text = object["data"][key].as_str()?;
    if secret {
        BASE64_STANDARD.decode(text).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
    } else {
        Some(text.into())
    }
}
