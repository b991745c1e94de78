//! The rules between documents.

use std::collections::HashMap;

use talos_cloud_core::{Error, Result};

use super::Field;
use crate::compatibility::Release;
use crate::config::Documents;

/// Talos checks this after each patch, so a later one cannot mend it.
pub(crate) fn names_are_distinct(documents: &Documents) -> Result<()> {
    let mut owners = HashMap::new();
    for document in documents.values() {
        let Some(thing) = document.kind.names else { continue };
        let peer = Some(document.body.at("peer.name")).filter(|name| name.is_set());
        for name in std::iter::once(document.body.get("name")).chain(peer) {
            if let Some(other) = owners.insert((thing, name.text()), document.kind.name) {
                let error =
                    Error::input(format!("this {} and a {other} configure the same {thing}", document.kind.name));
                return Err(name.origin.iter().chain(&document.body.origin).fold(error, Error::at));
            }
        }
    }
    Ok(())
}

/// Kinds that are refused beside a legacy field that is neither false nor empty.
const WHEN_SET: &[(&str, &[&str])] = &[
    ("HostnameConfig", &["machine.network.hostname", "machine.features.stableHostname"]),
    (
        "ResolverConfig",
        &["machine.network.nameservers", "machine.network.searchDomains", "machine.network.disableSearchDomain"],
    ),
    ("TimeSyncConfig", &["machine.time.disabled", "machine.time.servers", "machine.time.bootTimeout"]),
];

/// Kinds that are refused beside a legacy field that is written at all.
const WHEN_WRITTEN: &[(&str, &[&str])] = &[
    ("CRIBaseRuntimeSpecConfig", &["machine.baseRuntimeSpecOverrides"]),
    ("DiscoveryIdentityConfig", &["cluster.id", "cluster.secret"]),
    ("DiscoveryServiceConfig", &["cluster.discovery"]),
    ("ImageCacheConfig", &["machine.features.imageCache"]),
    ("KubeAPIServerCAConfig", &["cluster.ca"]),
    ("KubeAPIServerConfig", &["cluster.apiServer", "cluster.controlPlane.localAPIServerPort"]),
    ("KubeAdmissionControlConfig", &["cluster.apiServer.admissionControl"]),
    ("KubeAggregatorCAConfig", &["cluster.aggregatorCA"]),
    ("KubeAuditPolicyConfig", &["cluster.apiServer.auditPolicy"]),
    ("KubeAuthorizerConfig", &["cluster.apiServer.admissionControl"]),
    ("KubeClusterConfig", &["cluster.clusterName", "cluster.controlPlane.endpoint"]),
    ("KubeControllerManagerConfig", &["cluster.controllerManager", "machine.controlPlane.controllerManager"]),
    ("KubeCoreDNSConfig", &["cluster.coreDNS"]),
    ("KubeCredentialProviderConfig", &["machine.kubelet"]),
    ("KubeEtcdEncryptionConfig", &["cluster.secretboxEncryptionSecret", "cluster.aescbcEncryptionSecret"]),
    ("KubeFlannelCNIConfig", &["cluster.network"]),
    ("KubeNetworkConfig", &["cluster.network"]),
    (
        "KubeNodeConfig",
        &[
            "cluster.allowSchedulingOnControlPlanes",
            "cluster.allowSchedulingOnMasters",
            "machine.kubelet.nodeIP",
            "machine.kubelet.registerWithFQDN",
            "machine.kubelet.skipNodeRegistration",
            "machine.nodeAnnotations",
            "machine.nodeLabels",
            "machine.nodeTaints",
        ],
    ),
    ("KubePrismConfig", &["machine.features.kubePrism"]),
    ("KubeProxyConfig", &["cluster.proxy"]),
    ("KubeSchedulerConfig", &["cluster.scheduler", "machine.controlPlane.scheduler"]),
    ("KubeServiceAccountConfig", &["cluster.serviceAccount"]),
    ("KubeSpanConfig", &["machine.network.kubespan"]),
    ("KubeTalosAPIAccessConfig", &["machine.features.kubernetesTalosAPIAccess"]),
    ("KubeletConfig", &["machine.kubelet"]),
    ("UnattendedInstallConfig", &["machine.install"]),
];

/// The legacy fields for which Talos refuses this document.
pub(super) fn rivals<'a>(kind: &str, document: &Field, legacy: &Field<'a>) -> Vec<Field<'a>> {
    let listed = |table: &'static [(&str, &[&str])]| table.iter().filter(|row| row.0 == kind).flat_map(|row| row.1);
    let in_part = match (kind, document.get("name").text()) {
        ("ResolverConfig", _) if document.get("hostDNS").exists() => Some("machine.features.hostDNS"),
        ("VolumeConfig", _) if !document.get("encryption").exists() => None,
        ("VolumeConfig", "STATE") => Some("machine.systemDiskEncryption.state"),
        ("VolumeConfig", "EPHEMERAL") => Some("machine.systemDiskEncryption.ephemeral"),
        _ => None,
    };
    let set = listed(WHEN_SET).map(|path| legacy.get(path)).filter(Field::is_set);
    let written = listed(WHEN_WRITTEN).chain(&in_part).map(|path| legacy.get(path)).filter(Field::exists);
    set.chain(written).collect()
}

pub(super) fn with_legacy_fields(kind: &str, document: &Field, legacy: &Field) {
    for field in rivals(kind, document, legacy) {
        let error = Error::input(format!("Talos refuses a {kind} document beside `{}`", field.path()));
        if kind == "HostnameConfig" {
            let hint = "a node's name is its hostname; for another, patch `hostname` in the HostnameConfig document";
            field.report(error.with_hint(hint));
        } else {
            let culprit = if document.is_patched() { document } else { &field };
            culprit.report(error.with_hint(format!("leave the document out, and patch `{}` instead", field.path())));
        }
    }
}

/// Settings that depend on others, each of which may be a legacy field or a document.
pub(super) fn missing_companions<'a>(legacy: &Field<'a>, document: impl Fn(&'static str) -> Option<&'a Field<'a>>) {
    let (cluster, is_recent) = (legacy.get("cluster"), legacy.since(Release::V1_14));
    legacy.get("persist").refuse_if(legacy.get("persist").is_false(), "must be true");

    let discovery = cluster.get("discovery");
    let discovers = document("DiscoveryServiceConfig").is_some()
        || (discovery.get("enabled").is_set() && !(is_recent && discovery.get("registries.service.disabled").is_set()));
    let is_identified = document("DiscoveryIdentityConfig").is_some() || cluster.count(&["id", "secret"]) == 2;
    let as_document = document("KubeSpanConfig").filter(|_| is_recent).map(|kubespan| kubespan.get("enabled"));
    let kubespan = as_document.unwrap_or_else(|| legacy.get("machine.network.kubespan.enabled"));
    kubespan.unset_if(!discovers || !is_identified, "without cluster discovery and the cluster's id and secret");
    if let Some(service) = document("DiscoveryServiceConfig") {
        service.refuse_if(!is_identified, "needs a DiscoveryIdentityConfig, or `cluster.id` and `cluster.secret`");
    }

    if let Some(resolver) = document("ResolverConfig") {
        let has_host_dns =
            resolver.get("hostDNS.enabled").is_set() || legacy.get("machine.features.hostDNS.enabled").is_set();
        for server in resolver.get("nameservers").items() {
            server.get("protocol").unset_if(!has_host_dns, "without host DNS");
        }
    }

    let serves_api = !legacy.on_worker() && (cluster.get("ca").exists() || document("KubeAPIServerCAConfig").is_some());
    let encrypts = document("KubeEtcdEncryptionConfig").is_some() || cluster.get("aescbcEncryptionSecret").exists();
    if is_recent && serves_api && !encrypts {
        cluster.get("secretboxEncryptionSecret").required();
    }
}
