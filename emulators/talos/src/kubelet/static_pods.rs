//! The mirror pods of a control plane.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Kubelet;
use super::status::Fate;
use crate::config::STATIC_PODS;
use crate::kubernetes::Object;

pub(super) const MIRROR: &str = "kubernetes.io/config.mirror";
pub(crate) const CONFIG_VERSION: &str = "talos.dev/config-version";
/// How long a pod is not ready after its settings have changed. The real program runs on.
const RESTART: Duration = Duration::from_millis(500);

impl Kubelet<'_> {
    pub(super) fn static_pod_fate(&self, pod: &Value) -> Fate {
        self.node.read(|state| {
            let changed = state.static_pods.get(pod.label("k8s-app")).and_then(|settings| settings.changed);
            match state.api_server.clone() {
                None => Fate::Unready("not started".to_owned()),
                Some(Err(why)) => Fate::Unready(why),
                Some(Ok(())) if changed.is_some_and(|at| at.elapsed() < RESTART) => {
                    Fate::Unready("starting".to_owned())
                }
                Some(Ok(())) => Fate::Ready,
            }
        })
    }

    pub(super) async fn sync_mirror_pods(&self, object: &Value, pods: &[Value]) -> Result<()> {
        let collection = "/api/v1/namespaces/kube-system/pods";
        for component in STATIC_PODS {
            let (name, image) =
                (format!("{component}-{}", self.name), self.config.image(component, &self.node.release));
            let version = self.node.read(|state| {
                let is_current = state.config.as_deref().is_some_and(|active| std::ptr::eq(active, self.config));
                let settings = state.static_pods.get(component).filter(|_| state.api_server.is_some());
                is_current.then(|| settings.map(|settings| settings.version.to_string()))
            });
            // The image and the version must come from one config, and the next one is about to be taken up.
            let Some(version) = version else { break };
            let is_current = |pod: &Value| {
                pod.text("/spec/containers/0/image") == image
                    && Some(pod.annotation(CONFIG_VERSION)) == version.as_deref()
            };
            match pods.iter().find(|pod| pod.name() == name && pod.namespace() == "kube-system") {
                Some(pod) if is_current(pod) => continue,
                Some(_) => self.client.delete_now(&format!("{collection}/{name}")).await?,
                None => {}
            }
            let Some(version) = version else { continue };
            let uid = &object["metadata"]["uid"];
            let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": uid, "controller": true});
            let pod = json!({
                "metadata": {
                    "name": name,
                    "labels": {"k8s-app": component, "component": component, "tier": "control-plane"},
                    "annotations": {MIRROR: name, CONFIG_VERSION: version},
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
