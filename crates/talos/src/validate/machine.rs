//! The `machine` section of the v1alpha1 document.

use super::formats::{LOG_URL, PREFIX, SUBNET_FILTER};
use super::{Field, interfaces, kubernetes, volumes};
use crate::compatibility::Release;

pub(super) fn check(machine: Field) {
    if !machine.required().exists() {
        return;
    }
    let kind = machine.get("type");
    if kind.text() != "join" {
        kind.one_of(&["controlplane", "worker", "init"]);
    }
    authority(&machine);
    interfaces::check(&machine.get("network.interfaces"));
    kubespan(&machine.get("network.kubespan"));
    disks(&machine);
    features(&machine.get("features"));

    let kubelet = machine.get("kubelet");
    kubernetes::image(&kubelet.get("image"));
    kubernetes::kubelet_settings(&kubelet.get("extraConfig"));
    kubelet.get("nodeIP.validSubnets").each_is(SUBNET_FILTER);
    kubernetes::node_metadata(["nodeLabels", "nodeAnnotations", "nodeTaints"].map(|key| machine.get(key)));

    for destination in machine.get("logging.destinations").items() {
        destination.get("endpoint").required().is(LOG_URL);
        destination.get("format").required().one_of(&["json_lines"]);
    }
    machine.get("install.extensions").unique_by("image");
    for (_, registry) in ["registries.mirrors", "registries.config"].iter().flat_map(|key| machine.get(key).entries()) {
        registry.refuse_if(!registry.exists(), "is empty");
    }
}

/// Only a node that installs Talos to its own disk makes these checks.
pub(super) fn install(install: &Field) {
    if !install.exists() && install.since(Release::V1_14) {
        return;
    }
    let selector = install.get("diskSelector");
    install.refuse_if(!install.get("disk").is_set() && !selector.exists(), "needs a `disk` or a `diskSelector`");
    selector.get("name").unset_if(true, "here, as Talos does not support it");
    selector.get("type").one_of(&["ssd", "hdd", "nvme", "sd"]);
    let advice = "while `grubUseUKICmdline` is true: list them under `talos.kernelArgs`";
    install.get("extraKernelArgs").unset_if(install.get("grubUseUKICmdline").is_set(), advice);
}

fn authority(machine: &Field) {
    let (ca, accepts_others) = (machine.get("ca"), machine.get("acceptedCAs").is_set());
    if machine.on_worker() {
        ca.get("key").unset_if(true, "on a worker");
        ca.get("crt").refuse_if(!ca.get("crt").is_set() && !accepts_others, "or `machine.acceptedCAs` is required");
    } else {
        ca.get("key").required();
    }
}

fn kubespan(kubespan: &Field) {
    kubespan.get("filters.excludeAdvertisedNetworks").absent_if(!kubespan.since_patches(4, 0), "before Talos 1.12.4");
    if kubespan.get("enabled").is_set() {
        if kubespan.get("mtu").is_set() {
            kubespan.get("mtu").at_least(1280);
        }
        kubespan.get("filters.endpoints").each_is(SUBNET_FILTER);
        kubespan.get("filters.excludeAdvertisedNetworks").each_is(PREFIX);
    }
}

fn disks(machine: &Field) {
    for disk in machine.get("disks").filled_items() {
        for partition in disk.get("partitions").filled_items().iter().rev().skip(1) {
            partition.refuse_if(!partition.get("size").is_set(), "needs a `size`: only the last one may fill the disk");
        }
    }
    for (_, encryption) in machine.get("systemDiskEncryption").entries() {
        volumes::encryption_keys(&encryption.get("keys"));
    }
}

fn features(features: &Field) {
    let access = features.get("kubernetesTalosAPIAccess");
    if access.get("enabled").unset_if(access.on_worker(), "on a worker").is_set() {
        kubernetes::talos_roles(&access.get("allowedRoles"));
    }
    let sorting = features.get("nodeAddressSortAlgorithm");
    sorting.refuse_if(!matches!(sorting.text(), "" | "v1" | "v2" | "V1" | "V2"), "must be v1 or v2");
    let dns = features.get("hostDNS");
    if features.since(Release::V1_13) && dns.get("forwardKubeDNSToHost").is_set() {
        dns.get("enabled").refuse_if(!dns.get("enabled").is_set(), "must be true while `forwardKubeDNSToHost` is");
    }
}
