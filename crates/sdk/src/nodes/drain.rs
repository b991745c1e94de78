use talos_cloud_core::{NodeName, Pace, Progress, Result};
use talos_cloud_kube::{Eviction, Kubernetes};

use crate::wait::Pauses;

pub(super) struct Drain<'a> {
    pub kubernetes: &'a Kubernetes,
    pub node: &'a NodeName,
    /// Pods that a disruption budget holds are deleted.
    pub is_forced: bool,
    /// Pods on a node that is silent never report their exit.
    pub node_answers: bool,
}

impl Drain<'_> {
    /// Cordons the node and evicts its pods. A failure to ask ends it, so that the next look can find another API server.
    pub async fn run(&self, pace: Pace, progress: &Progress) -> Result<()> {
        self.kubernetes.cordon(self.node.as_str()).await?;
        let (tenants, mut pauses) = (self.kubernetes.tenants(self.node.as_str()).await?, Pauses::new(pace));
        loop {
            let Eviction { held, terminating } = self.kubernetes.evict_pods(&tenants, self.is_forced).await?;
            match (held.first(), terminating.first()) {
                (Some(pod), _) => progress.note(format!("a disruption budget holds {pod}{}", and_more(&held))),
                (None, Some(pod)) if self.node_answers && self.has_kubelet().await? => {
                    progress.note(format!("waiting for {pod}{} to end", and_more(&terminating)));
                }
                (None, _) => return Ok(()),
            }
            pauses.sleep().await;
        }
    }

    async fn has_kubelet(&self) -> Result<bool> {
        Ok(self.kubernetes.node(self.node.as_str()).await?.is_some_and(|node| node.not_ready.is_none()))
    }
}

fn and_more(pods: &[String]) -> String {
    if pods.len() > 1 { format!(" (and {} more)", pods.len() - 1) } else { String::new() }
}
