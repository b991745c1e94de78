//! Picks one control plane of a cluster for a job, as Talos and Kubernetes do through etcd.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

use crate::etcd;
use crate::node::Node;

/// How long a leader goes on without etcd.
const TERM: Duration = Duration::from_secs(60);
const RENEWAL: Duration = Duration::from_secs(10);

/// Runs `task` whenever this node is the one that has the `job`.
pub(crate) async fn lead<F>(node: &Node, job: &str, task: impl Fn() -> F) -> Infallible
where
    F: Future<Output = Infallible>,
{
    loop {
        let cluster = with_etcd(node).await;
        if node.is_modelled() {
            // A lock passes on at once when its holder dies, where a lease would keep a rehearsal waiting.
            let hold = async {
                let _leadership = node.fleet.lead(cluster, job).await;
                task().await
            };
            tokio::select! {
                never = hold => return never,
                () = without_etcd_for_a_term(node) => {}
            }
        } else {
            while !claim(node, job).await.unwrap_or_default() {
                sleep(RENEWAL).await;
            }
            tokio::select! {
                never = task() => return never,
                () = renew_until_lost(node, job) => {}
            }
        }
    }
}

/// The id of the cluster, once the node's member is healthy.
async fn with_etcd(node: &Node) -> u64 {
    node.fleet.until(|| node.read(|state| state.etcd_cluster.filter(|_| state.is_healthy("etcd")))).await
}

async fn without_etcd_for_a_term(node: &Node) {
    while timeout(TERM, with_etcd(node)).await.is_ok() {
        node.fleet.until(|| node.read(|state| !state.is_healthy("etcd")).then_some(())).await;
    }
}

async fn renew_until_lost(node: &Node, job: &str) {
    let mut renewed = Instant::now();
    while renewed.elapsed() < TERM {
        sleep(RENEWAL).await;
        match claim(node, job).await {
            Ok(true) => renewed = Instant::now(),
            Ok(false) => return,
            Err(error) => tracing::debug!(node = node.machine.name, "renewing the lease on {job}: {error:#}"),
        }
    }
}

async fn claim(node: &Node, job: &str) -> Result<bool> {
    let client = etcd::Client::new(&node.config().context("no config")?.cluster.etcd.ca, node.loopback.into())?;
    client.claim(&format!("talos:v1:election:{job}"), &node.hostname(), TERM).await
}
