//! The `cluster` section of the v1alpha1 document.

use super::formats::{ENDPOINT, Format, SUBNET_FILTER, URL_WITHOUT_PATH, format, is_made_of, url_is};
use super::{Field, kubernetes};
use crate::compatibility::Release;

const DOMAIN: Format = format("a DNS name", |text| {
    let is_label = |label: &str| label.len() <= 63 && is_made_of(label, "-_") && !label.starts_with('-');
    text.replace('.', "").len() <= 255 && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
});
const ABSOLUTE_URL: Format =
    format("a whole URL", |text| url_is(text, |url| !url.scheme.is_empty() || url.path.starts_with('/')));

pub(super) fn check(cluster: Field) {
    if !cluster.required().exists() {
        return;
    }
    if cluster.get("controlPlane").exists() || !cluster.since(Release::V1_14) {
        cluster.get("controlPlane.endpoint").required().is(ENDPOINT);
    }
    cluster.get("network.dnsDomain").is(DOMAIN);
    cluster.get("ca.key").unset_if(cluster.on_worker(), "on a worker");

    let provider = cluster.get("externalCloudProvider");
    provider.get("manifests").unset_if(!provider.get("enabled").is_set(), "unless it is `enabled`").each_is(ENDPOINT);
    for manifest in cluster.get("inlineManifests").unique_by("name").items() {
        manifest.refuse_if(manifest.get("name").text().trim().is_empty(), "needs a `name`");
    }
    discovery(&cluster);
    authorization(&cluster.get("apiServer"));
    for component in ["apiServer", "controllerManager", "scheduler"].map(|key| cluster.get(key)) {
        kubernetes::resources(&component);
        if !cluster.on_worker() {
            kubernetes::image(&component.get("image"));
        }
    }
    if cluster.on_worker() {
        cluster.get("etcd").absent_if(true, "on a worker: put the patch under `controlPlane`");
    } else {
        cluster.get("etcd").if_exists().inspect(etcd);
        cluster.get("network.cni").if_exists().inspect(cni);
    }
}

fn etcd(etcd: &Field) {
    etcd.get("ca").required();
    etcd.get("subnet").is(SUBNET_FILTER).excludes(&etcd.get("advertisedSubnets"));
    etcd.get("advertisedSubnets").each_is(SUBNET_FILTER);
    etcd.get("listenSubnets").each_is(SUBNET_FILTER);
}

fn cni(cni: &Field) {
    let name = cni.get("name").required().one_of(&["flannel", "custom", "none"]).text();
    cni.get("urls").unset_if(name != "custom", "unless the CNI's `name` is custom").each_is(ENDPOINT);
    for (_, setting) in cni.get("flannel").entries() {
        setting.unset_if(name != "flannel", "unless the CNI's `name` is flannel");
    }
}

fn discovery(cluster: &Field) {
    let service = cluster.get("discovery.registries.service");
    if cluster.get("discovery.enabled").is_set() && !service.get("disabled").is_set() {
        service.get("endpoint").is(ABSOLUTE_URL).is(URL_WITHOUT_PATH);
        cluster.get("id").required();
        cluster.get("secret").required();
    }
}

fn authorization(server: &Field) {
    let authorizers = server.get("authorizationConfig");
    for (key, argument) in server.get("extraArgs").entries() {
        let overlaps = key == "authorization-mode" || key.starts_with("authorization-webhook-");
        argument.refuse_if(overlaps && authorizers.is_set(), "cannot be set together with `authorizationConfig`");
    }
    for authorizer in authorizers.filled_items() {
        authorizer.get("name").required();
        authorizer.get("type").required().one_of(&kubernetes::AUTHORIZERS);
    }
}
