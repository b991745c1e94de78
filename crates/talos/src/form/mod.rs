//! The two forms of a config: what the 1.12 form keeps under `machine` and `cluster`, the 1.14 form has in documents.

mod disk;
pub(crate) mod mistakes;
mod translate;

pub(crate) use translate::translate;

use self::How::{Negated, Reshaped, Same};
use crate::value::rest_of;

/// A setting that the forms keep in different places.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    /// Its path in the v1alpha1 document.
    pub field: &'static str,
    /// A kind of document, and the path in it if there is one.
    pub target: &'static str,
    how: How,
}

#[derive(Clone, Copy, PartialEq)]
enum How {
    Same,
    Negated,
    /// It has code of its own in `translate`.
    Reshaped,
}

/// Of a section or a kind, the row that speaks best for the whole comes first.
const MOVES: &[(&str, &str, How)] = &[
    ("cluster.discovery", "DiscoveryServiceConfig", Reshaped),
    ("cluster.id", "DiscoveryIdentityConfig.clusterID", Same),
    ("cluster.secret", "DiscoveryIdentityConfig.clusterSecret", Same),
    ("machine.install.disk", "UnattendedInstallConfig.provisioning.diskSelector", Reshaped),
    ("machine.install.diskSelector", "UnattendedInstallConfig.provisioning.diskSelector", Reshaped),
    ("machine.install.image", "UnattendedInstallConfig.installer.image", Same),
    ("machine.install.wipe", "UnattendedInstallConfig.provisioning.wipe", Same),
    ("machine.features.hostDNS", "ResolverConfig.hostDNS", Same),
    ("machine.network.nameservers", "ResolverConfig.nameservers", Reshaped),
    ("machine.network.searchDomains", "ResolverConfig.searchDomains.domains", Same),
    ("machine.network.disableSearchDomain", "ResolverConfig.searchDomains.disableDefault", Same),
    ("machine.network.kubespan", "KubeSpanConfig", Same),
    ("machine.udev.rules", "UdevRulesConfig.rules", Same),
    ("cluster.clusterName", "KubeClusterConfig.clusterName", Same),
    ("cluster.controlPlane.endpoint", "KubeClusterConfig.endpoint", Same),
    ("machine.kubelet.image", "KubeletConfig.image", Same),
    ("machine.kubelet.clusterDNS", "KubeletConfig.clusterDNS", Same),
    ("machine.kubelet.extraArgs", "KubeletConfig.extraArgs", Same),
    ("machine.kubelet.extraConfig", "KubeletConfig.config", Same),
    ("machine.kubelet.defaultRuntimeSeccompProfileEnabled", "KubeletConfig.defaultRuntimeSeccompProfileEnabled", Same),
    ("machine.kubelet.credentialProviderConfig", "KubeCredentialProviderConfig.configuration", Same),
    ("machine.nodeLabels", "KubeNodeConfig.labels", Same),
    ("machine.nodeAnnotations", "KubeNodeConfig.annotations", Same),
    ("machine.nodeTaints", "KubeNodeConfig.taints", Same),
    ("cluster.allowSchedulingOnControlPlanes", "KubeNodeConfig.taints", Reshaped),
    ("machine.kubelet.nodeIP", "KubeNodeConfig.nodeIP", Same),
    ("machine.kubelet.registerWithFQDN", "KubeNodeConfig.registerWithFQDN", Same),
    ("machine.kubelet.skipNodeRegistration", "KubeNodeConfig.skipNodeRegistration", Same),
    ("cluster.network.dnsDomain", "KubeNetworkConfig.dnsDomain", Same),
    ("cluster.network.podSubnets", "KubeNetworkConfig.podSubnets", Same),
    ("cluster.network.serviceSubnets", "KubeNetworkConfig.serviceSubnets", Same),
    ("cluster.network.cni.name", "KubeFlannelCNIConfig.backendType", Reshaped),
    ("cluster.network.cni.flannel.extraArgs", "KubeFlannelCNIConfig.extraArgs", Same),
    ("cluster.network.cni.flannel.kubeNetworkPoliciesEnabled", "KubeFlannelCNIConfig.kubeNetworkPoliciesEnabled", Same),
    ("cluster.network.cni.urls", "KubeExternalManifestConfig/custom-cni.url", Reshaped),
    ("cluster.ca", "KubeAPIServerCAConfig.issuingCA", Reshaped),
    ("cluster.acceptedCAs", "KubeAPIServerCAConfig.acceptedCAs", Reshaped),
    ("cluster.aggregatorCA", "KubeAggregatorCAConfig.issuingCA", Reshaped),
    ("cluster.serviceAccount", "KubeServiceAccountConfig.issuer", Reshaped),
    ("cluster.secretboxEncryptionSecret", "KubeEtcdEncryptionConfig.config", Reshaped),
    ("cluster.aescbcEncryptionSecret", "KubeEtcdEncryptionConfig.config", Reshaped),
    ("machine.features.kubePrism", "KubePrismConfig", Reshaped),
    ("machine.features.kubernetesTalosAPIAccess", "KubeTalosAPIAccessConfig", Reshaped),
    ("cluster.apiServer.image", "KubeAPIServerConfig.image", Same),
    ("cluster.apiServer.extraArgs", "KubeAPIServerConfig.extraArgs", Same),
    ("cluster.apiServer.env", "KubeAPIServerConfig.env", Same),
    ("cluster.apiServer.resources", "KubeAPIServerConfig.resources", Same),
    ("cluster.apiServer.certSANs", "KubeAPIServerConfig.certExtraSANs", Same),
    ("cluster.controlPlane.localAPIServerPort", "KubeAPIServerConfig.apiPort", Same),
    ("cluster.apiServer.admissionControl", "KubeAdmissionControlConfig", Reshaped),
    ("cluster.apiServer.auditPolicy", "KubeAuditPolicyConfig.configuration", Same),
    ("cluster.apiServer.authorizationConfig", "KubeAuthorizerConfig", Reshaped),
    ("machine.controlPlane.controllerManager.disabled", "KubeControllerManagerConfig.enabled", Negated),
    ("cluster.controllerManager.image", "KubeControllerManagerConfig.image", Same),
    ("cluster.controllerManager.extraArgs", "KubeControllerManagerConfig.extraArgs", Same),
    ("cluster.controllerManager.env", "KubeControllerManagerConfig.env", Same),
    ("cluster.controllerManager.resources", "KubeControllerManagerConfig.resources", Same),
    ("machine.controlPlane.scheduler.disabled", "KubeSchedulerConfig.enabled", Negated),
    ("cluster.scheduler.image", "KubeSchedulerConfig.image", Same),
    ("cluster.scheduler.extraArgs", "KubeSchedulerConfig.extraArgs", Same),
    ("cluster.scheduler.env", "KubeSchedulerConfig.env", Same),
    ("cluster.scheduler.resources", "KubeSchedulerConfig.resources", Same),
    ("cluster.scheduler.config", "KubeSchedulerConfig.config", Same),
    ("cluster.proxy.disabled", "KubeProxyConfig.enabled", Negated),
    ("cluster.proxy.image", "KubeProxyConfig.image", Same),
    ("cluster.proxy.mode", "KubeProxyConfig.mode", Same),
    ("cluster.proxy.extraArgs", "KubeProxyConfig.extraArgs", Same),
    ("cluster.coreDNS.disabled", "KubeCoreDNSConfig.enabled", Negated),
    ("cluster.coreDNS.image", "KubeCoreDNSConfig.image", Same),
];

/// What `talosctl gen config` calls the manifest of a CNI other than Flannel.
pub(crate) const CUSTOM_CNI: &str = "custom-cni";
pub(crate) const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
pub(crate) const NOT_BALANCED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Whether this is the taint or the label that keeps workloads off a control plane. A cluster with no workers has
/// neither, and the usual patch that deletes them must not fail there.
pub(crate) fn bars_workloads(kind: &str, keys: &[String]) -> bool {
    kind == "KubeNodeConfig" && (keys == ["taints", CONTROL_PLANE_ROLE] || keys == ["labels", NOT_BALANCED])
}

pub(crate) fn moves() -> impl Iterator<Item = Move> {
    MOVES.iter().map(|&(field, target, how)| Move { field, target, how })
}

/// The moves that end in a kind of document.
pub(crate) fn moves_to(kind: &str) -> impl Iterator<Item = Move> {
    moves().filter(move |it| it.kind() == kind)
}

/// The paths in the 1.12 form of what lies at this path in a document.
pub(crate) fn fields_behind(path: &str) -> impl Iterator<Item = String> {
    moves().filter_map(move |it| Some(format!("{}{}", it.field, rest_of(path, it.target)?)))
}

impl Move {
    pub fn kind(self) -> &'static str {
        self.target.split_once(['.', '/']).map_or(self.target, |(kind, _)| kind)
    }

    fn key(self) -> Option<&'static str> {
        self.target.split_once('.').map(|(_, key)| key)
    }
}
