//! The `Kube*` documents of Talos 1.14, and the rules that they share with their legacy fields.

use ipnet::IpNet;
use talos_cloud_core::KubernetesVersion;

use super::Field;
use super::formats::{
    CERTIFICATE, ENDPOINT, Format, LABEL_KEY, LABEL_VALUE, PRIVATE_KEY, SUBDOMAIN, SUBNET_FILTER, WEB_URL, format,
};
use crate::compatibility::Release;
use crate::go;

pub(super) const AUTHORIZERS: [&str; 3] = ["Node", "RBAC", "Webhook"];

const TAINT: Format = format("VALUE:EFFECT or EFFECT, with NoSchedule, PreferNoSchedule or NoExecute", |text| {
    let (value, effect) = text.split_once(':').unwrap_or(("", text));
    (LABEL_VALUE.accepts)(value) && matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute")
});

pub(super) fn check(kind: &str, document: &Field) {
    let (name, get) = (document.get("name"), |path| document.get(path));
    match kind {
        "KubeAPIServerConfig" => api_server(document),
        "KubeControllerManagerConfig" | "KubeSchedulerConfig" | "KubeProxyConfig" if !get("enabled").is_false() => {
            image(get("image").required());
            resources(document);
            get("mode").one_of(&["nftables", "iptables", "ipvs"]);
        }
        "KubeletConfig" => {
            image(get("image").required());
            kubelet_settings(&get("config"));
        }
        "KubeAPIServerCAConfig" | "KubeAggregatorCAConfig" => {
            if get("issuingCA").exists() || kind == "KubeAggregatorCAConfig" {
                pem(get("issuingCA.cert"), CERTIFICATE);
                pem(get("issuingCA.key"), PRIVATE_KEY);
            }
            get("acceptedCAs").items().into_iter().for_each(|authority| pem(authority, CERTIFICATE));
        }
        "KubeAuthorizerConfig" => {
            let is_webhook = get("type").required().one_of(&AUTHORIZERS).text() == "Webhook";
            get("webhook").refuse_if(is_webhook && !get("webhook").is_set(), "is required");
        }
        "KubeClusterConfig" => {
            get("clusterName").required();
            get("endpoint").required().is(ENDPOINT);
        }
        "KubeFlannelCNIConfig" => {
            get("backendType").required();
            resources(document);
        }
        "KubeNodeConfig" => {
            get("nodeIP.validSubnets").each_is(SUBNET_FILTER);
            node_metadata(["labels", "annotations", "taints"].map(get));
        }
        "KubeServiceAccountConfig" => {
            pem(get("issuer.privateKey"), PRIVATE_KEY);
            get("issuer.issuerURL").required();
        }
        "KubeExternalManifestConfig" => {
            name.is(SUBDOMAIN);
            get("url").required().is(WEB_URL);
        }
        "KubeStaticPodConfig" => {
            name.is(SUBDOMAIN);
            get("pod").required();
        }
        "KubeInlineManifestConfig" => _ = name.is(SUBDOMAIN),
        "KubeEtcdEncryptionConfig" => _ = get("config").required(),
        "KubePrismConfig" => _ = get("port").between(1..=65535),
        "KubeNetworkConfig" => network(document),
        "KubeTalosAPIAccessConfig" => talos_roles(&get("allowedRoles")),
        _ => {}
    }
}

/// The cluster's own keys were checked as they were read, and offline they are placeholders.
fn pem(field: Field, format: Format) {
    if field.required().is_patched() {
        field.is(format);
    }
}

/// A node makes this check, though `talosctl validate` does not.
pub(super) fn image(image: &Field) {
    // Talos reads the tag leniently: `v1.35` and `v1.35.2-fat` will do.
    let version = image.text().rsplit_once(":v").and_then(|(_, tag)| {
        let mut numbers = tag.split(['.', '@']).map(go::parse_digits);
        Some(KubernetesVersion::new(numbers.next()??, numbers.next()??, 0))
    });
    if image.is_set() && !version.is_some_and(|version| image.release().runs(&version)) {
        image.refuse(&format!("needs a tag `vX.Y.Z` with a Kubernetes version that Talos {} runs", image.release()));
    }
}

pub(super) fn resources(component: &Field) {
    for key in ["resources.requests", "resources.limits"] {
        component.get(key).keys_are(format("cpu or memory", |key| matches!(key, "cpu" | "memory")));
    }
}

pub(super) fn kubelet_settings(settings: &Field) {
    const PROTECTED: &str = "apiVersion authentication authorization cgroupRoot kind kubeletCgroups port \
        protectKernelDefaults resolvConf rotateCertificates systemCgroups staticPodPath seccompDefault";
    for (key, setting) in settings.entries() {
        setting.refuse_if(PROTECTED.split(' ').any(|protected| protected == key), "is set by Talos alone");
    }
}

pub(super) fn node_metadata([labels, annotations, taints]: [Field; 3]) {
    labels.keys_are(LABEL_KEY).each_is(LABEL_VALUE);
    taints.keys_are(LABEL_KEY).each_is(TAINT);
    let mut bytes = 0;
    for (key, annotation) in annotations.keys_are(LABEL_KEY).entries() {
        let is_reserved = matches!(key.strip_prefix("talos.dev/owned-"), Some("labels" | "annotations" | "taints"));
        bytes += key.len() + annotation.refuse_if(is_reserved, "is set by Talos alone").text().len();
    }
    annotations.refuse_if(bytes > 256 << 10, "holds more than 256 KiB");
}

pub(super) fn talos_roles(roles: &Field) {
    const ROLES: [&str; 7] = [
        "os:admin",
        "os:operator",
        "os:reader",
        "os:etcd:backup",
        "os:impersonator",
        "os:image:verifier",
        "os:meta:writer",
    ];
    roles.each_one_of(if roles.since(Release::V1_13) { &ROLES } else { &ROLES[..5] });
}

fn api_server(document: &Field) {
    const MOVED: [&str; 6] = [
        "anonymous-auth",
        "oidc-",
        "authentication-config",
        "authorization-config",
        "authorization-mode",
        "authorization-webhook-",
    ];
    image(document.get("image").required());
    resources(document);
    for (key, argument) in document.get("extraArgs").entries() {
        let has_moved = MOVED.iter().any(|prefix| key.starts_with(prefix));
        argument.refuse_if(has_moved, "belongs in a KubeAuthenticationConfig or KubeAuthorizerConfig");
    }
}

fn network(document: &Field) {
    let mask = |key, longest, default| match document.get(key).between(1..=longest).int() {
        0 => default,
        length => length,
    };
    let (ipv4_mask, ipv6_mask) = (mask("nodeCIDRMaskSizeIPv4", 32, 24), mask("nodeCIDRMaskSizeIPv6", 128, 64));
    let (pods, services) = (subnets(&document.get("podSubnets")), subnets(&document.get("serviceSubnets")));
    document.refuse_if(pods.len() != services.len(), "needs as many `podSubnets` as `serviceSubnets`");
    for (field, range) in pods {
        let node_bits = if range.addr().is_ipv4() { ipv4_mask } else { ipv6_mask } - i128::from(range.prefix_len());
        field.refuse_if(!(0..=16).contains(&node_bits), "must be 0 to 16 bits shorter than each node's mask");
    }
    for (field, range) in services {
        field.refuse_if(range.max_prefix_len() - range.prefix_len() > 20, "can have at most 20 host bits");
    }
}

fn subnets<'a>(list: &Field<'a>) -> Vec<(Field<'a>, IpNet)> {
    let mut ranges: Vec<(_, IpNet)> = Vec::new();
    for item in list.required().items() {
        let Some(range) = go::parse_prefix(item.required().text()) else { continue };
        let repeats_family = ranges.iter().any(|(_, other)| other.addr().is_ipv4() == range.addr().is_ipv4());
        item.refuse_if(repeats_family, "is a second range of its address family")
            .refuse_if(range != range.trunc(), "has host bits set")
            .refuse_if(range.max_prefix_len() - range.prefix_len() < 4, "is too small");
        ranges.push((item, range));
    }
    ranges
}
