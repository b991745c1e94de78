//! The files that talosctl and kubectl read their credentials from.

use std::net::IpAddr;

use serde_json::json;
use talos_cloud_core::spec::Host;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Result, Secret};

use crate::go::encode_base64;
use crate::value::{Data, Value};
use crate::{ClientCredentials, emit};

/// A talosconfig with one context, called `name`.
pub fn talosconfig(
    name: &str,
    credentials: &ClientCredentials,
    endpoints: &[Host],
    nodes: &[IpAddr],
) -> Result<Secret> {
    let mut context = Value::from(json!({
        "endpoints": endpoints.iter().map(Host::to_string).collect::<Vec<_>>(),
        "nodes": nodes,
        "ca": encode_base64(&credentials.ca),
        "crt": encode_base64(&credentials.certificate),
        "key": encode_base64(credentials.talos_key()),
    }));
    if nodes.is_empty() {
        context.entries_mut().shift_remove("nodes");
    }
    let mut file = Value::from(json!({"context": name}));
    *file.slot("contexts").slot(name) = context;
    Ok(Secret::new(emit::document(&file)))
}

/// A kubeconfig with the cluster `name`, and the user and context `admin@name`.
pub fn kubeconfig(name: &str, credentials: &ClientCredentials, server: &str, proxy: Option<&str>) -> Result<Secret> {
    let admin = format!("admin@{name}");
    let mut cluster = json!({"server": server, "certificate-authority-data": encode_base64(&credentials.ca)});
    if let Some(proxy) = proxy {
        cluster["proxy-url"] = proxy.into();
    }
    let file = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": admin, "user": {
            "client-certificate-data": encode_base64(&credentials.certificate),
            "client-key-data": encode_base64(credentials.key.expose()),
        }}],
        "contexts": [{"name": admin, "context": {"cluster": name, "namespace": "default", "user": admin}}],
        "current-context": admin,
    });
    Ok(Secret::new(emit::document(&file.into())))
}

/// Puts our entries in place of those with the same names, and makes our context the current one. All else is kept,
/// except comments.
pub fn merge_kubeconfig(existing: &str, ours: &Secret) -> Result<Secret> {
    merge("kubeconfig", existing, ours, "current-context")
}

/// Does for a talosconfig what [`merge_kubeconfig`] does.
pub fn merge_talosconfig(existing: &str, ours: &Secret) -> Result<Secret> {
    merge("talosconfig", existing, ours, "context")
}

/// Whether a kubeconfig or talosconfig has our cluster's name for one with another authority, which merging replaces.
pub fn names_another_cluster(existing: &str, ours: &Secret) -> bool {
    let [theirs, ours] = [existing, ours.expose()].map(|text| authorities(&read("config", text).unwrap_or_default()));
    theirs.iter().any(|(name, authority)| ours.iter().any(|(own_name, own)| name == own_name && authority != own))
}

/// Each cluster's name and authority, in either format.
fn authorities(file: &Value) -> Vec<(Value, Value)> {
    let of_kubernetes = (file.get("clusters").items().iter())
        .map(|entry| (entry.get("name").clone(), entry.get("cluster").get("certificate-authority-data").clone()));
    let of_talos = file.get("contexts").entries().map(|(name, context)| (name.into(), context.get("ca").clone()));
    of_kubernetes.chain(of_talos).collect()
}

fn merge(format: &str, existing: &str, ours: &Secret, current: &str) -> Result<Secret> {
    let (mut file, ours) = (read(format, existing)?, read(format, ours.expose())?);
    let malformed =
        |key: &str| Error::input(format!("the existing file is not a {format}: its `{key}` is not as expected"));
    if file.is_set() && !ours.entries().any(|(key, _)| file.entries().any(|(theirs, _)| theirs == key)) {
        return Err(Error::input(format!("the existing file is not a {format}: it has no `contexts`")));
    }
    for (key, new) in ours.entries() {
        let old = file.slot(key);
        match (&mut old.data, &new.data) {
            (Data::List(old), Data::List(new)) if old.iter().all(|item| matches!(item.data, Data::Map(_))) => {
                old.retain(|item| !new.iter().any(|ours| ours.get("name") == item.get("name")));
                old.extend_from_slice(new);
            }
            (Data::Map(old), Data::Map(new)) => old.extend(new.clone()),
            (Data::Nil, _) => old.clone_from(new),
            (Data::Text(_) | Data::Verbatim(_), _) if key == current => old.clone_from(new),
            (old, new) if old == new => {}
            _ => return Err(malformed(key)),
        }
    }
    Ok(Secret::new(emit::document(&file)))
}

fn read(format: &str, text: &str) -> Result<Value> {
    match &yaml::parse(format, text)?[..] {
        [] => Ok(Value::default()),
        [root @ Node { value: yaml::Value::Mapping(_), .. }] => Ok(as_written(root)),
        _ => Err(Error::input(format!("the existing file is not a {format}: it must hold one mapping"))),
    }
}

/// Keeps the spelling of whatever is not plainly text, so that every reader takes it as before.
fn as_written(node: &Node) -> Value {
    Value::from(match &node.value {
        yaml::Value::Scalar(scalar) if scalar.is_null() => Data::Nil,
        yaml::Value::Scalar(scalar) if scalar.plain && emit::looks_typed(&scalar.text) => {
            Data::Verbatim(scalar.text.clone())
        }
        yaml::Value::Scalar(scalar) => Data::Text(scalar.text.clone()),
        yaml::Value::Sequence(items) => Data::List(items.iter().map(as_written).collect()),
        yaml::Value::Mapping(_) => Data::Map(
            node.entries().into_iter().map(|entry| (entry.key.text.clone(), as_written(&entry.value))).collect(),
        ),
    })
}
