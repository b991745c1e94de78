//! Picks one control plane of a cluster for a job, as Talos and Kubernetes do through etcd.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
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
                () = node.until_etcd_stops() => {}
            }
        } else if let Err(error) = serve_one_lease(node, job, &task).await {
            tracing::warn!(node = node.machine.name, "standing for {job}: {error:#}");
            sleep(RENEWAL).await;
        }
    }
}

/// The id of the cluster, once the node's member is healthy.
async fn with_etcd(node: &Node) -> u64 {
    node.fleet.until(|| node.read(|state| state.etcd_member.filter(|_| state.is_healthy("etcd")))).await.cluster
}

async fn without_etcd_for_a_term(node: &Node) {
    while timeout(TERM, with_etcd(node)).await.is_ok() {
        node.fleet.until(|| node.read(|state| !state.is_healthy("etcd")).then_some(())).await;
    }
}

/// Waits for the lease, and runs `task` until it is lost.
async fn serve_one_lease<F>(node: &Node, job: &str, task: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Infallible>,
{
    let client = etcd::Client::new(&node.configured().await.cluster.etcd.ca, node.loopback.into())?;
    let (key, holder) = (format!("talos:v1:election:{job}"), node.hostname());
    while !client.claim(&key, &holder, TERM).await.unwrap_or_default() {
        sleep(RENEWAL).await;
    }
    let renew_until_lost = async {
        let mut renewed = Instant::now();
        while renewed.elapsed() < TERM {
            sleep(RENEWAL).await;
            match client.claim(&key, &holder, TERM).await {
                Ok(true) => renewed = Instant::now(),
                Ok(false) => return,
                Err(error) => tracing::debug!(node = node.machine.name, "renewing the lease on {job}: {error:#}"),
            }
        }
    };
    tokio::select! {
        never = task() => match never {},
        () = renew_until_lost => Ok(()),
    }
}
