//! Which documents a release knows, and which keys the main sections have. Talos refuses all others.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::release::Release;

/// Kinds of document, less their `Config` suffix, by the minor version that has them first.
const KINDS: &[(u32, &str)] = &[
    (
        12,
        "Bond Bridge DHCPv4 DHCPv6 DummyLink Ethernet EventSink ExistingVolume ExtensionService HCloudVIP Hostname \
         KmsgLog KubeSpanEndpoints Layer2VIP LinkAlias Link NetworkDefaultAction NetworkRule OOM PCIDriverRebind \
         RawVolume RegistryAuth RegistryMirror RegistryTLS Resolver SideroLink StaticHost SwapVolume TimeSync \
         TrustedRoots UserVolume VLAN Volume WatchdogTimer Wireguard Zswap",
    ),
    (13, "BlackholeRoute Environment ExternalVolume ImageVerification KubeSpan RoutingRule TCPProbe VRF"),
    (
        14,
        "BGPInstance CRIBaseRuntimeSpec CRICustomization Container DiscoveryIdentity DiscoveryService EtcFile \
         FilesystemScrub FilesystemTrim HTTPProbe ImageCache KernelModule KubeAPIServerCA KubeAPIServer \
         KubeAdmissionControl KubeAggregatorCA KubeAuditPolicy KubeAuthentication KubeAuthorizer KubeCluster \
         KubeControllerManager KubeCoreDNS KubeCredentialProvider KubeEtcdEncryption KubeExternalManifest \
         KubeFlannelCNI KubeInlineManifest KubeNetwork KubeNode KubePrism KubeProxy KubeScheduler KubeServiceAccount \
         KubeStaticPod KubeTalosAPIAccess Kubelet LVMLogicalVolume LVMVolumeGroup RAIDArray SecurityProfile Sysctl \
         Sysfs UdevRules UnattendedInstall Veth",
    ),
];

const KEYS: &[(&str, &str)] = &[
    ("", "version debug persist machine cluster"),
    (
        "/machine",
        "type token ca acceptedCAs certSANs controlPlane kubelet pods network disks install files env time sysctls \
         sysfs registries systemDiskEncryption features udev logging kernel seccompProfiles baseRuntimeSpecOverrides \
         nodeLabels nodeAnnotations nodeTaints",
    ),
    (
        "/machine/kubelet",
        "image clusterDNS extraArgs extraMounts extraConfig credentialProviderConfig \
         defaultRuntimeSeccompProfileEnabled registerWithFQDN nodeIP skipNodeRegistration disableManifestsDirectory",
    ),
    ("/machine/kubelet/nodeIP", "validSubnets"),
    ("/machine/network", "hostname interfaces nameservers searchDomains extraHostEntries kubespan disableSearchDomain"),
    (
        "/machine/install",
        "disk diskSelector extraKernelArgs image extensions bootloader wipe legacyBIOSSupport grubUseUKICmdline",
    ),
    ("/machine/time", "disabled servers bootTimeout"),
    (
        "/cluster",
        "id secret controlPlane clusterName network token aescbcEncryptionSecret secretboxEncryptionSecret ca \
         acceptedCAs aggregatorCA serviceAccount apiServer controllerManager proxy scheduler discovery etcd coreDNS \
         externalCloudProvider extraManifests extraManifestHeaders inlineManifests adminKubeconfig \
         allowSchedulingOnMasters allowSchedulingOnControlPlanes",
    ),
    ("/cluster/controlPlane", "endpoint localAPIServerPort"),
    ("/cluster/network", "cni dnsDomain podSubnets serviceSubnets"),
    ("/cluster/network/cni", "name urls flannel"),
    (
        "/cluster/apiServer",
        "image extraArgs extraVolumes env certSANs disablePodSecurityPolicy admissionControl auditPolicy resources \
         authorizationConfig",
    ),
    ("/cluster/controllerManager", "image extraArgs extraVolumes env resources"),
    ("/cluster/scheduler", "image extraArgs extraVolumes env resources config"),
    ("/cluster/proxy", "disabled image mode extraArgs"),
    ("/cluster/coreDNS", "disabled image"),
    ("/cluster/etcd", "image ca extraArgs subnet advertisedSubnets listenSubnets"),
    ("/cluster/externalCloudProvider", "enabled manifests"),
];

/// The keys of the documents that stand for v1alpha1 sections, beside `apiVersion` and `kind`.
const DOCUMENT_KEYS: &[(&str, &str)] = &[
    ("DiscoveryIdentityConfig", "clusterID clusterSecret"),
    ("DiscoveryServiceConfig", "name endpoint"),
    ("KubeAPIServerCAConfig", "issuingCA acceptedCAs"),
    ("KubeAPIServerConfig", "image extraArgs env resources apiPort certExtraSANs startupProbes"),
    ("KubeAdmissionControlConfig", "name configuration"),
    ("KubeAggregatorCAConfig", "issuingCA acceptedCAs"),
    ("KubeAuthorizerConfig", "name type webhook"),
    ("KubeClusterConfig", "clusterName endpoint"),
    ("KubeControllerManagerConfig", "enabled image extraArgs env resources"),
    ("KubeCoreDNSConfig", "enabled image"),
    ("KubeEtcdEncryptionConfig", "config"),
    (
        "KubeFlannelCNIConfig",
        "backendType backendPort backendMTU backendExtraConfig resources extraArgs kubeNetworkPoliciesEnabled",
    ),
    ("KubeInlineManifestConfig", "name manifest"),
    ("KubeNetworkConfig", "dnsDomain podSubnets serviceSubnets nodeCIDRMaskSizeIPv4 nodeCIDRMaskSizeIPv6"),
    ("KubeNodeConfig", "skipNodeRegistration registerWithFQDN nodeIP labels annotations taints"),
    ("KubePrismConfig", "port tlsServerName"),
    ("KubeProxyConfig", "enabled image mode config extraArgs resources"),
    ("KubeSchedulerConfig", "enabled image config extraArgs env resources"),
    ("KubeServiceAccountConfig", "issuer accepted"),
    ("KubeTalosAPIAccessConfig", "allowedRoles allowedKubernetesNamespaces"),
    ("KubeletConfig", "image config extraArgs clusterDNS defaultRuntimeSeccompProfileEnabled"),
    ("UnattendedInstallConfig", "reboot installer provisioning"),
];

pub(super) fn check(document: &Value, release: &Release) -> Result<()> {
    ensure!(document.is_object(), "expected a YAML mapping");
    if let Some(kind) = document.get("kind").map(super::scalar) {
        let version = super::scalar(&document["apiVersion"]);
        let known = KINDS.iter().filter(|(minor, _)| release.since(*minor)).flat_map(|(_, kinds)| kinds.split(' '));
        let registered = known.into_iter().any(|known| known == kind.strip_suffix("Config").unwrap_or(&kind));
        ensure!(registered && version == "v1alpha1", "{kind:?} {version:?}: not registered");
        let is_early = kind == "ResolverConfig" && !release.since(14);
        let own = DOCUMENT_KEYS.iter().find(|(listed, _)| *listed == kind).map(|(_, keys)| *keys);
        let own = own.or(is_early.then_some("nameservers searchDomains"));
        return own.map_or(Ok(()), |own| check_keys(document, "", &format!("apiVersion kind {own}")));
    }
    KEYS.iter().try_for_each(|(section, known)| check_keys(document, section, known))
}

fn check_keys(document: &Value, section: &str, known: &str) -> Result<()> {
    let mut keys = document.pointer(section).and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
    if let Some(key) = keys.find(|key| !known.split(' ').any(|known| known == *key)) {
        bail!("unknown keys found during decoding: {}.{key}", section.replace('/', "."));
    }
    Ok(())
}
