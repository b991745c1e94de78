//! Waits until every Node can take pods, giving each what its kubelet cannot give itself.

use std::collections::BTreeMap;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Action, ClusterSpec, Error, Result, Values};
use talos_cloud_kube::{Kubernetes, NodeReport};

use super::Run;
use crate::wait::until;

impl Run {
    /// Ready is not enough: until the cloud controller lifts its taint, Argo CD's pods stay pending.
    pub(super) async fn await_usable_nodes(&self, kubernetes: &Kubernetes, values: &Values) -> Result<()> {
        let spec = &self.blueprint.spec;
        let all_usable = || async {
            let nodes = kubernetes.nodes().await?;
            for (name, labels) in missing_labels(spec, &nodes) {
                kubernetes.label_node(name, &labels).await?;
            }
            for (name, machine) in &self.declared.machines {
                if nodes.get(name.as_str()).is_some_and(|node| node.provider_id.is_none())
                    && let Some(id) = values.peek(machine)?.and_then(|machine| machine.provider_id)
                {
                    kubernetes.set_provider_id(name.as_str(), &id).await?;
                }
            }
            let obstacle_of =
                |name: &str| nodes.get(name).map_or(Some("not registered".to_owned()), NodeReport::obstacle);
            let slow: Vec<_> = spec
                .nodes_in_scope()
                .filter_map(|(_, node)| Some((&node.name, obstacle_of(node.name.as_str())?)))
                .collect();
            let total = spec.nodes_in_scope().count();
            slow.first().map_or(Ok(()), |(name, obstacle)| {
                Err(Error::transient(format!("{} of {total} ready; {name}: {obstacle}", total - slow.len())))
            })
        };
        until(self.cluster.environment.pace, self.cluster.events.start(Action::Wait, "kubernetes", "nodes"), all_usable)
            .await
    }
}

/// The file's labels that a worker lacks and may not give itself, such as `node-role.kubernetes.io/worker`.
pub(super) fn missing_labels<'a>(
    spec: &'a ClusterSpec,
    nodes: &BTreeMap<String, NodeReport>,
) -> Vec<(&'a str, BTreeMap<String, String>)> {
    let mut missing = Vec::new();
    for (pool, node) in spec.nodes_in_scope().filter(|(pool, _)| pool.role == Role::Worker) {
        let Some(live) = nodes.get(node.name.as_str()) else { continue };
        let wanted = ClusterSpec::labels_of(pool, node).into_iter().filter(|(key, _)| !key.is_settable_by_kubelet());
        let wanted = wanted.map(|(key, value)| (key.as_str().to_owned(), value.as_str().to_owned()));
        let labels: BTreeMap<_, _> = wanted.filter(|(key, value)| live.labels.get(key) != Some(value)).collect();
        if !labels.is_empty() {
            missing.push((node.name.as_str(), labels));
        }
    }
    missing
}
