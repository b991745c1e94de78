use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams};
use serde_json::Value;
use talos_cloud_core::Result;

use crate::{Kubernetes, classify};

/// A control-plane component on one node, as its kubelet last reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticPod {
    pub node: String,
    /// Its `k8s-app` label, such as `kube-apiserver`.
    pub app: String,
    pub image: String,
    pub is_ready: bool,
    annotations: BTreeMap<String, String>,
}

impl StaticPod {
    /// Whether it was made from this manifest. Talos's annotations count the changes to its flags, files and keys.
    pub fn follows(&self, manifest: &Value) -> bool {
        let mut annotations = manifest["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.all(|(key, value)| self.annotations.get(key).map(String::as_str) == value.as_str())
    }
}

impl Kubernetes {
    /// The API servers, controller managers and schedulers.
    pub async fn static_pods(&self) -> Result<Vec<StaticPod>> {
        let components =
            ListParams::default().labels("k8s-app in (kube-apiserver,kube-controller-manager,kube-scheduler)");
        let pods = Api::<Pod>::namespaced(self.client.clone(), "kube-system").list(&components).await;
        Ok(pods.map_err(classify)?.into_iter().filter_map(static_pod).collect())
    }
}

fn static_pod(Pod { metadata, spec, status }: Pod) -> Option<StaticPod> {
    let spec = spec?;
    let mut conditions = status.and_then(|status| status.conditions).into_iter().flatten();
    Some(StaticPod {
        node: spec.node_name?,
        app: metadata.labels?.remove("k8s-app")?,
        image: spec.containers.into_iter().next()?.image?,
        annotations: metadata.annotations?,
        is_ready: metadata.deletion_timestamp.is_none()
            && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
    })
}
