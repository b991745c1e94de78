//! The Node object: what the kubelet registers and reports, and what Talos adds to it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::Kubelet;
use super::pods::PodNetwork;
use crate::config::{Config, Scalars, image_tag, scalar};
use crate::kubernetes::{self, Object, now};
use crate::node::Node;

pub(crate) const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub(crate) const PROVIDED_ADDRESSES: &str = "alpha.kubernetes.io/provided-node-ip";
/// Marks a cordon as Talos's own, which it lifts after the boot.
const CORDONED: &str = "talos.dev/cordoned";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub(super) fn node_name(node: &Node, config: &Config) -> String {
    let kubelet = &config.machine.kubelet;
    let own = if kubelet.register_with_fqdn.0 { node.fqdn() } else { node.hostname() };
    kubelet.extra_args.get("hostname-override").map_or(own, scalar).to_lowercase()
}

impl Kubelet<'_> {
    /// As with a real kubelet, taints are set only if the Node is new.
    pub(super) async fn register(&self) -> Result<()> {
        let mut labels = json!({
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": self.node.machine.arch.as_str(),
        });
        for (key, value) in list_argument(self.config, "node-labels").iter().filter_map(|label| label.split_once('=')) {
            labels[key] = value.into();
        }
        let provided: Vec<_> = self.addresses.iter().map(ToString::to_string).collect();
        let annotations = has_cloud_provider(self.config).then(|| json!({PROVIDED_ADDRESSES: provided.join(",")}));
        let addresses = provided.iter().map(|address| json!({"type": "InternalIP", "address": address}));
        let addresses: Value = addresses.chain([json!({"type": "Hostname", "address": self.name})]).collect();
        let capacity = json!({"cpu": "4", "memory": "8Gi", "ephemeral-storage": "80Gi", "pods": "110"});

        let mut status = self.status(false);
        status["addresses"] = addresses;
        (status["capacity"], status["allocatable"]) = (capacity.clone(), capacity);
        let object = json!({
            "metadata": {"name": self.name, "labels": labels, "annotations": annotations},
            "spec": {"taints": initial_taints(self.config)},
            "status": status,
        });
        if self.client.create("/api/v1/nodes", &object).await?.is_none() && annotations.is_some() {
            let patch = json!({"metadata": {"annotations": annotations}});
            self.client.merge(&format!("/api/v1/nodes/{}", self.name), &patch).await?;
        }
        Ok(())
    }

    pub(super) async fn report_node(&self, object: &Value, network: &PodNetwork) -> Result<()> {
        // A CNI's config stays on the disk while its pod is replaced.
        let status = self.status(!matches!(network, PodNetwork::Absent | PodNetwork::Failed(_)) || object.is_ready());
        let versions = ["/nodeInfo/kubeletVersion", "/nodeInfo/osImage", "/nodeInfo/bootID"];
        if status["conditions"][0]["status"] != object.condition("Ready")["status"]
            || versions.iter().any(|version| status.text(version) != object["status"].text(version))
        {
            self.client.merge_lists(&format!("/api/v1/nodes/{}/status", self.name), &json!({"status": status})).await?;
        }
        Ok(())
    }

    fn status(&self, ready: bool) -> Value {
        let condition = |kind: &str, status: &str, reason: &str, message: &str| {
            json!({
                "type": kind, "status": status, "reason": reason, "message": message,
                "lastHeartbeatTime": now(), "lastTransitionTime": now(),
            })
        };
        let no_cni = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady \
            message:Network plugin returns error: cni plugin not initialized";
        let readiness = match ready {
            true => condition("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
            false => condition("Ready", "False", "KubeletNotReady", no_cni),
        };
        json!({
            "conditions": [
                readiness,
                condition("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory"),
                condition("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
                condition("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
            ],
            "nodeInfo": {
                "kubeletVersion": image_tag(&self.config.image("kubelet", &self.node.release)),
                "osImage": format!("Talos ({})", self.node.release),
                "bootID": self.node.boot_id,
                "operatingSystem": "linux",
                "architecture": self.node.machine.arch.as_str(),
                "containerRuntimeVersion": "emulated://0",
            },
        })
    }

    /// Sets the config's labels, annotations and taints, and removes those that an earlier config set. A worker does so
    /// with the kubelet's rights, so the API server refuses its taints and some labels, and with them all the rest.
    pub(super) async fn apply_machine_config(&self, object: &Value) -> Result<()> {
        let machine = &self.config.machine;
        let (mut labels, mut taints) = (machine.node_labels.clone(), machine.node_taints.clone());
        if self.config.is_control_plane() && self.config.document("KubeNodeConfig").is_none() {
            labels.insert(CONTROL_PLANE.to_owned(), "".into());
        }
        if repels_workloads(self.config) {
            taints.entry(CONTROL_PLANE.to_owned()).or_insert("NoSchedule".into());
        }
        let mut patch = owned_patch(object, &labels, &machine.node_annotations, &taints);
        let cordon = match (self.node.read(|state| state.wants_cordon()), object["spec"]["unschedulable"] == true) {
            (Some(true), false) => Some(true),
            (Some(false), true) if !object.annotation(CORDONED).is_empty() => Some(false),
            _ => None,
        };
        if let Some(cordon) = cordon {
            patch["spec"]["unschedulable"] = cordon.into();
            patch["metadata"]["annotations"][CORDONED] = cordon.then_some("true").into();
        }
        let differs = |field: &str| {
            let mut wanted = patch["metadata"][field].as_object().into_iter().flatten();
            wanted.any(|(key, value)| object["metadata"][field][key] != *value)
        };
        if cordon.is_some()
            || differs("labels")
            || differs("annotations")
            || patch.items("/spec/taints") != object.items("/spec/taints")
        {
            let client = match (self.config.is_control_plane(), self.node.read(|state| state.serves_kubernetes())) {
                (false, _) => self.client.clone(),
                (true, true) => kubernetes::local_client(self.node, self.config)?,
                (true, false) => return Ok(()),
            };
            client.merge(&format!("/api/v1/nodes/{}", self.name), &patch).await?;
        }
        Ok(())
    }
}

/// Talos notes on the Node which keys are its own.
fn owned_patch(object: &Value, labels: &Scalars, annotations: &Scalars, taints: &Scalars) -> Value {
    let note = |what: &str| format!("talos.dev/owned-{what}");
    let owned = |what: &str| serde_json::from_str::<Vec<String>>(object.annotation(&note(what))).unwrap_or_default();
    let replace = |what: &str, wanted: &Scalars| -> BTreeMap<String, Value> {
        let removed = owned(what).into_iter().map(|key| (key, Value::Null));
        removed.chain(wanted.iter().map(|(key, value)| (key.clone(), scalar(value).into()))).collect()
    };
    let mut all_annotations = replace("annotations", annotations);
    for (what, wanted) in [("labels", labels), ("annotations", annotations), ("taints", taints)] {
        let keys = (!wanted.is_empty()).then(|| json!(wanted.keys().collect::<Vec<_>>()).to_string());
        all_annotations.insert(note(what), keys.into());
    }

    let wanted: Vec<_> = taints.iter().map(|(key, text)| taint(key, &scalar(text))).collect();
    let is_ours = |key: &str| taints.contains_key(key) || owned("taints").iter().any(|owned| owned == key);
    let mut all_taints = object.items("/spec/taints").to_vec();
    all_taints.retain(|taint| wanted.contains(taint) || !is_ours(taint.text("/key")));
    all_taints.extend(wanted.into_iter().filter(|taint| !object.items("/spec/taints").contains(taint)));
    json!({
        "metadata": {
            "resourceVersion": object["metadata"]["resourceVersion"],
            "labels": replace("labels", labels),
            "annotations": all_annotations,
        },
        "spec": {"taints": all_taints},
    })
}

fn initial_taints(config: &Config) -> Vec<Value> {
    let from_flag = list_argument(config, "register-with-taints");
    let mut taints: Vec<_> = from_flag
        .iter()
        .filter_map(|text| text.split_once('=').or_else(|| text.split_once(':')))
        .map(|(key, rest)| taint(key, rest))
        .collect();
    // The flag replaces the list in the kubelet's file, to which Talos adds the control plane's taint.
    if from_flag.is_empty() {
        taints = config.machine.kubelet.extra_config.items("/registerWithTaints").to_vec();
        if repels_workloads(config) && !taints.iter().any(|taint| taint["key"] == CONTROL_PLANE) {
            taints.push(taint(CONTROL_PLANE, "NoSchedule"));
        }
    }
    taints.extend(has_cloud_provider(config).then(|| taint(UNINITIALIZED, "true:NoSchedule")));
    taints
}

/// `text` is `VALUE:EFFECT` or `EFFECT`.
fn taint(key: &str, text: &str) -> Value {
    match text.split_once(':').unwrap_or(("", text)) {
        ("", effect) => json!({"key": key, "effect": effect}),
        (value, effect) => json!({"key": key, "value": value, "effect": effect}),
    }
}

fn list_argument(config: &Config, name: &str) -> Vec<String> {
    let Some(value) = config.machine.kubelet.extra_args.get(name) else { return Vec::new() };
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let joined = values.iter().map(scalar).collect::<Vec<_>>().join(",");
    joined.split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn repels_workloads(config: &Config) -> bool {
    config.is_control_plane() && !config.cluster.allow_scheduling_on_control_planes.0
}

fn has_cloud_provider(config: &Config) -> bool {
    config.cluster.external_cloud_provider.enabled.0 || list_argument(config, "cloud-provider") == ["external"]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::{control_plane, worker};

    fn keys(taints: &[Value]) -> Vec<&str> {
        taints.iter().map(|taint| taint.text("/key")).collect()
    }

    #[test]
    fn a_control_plane_registers_tainted_unless_it_may_run_workloads() {
        assert_eq!(keys(&initial_taints(&control_plane("", ""))), [CONTROL_PLANE]);
        assert!(initial_taints(&control_plane("", "allowSchedulingOnControlPlanes: true")).is_empty());
    }

    #[test]
    fn the_taints_flag_replaces_the_list_in_the_kubelets_file() {
        let file = "extraConfig: {registerWithTaints: [{key: file, effect: NoSchedule}]}";
        let flag = "extraArgs: {register-with-taints: 'a=b:NoExecute,c:NoSchedule'}";
        let cloud = "externalCloudProvider: {enabled: true}";
        assert_eq!(keys(&initial_taints(&worker(&format!("kubelet: {{{file}}}"), cloud))), ["file", UNINITIALIZED]);
        assert_eq!(
            initial_taints(&worker(&format!("kubelet: {{{file}, {flag}}}"), "")),
            [json!({"key": "a", "value": "b", "effect": "NoExecute"}), json!({"key": "c", "effect": "NoSchedule"})]
        );
    }

    #[test]
    fn only_what_talos_set_is_removed_with_the_config_that_set_it() {
        let object = json!({
            "metadata": {
                "labels": {"old": "1", "theirs": "2"},
                "annotations": {"talos.dev/owned-labels": r#"["old"]"#, "talos.dev/owned-taints": r#"["old"]"#},
            },
            "spec": {"taints": [taint("old", "NoSchedule"), taint("theirs", "NoSchedule")]},
        });
        let patch = owned_patch(&object, &[("new".to_owned(), 3.into())].into(), &Scalars::new(), &Scalars::new());
        assert_eq!(patch["metadata"]["labels"], json!({"new": "3", "old": null}));
        assert_eq!(keys(patch.items("/spec/taints")), ["theirs"]);
    }
}
