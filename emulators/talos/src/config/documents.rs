//! The documents of Talos 1.14 that take the place of v1alpha1 fields. As in Talos, a document goes before its field.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::kubernetes::Object;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The v1alpha1 document, with each of those documents written over the section that it stands for.
pub(super) fn in_effect(legacy: &Value, documents: &[Value]) -> Value {
    let mut all = legacy.clone();
    let has = |kind: &str| documents.iter().any(|document| document["kind"] == kind);
    if has("KubeNetworkConfig") {
        set(&mut all, "/cluster/network/cni/name", json!(if has("KubeFlannelCNIConfig") { "flannel" } else { "none" }));
    }
    for document in documents {
        for (pointer, value) in fields(document).into_iter().filter(|(_, value)| !value.is_null()) {
            set(&mut all, pointer, value);
        }
        match document.text("/kind") {
            "KubeAdmissionControlConfig" => {
                let plugin = json!({"name": document["name"], "configuration": document["configuration"]});
                push(&mut all, "/cluster/apiServer/admissionControl", plugin);
            }
            "KubeInlineManifestConfig" => {
                let manifest = json!({"name": document["name"], "contents": document.text("/manifest")});
                push(&mut all, "/cluster/inlineManifests", manifest);
            }
            _ => {}
        }
    }
    all
}

fn fields(document: &Value) -> Vec<(&'static str, Value)> {
    let get = |key: &str| document[key].clone();
    let program = || {
        let mut settings = document.clone();
        settings["disabled"] = json!(document["enabled"] == false);
        settings
    };
    let encode = |pointer| json!(BASE64_STANDARD.encode(document.text(pointer)));
    match document.text("/kind") {
        "KubeClusterConfig" => {
            vec![("/cluster/clusterName", get("clusterName")), ("/cluster/controlPlane/endpoint", get("endpoint"))]
        }
        "KubeNodeConfig" => vec![
            ("/machine/nodeLabels", get("labels")),
            ("/machine/nodeAnnotations", get("annotations")),
            ("/machine/nodeTaints", get("taints")),
            ("/machine/kubelet/nodeIP", get("nodeIP")),
            ("/machine/kubelet/registerWithFQDN", get("registerWithFQDN")),
            ("/cluster/allowSchedulingOnControlPlanes", json!(document["taints"][CONTROL_PLANE].is_null())),
        ],
        "KubeletConfig" => vec![
            ("/machine/kubelet/image", get("image")),
            ("/machine/kubelet/extraArgs", get("extraArgs")),
            ("/machine/kubelet/extraConfig", get("config")),
            ("/machine/kubelet/clusterDNS", get("clusterDNS")),
        ],
        "KubeNetworkConfig" => vec![
            ("/cluster/network/dnsDomain", get("dnsDomain")),
            ("/cluster/network/podSubnets", get("podSubnets")),
            ("/cluster/network/serviceSubnets", get("serviceSubnets")),
        ],
        "KubeFlannelCNIConfig" => vec![("/cluster/network/cni/flannel/extraArgs", get("extraArgs"))],
        "KubeAPIServerCAConfig" if document["issuingCA"].is_null() => {
            vec![("/cluster/ca/crt", encode("/acceptedCAs/0"))]
        }
        "KubeAPIServerCAConfig" => {
            vec![("/cluster/ca/crt", encode("/issuingCA/cert")), ("/cluster/ca/key", encode("/issuingCA/key"))]
        }
        "KubeAggregatorCAConfig" => vec![
            ("/cluster/aggregatorCA/crt", encode("/issuingCA/cert")),
            ("/cluster/aggregatorCA/key", encode("/issuingCA/key")),
        ],
        "KubeServiceAccountConfig" => vec![("/cluster/serviceAccount/key", encode("/issuer/privateKey"))],
        "KubeAPIServerConfig" => vec![
            ("/cluster/apiServer/image", get("image")),
            ("/cluster/apiServer/extraArgs", get("extraArgs")),
            ("/cluster/apiServer/env", get("env")),
            ("/cluster/apiServer/resources", get("resources")),
            ("/cluster/apiServer/certSANs", get("certExtraSANs")),
            ("/cluster/controlPlane/localAPIServerPort", get("apiPort")),
        ],
        "KubeControllerManagerConfig" => vec![("/cluster/controllerManager", program())],
        "KubeSchedulerConfig" => vec![("/cluster/scheduler", program())],
        "KubeProxyConfig" => vec![("/cluster/proxy", program())],
        "KubeCoreDNSConfig" => vec![("/cluster/coreDNS", program())],
        "KubePrismConfig" => vec![("/machine/features/kubePrism", json!({"enabled": true, "port": document["port"]}))],
        "KubeTalosAPIAccessConfig" => vec![
            ("/machine/features/kubernetesTalosAPIAccess", document.clone()),
            ("/machine/features/kubernetesTalosAPIAccess/enabled", json!(true)),
        ],
        "ResolverConfig" => vec![("/machine/features/hostDNS", get("hostDNS"))],
        _ => Vec::new(),
    }
}

fn set(root: &mut Value, pointer: &str, value: Value) {
    let slot = pointer.split('/').skip(1).fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    });
    *slot = value;
}

fn push(root: &mut Value, pointer: &str, item: Value) {
    let items = root.items(pointer).iter().cloned().chain([item]).collect();
    set(root, pointer, items);
}
