//! etcd's cluster API, through the JSON gateway on its client port.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::CLIENT_PORT;
use crate::config::{KeyAndCertificate, scalar};
use crate::pki::{self, Authority};

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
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
    /// Checks the member's certificate for `localhost`, since `address` may be a shared one.
    pub fn new(ca: &KeyAndCertificate, address: IpAddr) -> Result<Self> {
        let identity = Authority::load(ca)?.client("talos", None)?;
        let http = pki::https(&ca.crt.0, Some(&identity))?.resolve("localhost", (address, CLIENT_PORT).into());
        Ok(Self { http: http.http1_only().timeout(Duration::from_secs(15)).build()? })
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

    pub async fn remove(&self, Number(id): Number) -> Result<()> {
        self.call::<Value>("cluster/member/remove", json!({"ID": id.to_string()})).await.map(drop)
    }

    /// Only the leader can.
    pub async fn move_leader(&self, Number(id): Number) -> Result<()> {
        self.call::<Value>("maintenance/transfer-leadership", json!({"targetID": id.to_string()})).await.map(drop)
    }

    /// The database, and then its SHA-256.
    pub async fn snapshot(&self) -> Result<Vec<u8>> {
        let (stream, mut snapshot) = (self.send("maintenance/snapshot", json!({})).await?.bytes().await?, Vec::new());
        for message in serde_json::Deserializer::from_slice(&stream).into_iter::<Value>() {
            let message = message?;
            let Some(blob) = message["result"]["blob"].as_str() else { bail!("{}", message["error"]) };
            BASE64_STANDARD.decode_vec(blob, &mut snapshot)?;
        }
        Ok(snapshot)
    }

    /// Makes `key` the holder's for a term, and says false if it is another's.
    pub async fn claim(&self, key: &str, holder: &str, term: Duration) -> Result<bool> {
        let [key, value] = [key, holder].map(|text| BASE64_STANDARD.encode(text));
        let lease: Value = self.call("lease/grant", json!({"TTL": term.as_secs()})).await?;
        let put = json!({"request_put": {"key": key, "value": value, "lease": lease["ID"]}});
        let is_ours = json!({"key": key, "target": "VALUE", "value": value});
        let is_free = json!({"key": key, "target": "CREATE", "create_revision": 0});
        for condition in [is_ours, is_free] {
            let outcome: Value = self.call("kv/txn", json!({"compare": [condition], "success": [put]})).await?;
            if outcome["succeeded"] == true {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, request: Value) -> Result<T> {
        Ok(self.send(method, request).await?.json().await?)
    }

    async fn send(&self, method: &str, request: Value) -> Result<reqwest::Response> {
        let url = format!("https://localhost:{CLIENT_PORT}/v3/{method}");
        // Without a leader, a member's view of the others is not to be trusted.
        let needs_leader = method.starts_with("cluster/").to_string();
        let request = self.http.post(url).header("grpc-metadata-hasleader", needs_leader).json(&request);
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        if !reply.status().is_success() {
            bail!("{}", scalar(&reply.json::<Value>().await?["error"]));
        }
        Ok(reply)
    }
}
