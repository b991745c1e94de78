use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams, Patch, PatchParams};
use serde_json::json;
use talos_cloud_core::Result;

use crate::{FIELD_MANAGER, Kubernetes, classify};

const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// What Kubernetes knows of a node.
#[derive(Clone, Debug)]
pub struct NodeReport {
    /// Why the node is not Ready, in the kubelet's words.
    pub not_ready: Option<String>,
    /// No cloud controller has initialised it, so ordinary pods stay off it.
    pub uninitialized: bool,
    pub kubelet_version: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub provider_id: Option<String>,
}

impl NodeReport {
    /// Why the node cannot take ordinary pods.
    pub fn obstacle(&self) -> Option<String> {
        match &self.not_ready {
            Some(reason) => Some(format!("not Ready: {reason}")),
            None => self.uninitialized.then(|| "the cloud controller has not initialised it".to_owned()),
        }
    }
}

impl Kubernetes {
    /// Every registered node, by name.
    pub async fn nodes(&self) -> Result<BTreeMap<String, NodeReport>> {
        let nodes = Api::<Node>::all(self.client.clone()).list(&ListParams::default()).await.map_err(classify)?;
        Ok(nodes.into_iter().filter_map(|node| Some((node.metadata.name.clone()?, report(node)))).collect())
    }

    pub async fn label_node(&self, name: &str, labels: &BTreeMap<String, String>) -> Result<()> {
        self.patch_node(name, json!({"metadata": {"labels": labels}})).await
    }

    /// Kubernetes allows this only once for a Node.
    pub async fn set_provider_id(&self, name: &str, id: &str) -> Result<()> {
        self.patch_node(name, json!({"spec": {"providerID": id}})).await
    }

    async fn patch_node(&self, name: &str, patch: serde_json::Value) -> Result<()> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let patch = Patch::Merge(patch);
        Api::<Node>::all(self.client.clone()).patch(name, &params, &patch).await.map(drop).map_err(classify)
    }
}

fn report(node: Node) -> NodeReport {
    let status = node.status.unwrap_or_default();
    let not_ready = match status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status == "True" => None,
        Some(ready) => Some(ready.message.or(ready.reason).unwrap_or(ready.status)),
        None => Some("the kubelet has reported nothing".to_owned()),
    };
    let spec = node.spec.unwrap_or_default();
    let mut taints = spec.taints.into_iter().flatten();
    NodeReport {
        not_ready,
        uninitialized: taints.any(|taint| taint.key == UNINITIALIZED_TAINT),
        kubelet_version: status.node_info.map(|info| info.kubelet_version),
        labels: node.metadata.labels.unwrap_or_default(),
        provider_id: spec.provider_id.filter(|id| !id.is_empty()),
    }
}
