//! The mirror pods of a control plane.

use anyhow::Result;
use serde_json::{Value, json};

use super::Kubelet;
use crate::kubernetes::Object;

pub(super) const MIRROR: &str = "kubernetes.io/config.mirror";

impl Kubelet<'_> {
    pub(super) async fn create_mirror_pods(&self, object: &Value, pods: &[Value]) -> Result<()> {
        let (started, version) = self.node.read(|state| (state.api_server.is_some(), state.config_version));
        if !started {
            return Ok(());
        }
        let collection = "/api/v1/namespaces/kube-system/pods";
        for component in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
            let (name, image) =
                (format!("{component}-{}", self.name), self.config.image(component, &self.node.release));
            match pods.iter().find(|pod| pod.name() == name && pod.namespace() == "kube-system") {
                Some(pod) if pod.text("/spec/containers/0/image") == image => continue,
                Some(_) => self.client.delete_now(&format!("{collection}/{name}")).await?,
                None => {}
            }
            let uid = &object["metadata"]["uid"];
            let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": uid, "controller": true});
            let pod = json!({
                "metadata": {
                    "name": name,
                    "labels": {"k8s-app": component, "component": component, "tier": "control-plane"},
                    "annotations": {MIRROR: name, "talos.dev/config-version": version.to_string()},
                    "ownerReferences": [owner],
                },
                "spec": {
                    "nodeName": self.name,
                    "hostNetwork": true,
                    "priorityClassName": "system-cluster-critical",
                    "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
                    "containers": [{"name": component, "image": image}],
                },
            });
            self.client.create(collection, &pod).await?;
        }
        Ok(())
    }
}
