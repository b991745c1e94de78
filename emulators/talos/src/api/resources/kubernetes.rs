//! What a control plane has made of its config: the static pods' settings, and the bootstrap manifests.

use prost::Message;
use serde_json::{Value, json};

use super::{Item, Kind, wire};
use crate::config::STATIC_PODS;
use crate::kubelet::CONFIG_VERSION;
use crate::kubernetes::manifests;
use crate::node::Node;

/// From 1.14 a second resource, with the defaults filled in, is the one whose version the pod carries.
const FINAL: &str = "final-";

pub(super) const KINDS: &[Kind] = &[
    kind("APIServerConfigs.kubernetes.talos.dev", "APIServerConfig", |node| settings(node, "kube-apiserver")),
    kind("ControllerManagerConfigs.kubernetes.talos.dev", "ControllerManagerConfig", |node| {
        settings(node, "kube-controller-manager")
    }),
    kind("SchedulerConfigs.kubernetes.talos.dev", "SchedulerConfig", |node| settings(node, "kube-scheduler")),
    kind("Manifests.kubernetes.talos.dev", "Manifest", bootstrap_manifests),
    Kind { namespace: "k8s", ..kind("StaticPods.kubernetes.talos.dev", "StaticPod", static_pods) },
];

const fn kind(name: &'static str, display_name: &'static str, items: fn(&Node) -> Vec<Item>) -> Kind {
    Kind { namespace: "controlplane", name, display_name, aliases: &[], columns: &[], items }
}

/// The version of the resource with this id, if it holds a static pod's settings.
pub(super) fn version(node: &Node, id: &str) -> Option<u64> {
    node.read(|state| Some(state.static_pods.get(id.trim_start_matches(FINAL))?.version))
}

fn settings(node: &Node, component: &str) -> Vec<Item> {
    let Some(config) = node.config().filter(|config| config.is_control_plane()) else { return Vec::new() };
    let image = config.image(component, &node.release);
    let (spec, text) = match component {
        "kube-apiserver" => (wire::Name { name: image.clone() }.encode_to_vec(), json!({"image": image})),
        _ => (
            wire::ControllerSpec { enabled: true, image: image.clone() }.encode_to_vec(),
            json!({"enabled": true, "image": image}),
        ),
    };
    let ids = node.release.since(14).then(|| format!("{FINAL}{component}")).into_iter().chain([component.to_owned()]);
    ids.map(|id| Item(id, spec.clone(), text.clone())).collect()
}

fn static_pods(node: &Node) -> Vec<Item> {
    let Some(config) = node.config().filter(|config| config.is_control_plane()) else { return Vec::new() };
    let item = |component: &str| {
        let annotations = json!({CONFIG_VERSION: version(node, component)?.to_string()});
        let pod = json!({
            "metadata": {"name": component, "labels": {"k8s-app": component}, "annotations": annotations},
            "spec": {"containers": [{"name": component, "image": config.image(component, &node.release)}]},
        });
        // The spec has the shape of a manifest: one object, in field 1.
        Some(Item(component.to_owned(), wire::SingleManifest { object: protobuf(&pod).fields }.encode_to_vec(), pod))
    };
    STATIC_PODS.into_iter().filter_map(item).collect()
}

fn bootstrap_manifests(node: &Node) -> Vec<Item> {
    let Some(config) = node.config().filter(|config| config.is_control_plane()) else { return Vec::new() };
    let item = |(id, objects): (String, Vec<Value>)| {
        let items = objects.iter().map(|object| wire::SingleManifest { object: protobuf(object).fields }).collect();
        Item(id, wire::ManifestSpec { items }.encode_to_vec(), objects.into())
    };
    manifests::of(&config, &node.release).into_iter().map(item).collect()
}

fn protobuf(value: &Value) -> wire::Dynamic {
    let mut dynamic = wire::Dynamic::default();
    match value {
        Value::Null => dynamic.null = Some(0),
        Value::Bool(flag) => dynamic.flag = Some(*flag),
        Value::Number(number) => dynamic.number = number.as_f64(),
        Value::String(text) => dynamic.text = Some(text.clone()),
        Value::Array(items) => dynamic.list = Some(wire::List { values: items.iter().map(protobuf).collect() }),
        Value::Object(map) => {
            let field = |(key, value): (&String, _)| wire::Field { key: key.clone(), value: Some(protobuf(value)) };
            dynamic.fields = Some(wire::Struct { fields: map.iter().map(field).collect() });
        }
    }
    dynamic
}
