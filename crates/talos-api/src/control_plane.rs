//! What a control plane has rendered for Kubernetes from its config.

use serde_json::Value;
use talos_cloud_core::Result;

use crate::resources::{ManifestSpec, StaticPodSpec};
use crate::{Client, json};

impl Client {
    /// The pods that Talos asks its kubelet to run. They follow a new config by a moment.
    pub async fn static_pods(&self) -> Result<Vec<Value>> {
        let pods = self.resources::<StaticPodSpec>("k8s", "StaticPods.kubernetes.talos.dev").await?;
        pods.into_iter().map(|spec| json::from_struct(spec.pod)).collect()
    }

    /// The objects of the bootstrap manifests, inline and extra ones included. Some hold secrets.
    pub async fn manifests(&self) -> Result<Vec<Value>> {
        let manifests = self.resources::<ManifestSpec>("controlplane", "Manifests.kubernetes.talos.dev").await?;
        manifests.into_iter().flat_map(|manifest| manifest.items).map(|item| json::from_struct(item.object)).collect()
    }
}
