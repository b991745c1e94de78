//! Does the work of pods that would be running, once their status says that they are.

mod argocd;
mod cloud_controller;
mod talos_access;

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;

pub(crate) use self::cloud_controller::ROUTE_CREATED;
use crate::kubernetes::client::objects;
use crate::kubernetes::{Client, Mirror};
use crate::node::Node;

const RESYNC: Duration = Duration::from_secs(1);
/// Leaves out the many pods that every node runs.
const PODS_OF_INTEREST: &str =
    "spec.serviceAccountName!=flannel,spec.serviceAccountName!=kube-proxy,spec.serviceAccountName!=cilium";

pub(crate) async fn run(node: &Node, client: &Client) -> Infallible {
    let (nodes, pods) = (Mirror::default(), Mirror::default());
    let reconcile = async {
        let (mut node_changes, mut pod_changes) = (nodes.subscribe(), pods.subscribe());
        let mut argocd = argocd::ArgoCd::default();
        loop {
            tokio::select! {
                _ = node_changes.changed() => {}
                _ = pod_changes.changed() => {}
                () = node.pause(RESYNC) => {}
            }
            node.pause(Duration::from_millis(100)).await;
            let (nodes, pods) = (objects(&nodes), objects(&pods));
            let Some(config) = node.config() else { continue };
            let outcomes = [
                cloud_controller::reconcile(node, client, &nodes, &pods).await,
                cloud_controller::add_routes(node, client, &nodes, &pods).await,
                talos_access::reconcile(&config, client, &pods).await,
                argocd.reconcile(client, &pods).await,
            ];
            for error in outcomes.into_iter().filter_map(Result::err) {
                tracing::debug!(node = node.machine.name, "a stand-in will try again: {error:#}");
            }
        }
    };
    tokio::select! {
        never = client.mirror("/api/v1/nodes", "", &nodes) => never,
        never = client.mirror("/api/v1/pods", PODS_OF_INTEREST, &pods) => never,
        never = reconcile => never,
    }
}

fn is_running(pod: &Value) -> bool {
    pod.pointer("/status/containerStatuses/0/state/running").is_some()
}
