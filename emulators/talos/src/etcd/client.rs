//! etcd's cluster API, through the JSON gateway on its client port.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::config::{KeyAndCertificate, scalar};
use crate::pki::{self, Authority};

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    address: Ipv4Addr,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    #[serde(rename = "ID")]
    pub id: Number,
    /// Empty until the member has started.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub header: Header,
    pub version: String,
    pub db_size: Number,
    pub db_size_in_use: Number,
    pub leader: Number,
    pub raft_index: Number,
    pub raft_term: Number,
    pub raft_applied_index: Number,
    pub errors: Vec<String>,
    pub is_learner: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    pub cluster_id: Number,
    pub member_id: Number,
}

#[derive(Deserialize)]
struct Members {
    members: Vec<Member>,
}

/// A 64-bit number, which the gateway writes as a string.
#[derive(Clone, Copy, Default)]
pub(crate) struct Number(pub u64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl Client {
    pub fn new(ca: &KeyAndCertificate, address: Ipv4Addr) -> Result<Self> {
        let identity = Authority::load(ca)?.client("talos", None)?;
        let http = pki::https(&ca.crt.0, Some(&identity))?.http1_only().timeout(Duration::from_secs(5)).build()?;
        Ok(Self { http, address })
    }

    pub async fn status(&self) -> Result<Status> {
        self.call("maintenance/status", json!({})).await
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(self.call::<Members>("cluster/member/list", json!({})).await?.members)
    }

    /// Gives all members, the new one included.
    pub async fn add_learner(&self, peer_url: &str) -> Result<Vec<Member>> {
        Ok(self
            .call::<Members>("cluster/member/add", json!({"peerURLs": [peer_url], "isLearner": true}))
            .await?
            .members)
    }

    pub async fn promote(&self, Number(id): Number) -> Result<()> {
        self.call::<Value>("cluster/member/promote", json!({"ID": id.to_string()})).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, request: Value) -> Result<T> {
        let url = format!("https://{}:{}/v3/{method}", self.address, super::CLIENT_PORT);
        // Without a leader, a member's view of the others is not to be trusted.
        let needs_leader = method.starts_with("cluster/").to_string();
        let request = self.http.post(url).header("grpc-metadata-hasleader", needs_leader).json(&request);
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        if !reply.status().is_success() {
            bail!("{}", scalar(&reply.json::<Value>().await?["error"]));
        }
        Ok(reply.json().await?)
    }
}
