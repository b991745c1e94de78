use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSelectorTerm, PersistentVolume};
use kube::api::{Api, ListParams};
use talos_cloud_core::Result;

use crate::list::list;
use crate::{Kubernetes, classify};

impl Kubernetes {
    /// By node, the claims whose data lies on that node alone, each as `namespace/claim`.
    pub async fn local_volumes(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let volumes = list(Api::all(self.client.clone()), ListParams::default(), node_and_claim).await;
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for (node, claim) in volumes.map_err(classify)? {
            claims.entry(node).or_default().push(claim);
        }
        claims.values_mut().for_each(|claims| claims.sort());
        Ok(claims)
    }
}

fn node_and_claim(volume: PersistentVolume) -> Option<(String, String)> {
    let spec = volume.spec?;
    if volume.status?.phase? != "Bound" || (spec.local.is_none() && spec.host_path.is_none()) {
        return None;
    }
    // Any one term admits a node, so each of them has to name the same one.
    let terms = spec.node_affinity?.required?.node_selector_terms;
    let mut nodes =
        terms.into_iter().map(only_node).collect::<Option<BTreeSet<_>>>().filter(|nodes| nodes.len() == 1)?;
    let claim = spec.claim_ref?;
    Some((nodes.pop_first()?, format!("{}/{}", claim.namespace?, claim.name?)))
}

fn only_node(term: NodeSelectorTerm) -> Option<String> {
    let rules = term.match_expressions.into_iter().chain(term.match_fields).flatten();
    rules
        .filter(|rule| rule.operator == "In" && matches!(rule.key.as_str(), "kubernetes.io/hostname" | "metadata.name"))
        .find_map(|rule| rule.values.filter(|nodes| nodes.len() == 1)?.pop())
}
