//! What it takes to change a field on a node that runs. A field of the 1.12 form stands for both forms.

use super::diff::OWN_PARTITIONS;
use super::{FieldChange, MachineConfig};
use crate::compatibility::Release;
use crate::value::Value;

const TALOS_PORT: u16 = 50000;

/// The parts of `machine` that Talos's controllers follow. The others are read once, at boot.
const FOLLOWED: [&str; 23] = [
    "machine.acceptedCAs",
    "machine.certSANs",
    "machine.controlPlane",
    "machine.features.hostDNS",
    "machine.features.imageCache",
    "machine.features.kubePrism",
    "machine.features.kubernetesTalosAPIAccess",
    "machine.features.nodeAddressSortAlgorithm",
    "machine.install",
    "machine.kernel",
    "machine.kubelet",
    "machine.logging",
    "machine.network",
    "machine.nodeAnnotations",
    "machine.nodeLabels",
    "machine.nodeTaints",
    "machine.pods",
    "machine.registries",
    "machine.seccompProfiles",
    "machine.sysctls",
    "machine.sysfs",
    "machine.time",
    "UdevRulesConfig",
];
/// Talos takes these without a reboot, but the programs that use them read them only as they start.
const READ_AT_START: [&str; 4] =
    ["cluster.etcd", "EnvironmentConfig", "SecurityProfileConfig", "VolumeConfig/EPHEMERAL.mount"];
/// The same before Talos 1.14, which restarts containerd by itself.
const REGISTRY_LOGINS: [&str; 2] = ["machine.registries.config", "RegistryAuthConfig"];
/// Talos loads a new one at once, but never loads one again with other parameters.
const KERNEL_MODULES: [&str; 2] = ["machine.kernel.modules", "KernelModuleConfig"];
/// What the bootstrap manifests are made from.
const MANIFEST_INPUTS: [&str; 15] = [
    "cluster.coreDNS",
    "cluster.externalCloudProvider",
    "cluster.extraManifests",
    "cluster.inlineManifests",
    "cluster.network",
    "cluster.proxy",
    "machine.features.kubePrism",
    "machine.features.kubernetesTalosAPIAccess",
    // From Talos 1.14 it decides Flannel's MTU.
    "machine.network.kubespan",
    "KubeCoreDNSConfig",
    "KubeExternalManifestConfig",
    "KubeFlannelCNIConfig",
    "KubeInlineManifestConfig",
    "KubePrismConfig",
    "KubeProxyConfig",
];
const FIXED_ON_DISK: [(&str, &[&str]); 2] = [
    ("Talos is installed already", &["machine.install.disk", "machine.install.diskSelector"]),
    (
        "a volume is encrypted only as it is made",
        &["machine.systemDiskEncryption", "VolumeConfig/STATE.encryption", "VolumeConfig/EPHEMERAL.encryption"],
    ),
];
const FIXED_FOR_GOOD: [(&str, &[&str]); 6] = [
    ("a node keeps its role and its name", &["machine.type", "machine.network.hostname", "HostnameConfig.hostname"]),
    (
        "other keys would lock out you and the other nodes",
        &[
            "machine.ca",
            "machine.token",
            "cluster.id",
            "cluster.secret",
            "cluster.token",
            "cluster.ca",
            "cluster.aggregatorCA",
            "cluster.etcd.ca",
        ],
    ),
    (
        "the stored Secrets could no longer be decrypted",
        &["cluster.aescbcEncryptionSecret", "cluster.secretboxEncryptionSecret"],
    ),
    ("every service account's token would stop working", &["cluster.controlPlane.endpoint", "cluster.serviceAccount"]),
    (
        "running pods and Services have their addresses from it",
        &["cluster.network.podSubnets", "cluster.network.serviceSubnets"],
    ),
    ("running pods and their certificates hold it", &["cluster.network.dnsDomain"]),
];

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Talos renews its own certificate with other names, and nothing restarts.
    Names,
    InPlace,
    Reboot,
    /// Only a new machine can have it, for this reason.
    NewMachine(&'static str),
    /// It would do this harm.
    Forbidden(&'static str),
}

impl FieldChange {
    pub fn alters_manifests(&self) -> bool {
        self.is_within(&MANIFEST_INPUTS)
    }

    /// Whether it concerns how Talos is installed.
    pub fn is_of_install(&self) -> bool {
        self.is_within(&["machine.install", "UnattendedInstallConfig"])
    }

    /// Whether it changes the disk that Talos is installed to, or the installer.
    pub fn redirects_install(&self) -> bool {
        self.is_within(&["machine.install.disk", "machine.install.diskSelector", "machine.install.image"])
    }
}

impl MachineConfig {
    /// What a change that leads to this config means for a running node.
    pub fn effect_of(&self, change: &FieldChange) -> Effect {
        let reason = |table: &[(&'static str, &[&str])]| {
            table.iter().find(|(_, places)| change.is_within(places)).map(|(reason, _)| *reason)
        };
        if let Some(harm) = reason(&FIXED_FOR_GOOD) {
            Effect::Forbidden(harm)
        } else if change.is_within(&["NetworkDefaultActionConfig", "NetworkRuleConfig"]) && self.blocks_talos_api() {
            Effect::Forbidden("no NetworkRuleConfig would admit anyone to the Talos API on TCP port 50000")
        } else if let Some(reason) = reason(&FIXED_ON_DISK) {
            Effect::NewMachine(reason)
        } else if OWN_PARTITIONS.contains(&change.path.as_str()) {
            Effect::NewMachine("a system volume stays the folder or the partition that it was made as")
        } else if change.is_within(&["machine.certSANs"]) {
            Effect::Names
        } else if change.is_within(&["machine"]) && !change.is_within(&FOLLOWED)
            || change.is_within(&READ_AT_START)
            || change.is_within(&KERNEL_MODULES) && change.path.contains(".parameters")
            || change.is_within(&REGISTRY_LOGINS) && self.table.release < Release::V1_14
        {
            Effect::Reboot
        } else {
            Effect::InPlace
        }
    }

    fn blocks_talos_api(&self) -> bool {
        let has_the_port = |ports: &Value| match ports.text().split_once('-') {
            Some((low, high)) => {
                low.trim().parse().is_ok_and(|low: u16| low <= TALOS_PORT)
                    && high.trim().parse().is_ok_and(|high: u16| high >= TALOS_PORT)
            }
            None => ports.int() == TALOS_PORT.into() || ports.text().parse() == Ok(TALOS_PORT),
        };
        let admits = |rule: Value| {
            rule.at("portSelector.protocol").text() == "tcp"
                && rule.at("portSelector.ports").items().iter().any(has_the_port)
                && rule.get("ingress").is_set()
        };
        let written = |kind: &'static str| {
            self.documents
                .values()
                .filter(move |document| document.kind.name == kind)
                .map(|document| document.written())
        };
        written("NetworkDefaultActionConfig").any(|default| default.get("ingress").text() == "block")
            && !written("NetworkRuleConfig").any(admits)
    }
}
