//! Moves pods off a node, within their disruption budgets.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, EvictParams, ListParams, Preconditions};
use kube::core::Status;
use talos_cloud_core::Result;

use crate::list::list;
use crate::{Kubernetes, classify, unless_gone};

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const EVICTIONS_AT_ONCE: usize = 16;

#[derive(Clone, Debug)]
pub struct Tenants {
    node: String,
    uids: BTreeSet<String>,
}

/// The pods that are still on a node, each as `namespace/pod`. With none, the node is drained.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Eviction {
    /// Each is followed by a colon and the reason why its budget holds it.
    pub held: Vec<String>,
    pub terminating: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
enum Fate {
    Gone,
    Terminating,
    Held(String),
}

impl Kubernetes {
    /// The pods that a drain must move. A pod that tolerates the cordon may come back, and is then not among them.
    pub async fn tenants(&self, name: &str) -> Result<Tenants> {
        let uids = self.pods_to_move(name).await?.iter().filter_map(Pod::uid).collect();
        Ok(Tenants { node: name.to_owned(), uids })
    }

    /// One pass of a drain, which waits for nothing. `force` deletes the pods that a budget holds.
    pub async fn evict_pods(&self, tenants: &Tenants, force: bool) -> Result<Eviction> {
        let mut pods = self.pods_to_move(&tenants.node).await?;
        pods.retain(|pod| pod.uid().is_some_and(|uid| tenants.uids.contains(&uid)));
        let evict = |pod: Pod| async move {
            (format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()), self.evict(&pod, force).await)
        };
        let evictions: Vec<_> = pods.into_iter().map(evict).collect();
        let mut eviction = Eviction::default();
        for (pod, fate) in stream::iter(evictions).buffered(EVICTIONS_AT_ONCE).collect::<Vec<_>>().await {
            match fate.map_err(|error| error.context(format_args!("cannot evict {pod}")))? {
                Fate::Gone => {}
                Fate::Terminating => eviction.terminating.push(pod),
                Fate::Held(reason) => eviction.held.push(format!("{pod}: {reason}")),
            }
        }
        Ok(eviction)
    }

    async fn pods_to_move(&self, node: &str) -> Result<Vec<Pod>> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        list(Api::all(self.client.clone()), on_node, |pod| Some(pod).filter(has_to_move)).await.map_err(classify)
    }

    async fn evict(&self, pod: &Pod, force: bool) -> Result<Fate> {
        if pod.metadata.deletion_timestamp.is_some() {
            return Ok(Fate::Terminating);
        }
        let pods = Api::<Pod>::namespaced(self.impatient.clone(), &pod.namespace().unwrap_or_default());
        // A StatefulSet may have made another pod of this name on another node by now.
        let this_one = DeleteParams::default().preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        let params = EvictParams { delete_options: Some(this_one.clone()), ..EvictParams::default() };
        let fate = match pods.evict(&pod.name_any(), &params).await {
            Ok(_) => Fate::Terminating,
            Err(kube::Error::Api(status)) => fate_in(&status).ok_or_else(|| classify(kube::Error::Api(status)))?,
            Err(other) => return Err(classify(other)),
        };
        if force && matches!(fate, Fate::Held(_)) {
            return unless_gone(pods.delete(&pod.name_any(), &this_one).await).map(|()| Fate::Terminating);
        }
        Ok(fate)
    }
}

fn has_to_move(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let is_daemon =
        pod.owner_references().iter().any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    !is_daemon && !pod.annotations().contains_key(MIRROR_ANNOTATION) && !matches!(phase, Some("Succeeded" | "Failed"))
}

/// What a refused eviction means. The code does not tell: a busy server sends 429 too, and two budgets give a 500.
fn fate_in(refusal: &Status) -> Option<Fate> {
    let cause =
        |reason| refusal.details.iter().flat_map(|details| &details.causes).find(|cause| cause.reason == reason);
    if refusal.code == 404 {
        Some(Fate::Gone)
    } else if cause("NamespaceTerminating").is_some() {
        Some(Fate::Terminating)
    } else if let Some(budget) = cause("DisruptionBudget") {
        Some(Fate::Held(budget.message.clone()))
    } else {
        let blames_budget =
            ["disruption budget", "DisruptionBudget"].iter().any(|words| refusal.message.contains(words));
        blames_budget.then(|| Fate::Held(refusal.message.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_budget_holds_a_pod() {
        let fate = |code: u16, message: &str, reason: &str| {
            let details = json!({"causes": [{"reason": reason, "message": "The disruption budget db needs 2"}]});
            fate_in(&serde_json::from_value(json!({"code": code, "message": message, "details": details})).unwrap())
        };
        let two = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
        assert_eq!(fate(429, "", "DisruptionBudget"), Some(Fate::Held("The disruption budget db needs 2".into())));
        assert_eq!(fate(500, two, ""), Some(Fate::Held(two.into())));
        assert_eq!(fate(403, "", "NamespaceTerminating"), Some(Fate::Terminating));
        assert_eq!(fate(429, "Too many requests, please try again later.", ""), None);
    }
}
