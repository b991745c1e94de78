//! What a control plane has rendered for Kubernetes from its config.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde_json::Value;
use talos_cloud_core::{Result, TalosVersion};

use crate::resources::ManifestSpec;
use crate::{Client, json};

const NAMESPACE: &str = "controlplane";
const STATIC_PODS: [(&str, &str); 3] = [
    ("kube-apiserver", "APIServerConfigs.kubernetes.talos.dev"),
    ("kube-controller-manager", "ControllerManagerConfigs.kubernetes.talos.dev"),
    ("kube-scheduler", "SchedulerConfigs.kubernetes.talos.dev"),
];

impl Client {
    /// By `k8s-app` label, what each static pod's `talos.dev/config-version` annotation says once it is up to date.
    ///
    /// `running` is the node's own version. The answer follows a new config by a moment, and starts again at each boot.
    pub async fn static_pod_versions(&self, running: &TalosVersion) -> Result<BTreeMap<String, String>> {
        // From 1.14 a pod is made from a second resource, in which Talos has merged its defaults.
        let prefix = if running.release() >= (1, 14) { "final-" } else { "" };
        let versions = STATIC_PODS.map(|(app, kind)| async move {
            let resource = self.find_resource(NAMESPACE, kind, &format!("{prefix}{app}")).await?;
            Result::<_>::Ok(resource.and_then(|resource| Some((app.to_owned(), resource.metadata?.version))))
        });
        Ok(try_join_all(versions).await?.into_iter().flatten().collect())
    }

    /// The objects of the bootstrap manifests, inline and extra ones included. Some hold secrets.
    pub async fn manifests(&self) -> Result<Vec<Value>> {
        let manifests = self.resources::<ManifestSpec>(NAMESPACE, "Manifests.kubernetes.talos.dev").await?;
        manifests.into_iter().flat_map(|manifest| manifest.items).map(|item| json::from_struct(item.object)).collect()
    }
}
