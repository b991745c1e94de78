//! The objects that Talos creates in a new cluster. It never updates them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Client, Object};
use crate::config::{Config, read_yaml};
use crate::release::Release;

const INVENTORY: &str = "talos-bootstrap-manifests-inventory";
const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";

/// By the ids of their Manifest resources.
pub(crate) fn of(config: &Config, release: &Release) -> BTreeMap<String, Vec<Value>> {
    let mut manifests = BTreeMap::new();
    let mut add = |id: &str, objects: &[Value]| drop(manifests.insert(id.to_owned(), objects.to_vec()));
    for (id, object) in kubelet_bootstrap(&config.cluster.token) {
        add(id, &[object]);
    }
    if let Some(arguments) = flannel_arguments(config, release) {
        let container = json!({"image": "ghcr.io/siderolabs/flannel:v0.27.4", "args": arguments});
        add("05-flannel", &daemon_set("kube-flannel", "flannel", container));
    }
    // Nothing is downloaded here, so one DaemonSet stands for whatever the URLs hold.
    if let Some(url) = config.network().cni.filter(|cni| cni.name == "custom").and_then(|mut cni| cni.urls.pop()) {
        add(&format!("05-{url}"), &daemon_set("custom-cni", "custom-cni", json!({"image": "custom-cni"})));
    }
    if !config.cluster.proxy.disabled.0 {
        let container = json!({"image": config.image("kube-proxy", release)});
        add("10-kube-proxy", &daemon_set("kube-proxy", "kube-proxy", container));
    }
    if !config.cluster.core_dns.disabled.0 {
        let [account, deployment, service] = core_dns(config);
        add("11-core-dns", &[account, deployment]);
        add("11-core-dns-svc", &[service]);
    }
    if config.machine.features["kubernetesTalosAPIAccess"]["enabled"] == true {
        add("13-talos-service-account-crd", &[talos_service_accounts()]);
    }
    for manifest in &config.cluster.inline_manifests {
        match read_yaml(&manifest.contents) {
            Ok(documents) => add(&format!("99-{}", manifest.name), &documents),
            Err(error) => tracing::warn!("inline manifest {:?}: {error}", manifest.name),
        }
    }
    manifests
}

pub(crate) async fn create(client: &Client, object: &Value, release: &Release) -> Result<()> {
    let (version, kind) = (object.text("/apiVersion"), object.text("/kind"));
    let group = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
    let resources = client.get(&group).await?.unwrap_or_default();
    let mut resources = resources.items("/resources").iter().filter(|resource| !resource.text("/name").contains('/'));
    let resource = resources.find(|resource| resource["kind"] == kind);
    let resource = resource.with_context(|| format!("no matches for kind {kind:?} in version {version:?}"))?;
    let (namespace, scope) = match (resource["namespaced"] == true, object.namespace()) {
        (false, _) => ("", String::new()),
        (true, "") => ("default", "/namespaces/default".to_owned()),
        (true, namespace) => (namespace, format!("/namespaces/{namespace}")),
    };
    let collection = format!("{group}{scope}/{}", resource.text("/name"));
    let path = format!("{collection}/{}", object.name());
    if release.since(13) {
        let group = version.rsplit_once('/').unwrap_or_default().0;
        let entry = format!("{namespace}_{}_{group}_{kind}", object.name().replace(':', "__"));
        return create_once(client, &path, object, &entry).await;
    }
    if client.get(&path).await?.is_none() {
        client.create(&collection, object).await?;
    }
    Ok(())
}

/// From 1.13 an inventory lists what has been created, and what is deleted after that stays away.
async fn create_once(client: &Client, path: &str, object: &Value, entry: &str) -> Result<()> {
    let inventory = format!("{CONFIG_MAPS}/{INVENTORY}");
    match client.get(&inventory).await? {
        Some(known) if known["data"][entry].is_string() => return Ok(()),
        Some(_) => {}
        None => drop(client.create(CONFIG_MAPS, &json!({"metadata": {"name": INVENTORY}})).await?),
    }
    if client.get(path).await?.is_none() {
        let mut object = object.clone();
        ensure!(object["metadata"].is_object(), "it has no metadata");
        let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert("config.k8s.io/owning-inventory".to_owned(), INVENTORY.into());
        object["metadata"]["annotations"] = annotations.into();
        client.apply(path, &object).await?.context("its namespace does not exist")?;
    }
    client.merge(&inventory, &json!({"data": {entry: ""}})).await.map(drop)
}

fn flannel_arguments(config: &Config, release: &Release) -> Option<Vec<String>> {
    if release.since(14) && config.cluster.network.is_none() {
        return None;
    }
    let extra = match config.network().cni {
        None => Vec::new(),
        Some(cni) if cni.name == "flannel" => cni.flannel.extra_args,
        Some(_) => return None,
    };
    Some(["--ip-masq", "--kube-subnet-mgr"].map(str::to_owned).into_iter().chain(extra).collect())
}

/// The token with which a kubelet asks for its certificate, and the rights that get the request approved.
fn kubelet_bootstrap(token: &str) -> [(&'static str, Value); 3] {
    let (id, secret) = token.split_once('.').unwrap_or_default();
    let binding = |name: &str, role: &str| {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:bootstrappers:nodes"}],
        })
    };
    let token = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "bootstrap.kubernetes.io/token",
        "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
        "stringData": {
            "token-id": id,
            "token-secret": secret,
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:nodes",
        },
    });
    let approver = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";
    [
        ("00-kubelet-bootstrapping-token", token),
        ("01-csr-approver-role-binding", binding("system-bootstrap-approve-node-client-csr", approver)),
        ("01-csr-node-bootstrap", binding("system-bootstrap-node-bootstrapper", "system:node-bootstrapper")),
    ]
}

fn daemon_set(name: &str, app: &str, mut container: Value) -> [Value; 2] {
    container["name"] = name.into();
    let pod = json!({
        "serviceAccountName": app,
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}, {"operator": "Exists", "effect": "NoExecute"}],
        "containers": [container],
    });
    [service_account(app), workload("DaemonSet", name, &json!({"k8s-app": app, "tier": "node"}), &pod)]
}

fn core_dns(config: &Config) -> [Value; 3] {
    let image = match config.cluster.core_dns.image.as_str() {
        "" => "registry.k8s.io/coredns/coredns:v1.13.2",
        image => image,
    };
    let tolerated = ["node-role.kubernetes.io/control-plane", "node.cloudprovider.kubernetes.io/uninitialized"];
    let pod = json!({
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "tolerations": tolerated.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})),
        "containers": [{"name": "coredns", "image": image}],
    });
    let labels = json!({"k8s-app": "kube-dns"});
    let mut deployment = workload("Deployment", "coredns", &labels, &pod);
    deployment["spec"]["replicas"] = 2.into();
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "kube-dns", "namespace": "kube-system", "labels": labels},
        "spec": {
            "selector": labels,
            "clusterIP": config.network().service_addresses(10).next(),
            "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53}],
        },
    });
    [service_account("coredns"), deployment, service]
}

fn talos_service_accounts() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "serviceaccounts.talos.dev"},
        "spec": {
            "group": "talos.dev",
            "scope": "Namespaced",
            "names": {"kind": "ServiceAccount", "plural": "serviceaccounts", "shortNames": ["tsa"]},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

fn workload(kind: &str, name: &str, labels: &Value, pod: &Value) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "kube-system", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

fn service_account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "kube-system"}})
}
