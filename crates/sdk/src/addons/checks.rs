//! The add-ons that a provider, a patched config or a running cluster cannot take.

use talos_cloud_core::spec::Role;
use talos_cloud_core::{BuiltIn, ClusterSpec, Error, Layout, Problems};
use talos_cloud_talos::{Cni, MachineConfig};

use crate::nodes::Census;

pub(crate) fn check_layout(spec: &ClusterSpec, layout: &Layout, problems: &mut Problems) {
    let addons = &spec.addons;
    if addons.cilium.native_routing && layout.routed_range.is_none() {
        let error = Error::input(format!("`nativeRouting` is not available on {}", spec.provider));
        problems.add(error.at(spec.place_of(&["addons", "cilium", "nativeRouting"])));
    }
    if addons.wants(BuiltIn::CloudController) == Some(false) {
        let autoscales = spec.pools.iter().any(|pool| pool.autoscale.is_some());
        for (is_used, what) in
            [(autoscales, "a pool with `autoscale`"), (addons.cilium.native_routing, "`nativeRouting`")]
        {
            if is_used {
                let error = Error::input(format!("{what} needs `cloudController`"));
                problems.add(error.at(spec.place_of(&["addons", "cloudController"])));
            }
        }
    }
}

/// `first` is the first config that was checked.
pub(crate) fn check_config(spec: &ClusterSpec, config: &MachineConfig, first: &MachineConfig, problems: &mut Problems) {
    let is_native = spec.addons.cilium.native_routing;
    let has_ipv6 = config.pod_subnets().iter().any(|range| range.addr().is_ipv6());
    let has_other_cni = config.role() == Role::ControlPlane && config.cni() != Cni::None;
    for (is_wrong, problem) in [
        (has_other_cni, "a patch has Talos install another CNI beside Cilium"),
        (config.kube_prism_port().is_none(), "a patch switches KubePrism off, through which Cilium reaches the API"),
        (
            config.kube_prism_port().zip(first.kube_prism_port()).is_some_and(|(own, other)| own != other),
            "a patch gives some nodes another KubePrism port, and all of Cilium's agents use one",
        ),
        (
            is_native && has_ipv6,
            "the cloud routes only IPv4, so dual-stack pods need Cilium's tunnel: take `nativeRouting` out",
        ),
        (
            is_native && !config.pod_subnets().into_iter().eq(spec.network.pod_subnets.iter().map(|range| range.0)),
            "the cloud controller routes `network.podSubnets`, so set the pod range there and not in a patch",
        ),
        (
            is_native && config.kube_span_mtu().is_some(),
            "KubeSpan drops pods' packets to other nodes unless they are in Cilium's tunnel: take `nativeRouting` out",
        ),
        (
            spec.addons.cilium.wire_guard && has_ipv6 && config.kube_span_mtu().is_some(),
            "WireGuard inside KubeSpan leaves less than the 1280 bytes that IPv6 needs: take `wireGuard` out",
        ),
    ] {
        if is_wrong && spec.addons.has_cilium() {
            problems.add(Error::input(problem).at(spec.place_of(&["addons", "cilium"])));
        }
    }
}

/// One file may serve several providers, so what this one lacks is no mistake.
pub(crate) fn advice(spec: &ClusterSpec, layout: &Layout) -> Vec<String> {
    let is_asked_for = |addon: &BuiltIn| spec.addons.wants(*addon) == Some(true);
    let of_cloud = [BuiltIn::CloudController, BuiltIn::Csi].into_iter().filter(|_| !layout.external_cloud_provider);
    let unused = of_cloud.filter(is_asked_for).map(|addon| (addon, format!("{} has none", spec.provider)));
    let is_idle = is_asked_for(&BuiltIn::Autoscaler) && spec.pools.iter().all(|pool| pool.autoscale.is_none());
    let unused = unused.chain(is_idle.then(|| (BuiltIn::Autoscaler, "no pool has `autoscale`".to_owned())));
    unused.map(|(addon, why)| format!("`addons.{}` is not used: {why}", addon.key())).collect()
}

/// The CNI and the cloud controller are chosen with the cluster. Nodes and pods that run would not follow a change.
pub(crate) fn refusals(spec: &ClusterSpec, census: &Census) -> Vec<Error> {
    let control_planes = census.nodes.values().filter(|seen| seen.role == Role::ControlPlane);
    let configs: Vec<_> = control_planes.filter_map(|seen| seen.comparison.as_ref()).collect();
    let hand_over = |key| format!("undo the edit; to leave it to Argo CD, write `addons.{key}: {{handOver: true}}`");
    let only_new = || "undo the edit; only a new cluster can have it".to_owned();
    let refusals = [
        (
            configs.iter().any(|it| it.live.cni() != Cni::None) && spec.addons.has_cilium(),
            ("cilium", "the cluster has another CNI, and its pods would lose their network to Cilium", only_new()),
        ),
        (
            configs.iter().any(|it| it.live.cni() != Cni::Flannel && it.wanted.cni() == Cni::Flannel),
            ("cilium", "Talos would install Flannel beside the CNI that the cluster has", hand_over("cilium")),
        ),
        (
            configs.iter().any(|it| it.live.has_cloud_provider() && !it.wanted.has_cloud_provider()),
            (
                "cloudController",
                "the cluster was made with a cloud controller, which would no longer initialise new nodes",
                hand_over("cloudController"),
            ),
        ),
        (
            configs.iter().any(|it| !it.live.has_cloud_provider() && it.wanted.has_cloud_provider()),
            ("cloudController", "a cloud controller cannot initialise nodes that have joined without one", only_new()),
        ),
    ];
    let refuse = |(key, harm, hint)| Error::refused(harm).at(spec.place_of(&["addons", key])).with_hint(hint);
    refusals.into_iter().filter_map(|(applies, refusal)| applies.then(|| refuse(refusal))).collect()
}
