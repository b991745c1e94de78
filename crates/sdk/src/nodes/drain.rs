use talos_cloud_core::{Error, NodeName, Pace, Progress, Result};
use talos_cloud_kube::{Eviction, Kubernetes};

use crate::wait::Pauses;

/// Cordons a node and evicts its pods, waiting for their disruption budgets unless it is forced.
///
/// Pods on a node that does not answer never report their exit, so `awaits_exit` is false there.
pub(super) async fn drain(
    kubernetes: &Kubernetes,
    name: &NodeName,
    (is_forced, awaits_exit): (bool, bool),
    pace: Pace,
    progress: &Progress,
) -> Result<()> {
    kubernetes.cordon(name.as_str()).await?;
    let mut pauses = Pauses::new(pace);
    loop {
        // A failure to ask ends the step, so that the next look can find another way to the API.
        let Eviction { held, terminating } = kubernetes.evict_pods(name.as_str(), is_forced).await?;
        let has_kubelet = || async {
            Ok::<_, Error>(kubernetes.nodes().await?.get(name.as_str()).is_some_and(|node| node.not_ready.is_none()))
        };
        match (held.first(), terminating.first()) {
            (Some(pod), _) => progress.note(format!("a disruption budget holds {pod}{}", and_more(&held))),
            (None, Some(pod)) if awaits_exit && has_kubelet().await? => {
                progress.note(format!("waiting for {pod}{} to end", and_more(&terminating)));
            }
            (None, _) => return Ok(()),
        }
        pauses.sleep().await;
    }
}

fn and_more(pods: &[String]) -> String {
    if pods.len() > 1 { format!(" (and {} more)", pods.len() - 1) } else { String::new() }
}
