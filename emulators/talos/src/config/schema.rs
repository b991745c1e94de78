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

pub(super) fn check(document: &Value, release: &Release) -> Result<()> {
    ensure!(document.is_object(), "expected a YAML mapping");
    if let Some(kind) = document.get("kind").map(super::scalar) {
        let version = super::scalar(&document["apiVersion"]);
        let known = KINDS.iter().filter(|(minor, _)| release.since(*minor)).flat_map(|(_, kinds)| kinds.split(' '));
        let registered = known.into_iter().any(|known| known == kind.strip_suffix("Config").unwrap_or(&kind));
        ensure!(registered && version == "v1alpha1", "{kind:?} {version:?}: not registered");
        return Ok(());
    }
    for (section, known) in KEYS {
        let mut keys = document.pointer(section).and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
        if let Some(key) = keys.find(|key| !known.split(' ').any(|known| known == *key)) {
            bail!("unknown keys found during decoding: {}.{key}", section.replace('/', "."));
        }
    }
    Ok(())
}
