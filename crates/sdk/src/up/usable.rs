//! Waits until every Node can take pods, giving each what its kubelet cannot give itself, and for the API servers.

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Action, Error, Result, Values};
use talos_cloud_kube::{Kubernetes, NodeReport};
use talos_cloud_talos::Component;

use super::Run;
use crate::nodes::{is_stale, marks};
use crate::wait::until;

impl Run {
    /// Ready is not enough: until the cloud controller lifts its taint, Argo CD's pods stay pending.
    pub(super) async fn await_usable_nodes(&self, kubernetes: &Kubernetes, values: &Values) -> Result<()> {
        let spec = &self.blueprint.spec;
        let is_down = |name| self.down.iter().any(|reason| reason.node() == Some(name));
        let awaited: Vec<_> = spec.nodes_in_scope().filter(|(_, node)| !is_down(&node.name)).collect();
        let all_usable = || async {
            let nodes = kubernetes.nodes().await?;
            for (pool, node) in &awaited {
                let machine = self.round.declared.machines.get(&node.name).map(|it| values.peek(it)).transpose()?;
                let Some((report, machine)) = nodes.get(node.name.as_str()).zip(machine.flatten()) else { continue };
                let marks = marks(pool, node, &machine);
                if !report.is_marked(&marks) && !is_stale(report, &machine) {
                    kubernetes.mark_node(node.name.as_str(), report, &marks).await?;
                }
            }
            let obstacle_of =
                |name: &str| nodes.get(name).map_or(Some("not registered".to_owned()), NodeReport::obstacle);
            let slow: Vec<_> =
                awaited.iter().filter_map(|(_, node)| Some((&node.name, obstacle_of(node.name.as_str())?))).collect();
            let total = awaited.len();
            slow.first().map_or(Ok(()), |(name, obstacle)| {
                Err(Error::transient(format!("{} of {total} ready; {name}: {obstacle}", total - slow.len())))
            })
        };
        until(self.cluster.environment.pace, self.cluster.events.start(Action::Wait, "kubernetes", "nodes"), all_usable)
            .await
    }

    /// A balancer that checks only the port also leads to one that is still starting, and would fail the user's next command.
    pub(super) async fn await_api_servers(&self, kubernetes: &Kubernetes) -> Result<()> {
        let control_planes =
            || self.blueprint.spec.nodes_in_scope().filter(|(pool, _)| pool.role == Role::ControlPlane);
        let all_ready = || async {
            let mut pods = kubernetes.static_pods().await?;
            pods.retain(|pod| pod.app == Component::ApiServer.name() && pod.is_ready);
            let slow = control_planes().find(|(_, node)| pods.iter().all(|pod| pod.node != node.name.as_str()));
            slow.map_or(Ok(()), |(_, node)| Err(Error::transient(format!("that of {} is not ready", node.name))))
        };
        until(self.reach.pace, self.cluster.events.start(Action::Wait, "kubernetes", "API servers"), all_ready).await
    }
}
