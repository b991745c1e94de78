//! The checks of the documents that Talos 1.14 has for Kubernetes and for installing.

use ipnet::IpNet;
use serde_json::Value;

use super::Config;
use super::validate::Problems;
use crate::kubernetes::Object;

const CONTROL_PLANE_ONLY: &str = "KubeAPIServerConfig KubeAdmissionControlConfig KubeAggregatorCAConfig \
    KubeAuditPolicyConfig KubeAuthenticationConfig KubeAuthorizerConfig KubeControllerManagerConfig KubeCoreDNSConfig \
    KubeEtcdEncryptionConfig KubeFlannelCNIConfig KubeProxyConfig KubeSchedulerConfig KubeServiceAccountConfig \
    KubeTalosAPIAccessConfig";
const REQUIRED: &[(&str, &str, &str)] = &[
    ("KubeletConfig", "/image", "kubelet image cannot be empty"),
    ("KubeAPIServerConfig", "/image", "kube-apiserver image cannot be empty"),
    ("KubeControllerManagerConfig", "/image", "kube-controller-manager image cannot be empty"),
    ("KubeSchedulerConfig", "/image", "scheduler image cannot be empty"),
    ("KubeProxyConfig", "/image", "proxy image cannot be empty"),
    ("KubeFlannelCNIConfig", "/backendType", "flannel backend type must be specified"),
    ("KubeServiceAccountConfig", "/issuer/privateKey", "service issuer private key is required"),
    ("KubeServiceAccountConfig", "/issuer/issuerURL", "service issuer URL is required"),
    ("UnattendedInstallConfig", "/provisioning/diskSelector/match", "provisioning.volumeSelector.match is required"),
];
const DENIED_ARGUMENTS: &str =
    "anonymous-auth oidc- authentication-config authorization-config authorization-mode authorization-webhook-";

impl Config {
    pub(super) fn check_kubernetes_documents(&self, problems: &mut Problems) {
        let misplaced: Vec<_> = CONTROL_PLANE_ONLY.split(' ').filter(|kind| self.document(kind).is_some()).collect();
        problems.add_if(
            !self.is_control_plane() && !misplaced.is_empty(),
            format!(
                "the following document kinds are only allowed on control plane machines: [{}]",
                misplaced.join(" ")
            ),
        );
        for (kind, pointer, problem) in REQUIRED {
            let is_missing = |document: &Value| document["enabled"] != false && document.text(pointer).is_empty();
            problems.add_if(self.document(kind).is_some_and(is_missing), format!("{kind}: {problem}"));
        }
        let encrypts = self.document("KubeEtcdEncryptionConfig").is_some()
            || ["secretbox", "aescbc"]
                .iter()
                .any(|it| !self.legacy.text(&format!("/cluster/{it}EncryptionSecret")).is_empty());
        problems.add_if(
            self.is_control_plane() && self.document("KubeAPIServerCAConfig").is_some() && !encrypts,
            "etcd encryption config is required for control plane machines running kube-apiserver",
        );
        let arguments = self.documents("KubeAPIServerConfig").filter_map(|server| server["extraArgs"].as_object());
        for name in arguments.flat_map(|arguments| arguments.keys()) {
            problems.add_if(
                DENIED_ARGUMENTS.split(' ').any(|prefix| name.starts_with(prefix)),
                format!("kube-apiserver extra argument {name:?} is not allowed"),
            );
        }
        if self.document("KubeNetworkConfig").is_some() {
            self.check_subnets(problems);
        }
    }

    fn check_subnets(&self, problems: &mut Problems) {
        let network = self.network();
        problems.add_if(
            network.pod_subnets.len() != network.service_subnets.len(),
            "the number of pod subnets must match the number of service subnets",
        );
        for range in &network.pod_subnets {
            let mask = self.node_mask(range);
            problems.add_if(
                mask.checked_sub(range.prefix_len().into()).is_none_or(|bits| bits > 16),
                format!("pod subnets: invalid subnet: {range} does not suit the per-node pod CIDR mask size /{mask}"),
            );
        }
        for range in &network.service_subnets {
            problems.add_if(
                range.max_prefix_len() - range.prefix_len() > 20,
                format!("service subnets: invalid subnet: {range} is too large"),
            );
        }
    }

    /// The prefix length of each node's share of a pod range, unless an argument says otherwise.
    pub fn node_mask(&self, pods: &IpNet) -> u64 {
        let (key, default) =
            if pods.addr().is_ipv4() { ("nodeCIDRMaskSizeIPv4", 24) } else { ("nodeCIDRMaskSizeIPv6", 64) };
        self.document("KubeNetworkConfig").and_then(|network| network[key].as_u64()).unwrap_or(default)
    }
}
