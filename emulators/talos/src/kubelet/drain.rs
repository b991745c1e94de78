//! How a node empties itself before an upgrade or a graceful reset.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::static_pods::MIRROR;
use super::{RETRY, api_server};
use crate::fleet::lock;
use crate::kubernetes::{Client, Credentials, Object};
use crate::node::Node;

/// A real node waits a minute to be cordoned, and five for its pods.
const PATIENCE: Duration = Duration::from_secs(10);

/// A pod that its budget keeps in place only delays this.
pub(crate) async fn drain(node: &Node) -> Result<()> {
    let saved = lock(&node.storage.saved).kubelet.clone();
    let Some(((name, identity), config)) = saved.zip(node.config()) else { return Ok(()) };
    let cordoned = node.fleet.until(|| node.read(|state| state.cordoned).then_some(()));
    timeout(node.pace(PATIENCE), cordoned).await.context("waiting for the node to be cordoned")?;

    let server = api_server(node, &config).map_err(anyhow::Error::msg)?;
    let client = Client::new(server, &config.cluster.ca.crt.0, Credentials::Certificate(&identity))?;
    let pods = client.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={name}")).await?;
    let evictions = pods.iter().filter(|pod| can_move(pod)).map(|pod| evict(node, &client, pod));
    timeout(node.pace(PATIENCE), join_all(evictions)).await.ok();
    Ok(())
}

fn can_move(pod: &Value) -> bool {
    let is_managed = pod.items("/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true);
    is_managed && pod.owner("DaemonSet").is_none() && pod.annotation(MIRROR).is_empty()
}

async fn evict(node: &Node, client: &Client, pod: &Value) {
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
    let is_there = |now: Value| now["metadata"]["uid"] == pod["metadata"]["uid"];
    while client.get(&path).await.is_ok_and(|now| now.is_some_and(is_there)) {
        if let Err(error) = client.create(&format!("{path}/eviction"), &eviction).await {
            tracing::debug!(node = node.machine.name, "evicting {}: {error:#}", pod.name());
        }
        node.pause(RETRY).await;
    }
}
