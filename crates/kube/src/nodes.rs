use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams};
use serde::Serialize;
use serde_json::{Value, json};
use talos_cloud_core::Result;

use crate::list::list;
use crate::{FIELD_MANAGER, Kubernetes, classify, unless_gone};

const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const CORDON_ANNOTATION: &str = "talos-cloud/cordoned";

/// What Kubernetes knows of a node.
#[derive(Clone, Debug, Default)]
pub struct NodeReport {
    /// Why the node is not Ready, in the kubelet's words.
    pub not_ready: Option<String>,
    /// No cloud controller has initialised it, so ordinary pods stay off it.
    pub uninitialized: bool,
    pub kubelet_version: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub provider_id: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// The boot in which the kubelet last reported.
    pub boot_id: Option<String>,
    pub taints: Vec<NodeTaint>,
    pub annotations: BTreeMap<String, String>,
    /// By anyone.
    pub is_cordoned: bool,
    pub resource_version: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeTaint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl fmt::Display for NodeTaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        if value.is_empty() { write!(f, "{key}:{effect}") } else { write!(f, "{key}={value}:{effect}") }
    }
}

impl NodeReport {
    /// Why the node cannot take ordinary pods.
    pub fn obstacle(&self) -> Option<String> {
        match &self.not_ready {
            Some(reason) => Some(format!("not Ready: {reason}")),
            None => self.uninitialized.then(|| "the cloud controller has not initialised it".to_owned()),
        }
    }

    /// Whether [`Kubernetes::uncordon`] has something to undo.
    fn has_our_cordon(&self) -> bool {
        self.annotations.contains_key(CORDON_ANNOTATION)
    }
}

impl Kubernetes {
    /// Every registered node, by name.
    pub async fn nodes(&self) -> Result<BTreeMap<String, NodeReport>> {
        let named = |node: Node| Some((node.metadata.name.clone()?, report(node)));
        list(self.node_api(), ListParams::default(), named).await.map(BTreeMap::from_iter).map_err(classify)
    }

    pub async fn node(&self, name: &str) -> Result<Option<NodeReport>> {
        Ok(self.node_api().get_opt(name).await.map_err(classify)?.map(report))
    }

    /// Keeps new pods off a node. Someone else's cordon stays theirs.
    pub async fn cordon(&self, name: &str) -> Result<()> {
        let Some(node) = self.node(name).await?.filter(|node| !node.is_cordoned) else { return Ok(()) };
        let metadata = json!({"resourceVersion": node.resource_version, "annotations": {CORDON_ANNOTATION: "true"}});
        unless_gone(self.patch_node(name, json!({"metadata": metadata, "spec": {"unschedulable": true}})).await)
    }

    /// Undoes only a cordon of ours.
    pub async fn uncordon(&self, name: &str) -> Result<()> {
        if !self.node(name).await?.is_some_and(|node| node.has_our_cordon()) {
            return Ok(());
        }
        let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: null}}, "spec": {"unschedulable": null}});
        unless_gone(self.patch_node(name, patch).await)
    }

    pub async fn delete_node(&self, name: &str) -> Result<()> {
        unless_gone(self.node_api().delete(name, &DeleteParams::default()).await)
    }

    pub(crate) async fn patch_node(&self, name: &str, patch: Value) -> kube::Result<()> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        self.node_api().patch(name, &params, &Patch::Merge(patch)).await.map(drop)
    }

    fn node_api(&self) -> Api<Node> {
        Api::all(self.client.clone())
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
    let taint = |Taint { key, value, effect, .. }| NodeTaint { key, value: value.unwrap_or_default(), effect };
    let taints: Vec<_> = spec.taints.into_iter().flatten().map(taint).collect();
    let (kubelet_version, boot_id) = status.node_info.map(|info| (info.kubelet_version, info.boot_id)).unzip();
    NodeReport {
        not_ready,
        uninitialized: taints.iter().any(|taint| taint.key == UNINITIALIZED_TAINT),
        kubelet_version,
        labels: node.metadata.labels.unwrap_or_default(),
        provider_id: spec.provider_id.filter(|id| !id.is_empty()),
        addresses: status.addresses.iter().flatten().filter_map(|it| it.address.parse().ok()).collect(),
        boot_id: boot_id.filter(|id| !id.is_empty()),
        taints,
        annotations: node.metadata.annotations.unwrap_or_default(),
        is_cordoned: spec.unschedulable.unwrap_or(false),
        resource_version: node.metadata.resource_version.unwrap_or_default(),
    }
}
