//! Cilium in place of Flannel and kube-proxy.

use serde_json::{Value, json};
use talos_cloud_core::spec::{AddonSource, ChartVersion, Role};
use talos_cloud_core::{Addon, BuiltIn, Chart, ClusterSpec, Error, Layout, Result};
use talos_cloud_talos::MachineConfig;

const DEFAULT_VERSION: ChartVersion = ChartVersion::new(1, 20, 0);
const ETHERNET_MTU: u16 = 1500;
/// The chart's own lists, less SYS_MODULE, which Talos gives to no pod.
const AGENT_CAPABILITIES: [&str; 12] = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "IPC_LOCK",
    "KILL",
    "NET_ADMIN",
    "NET_RAW",
    "SETGID",
    "SETUID",
    "SYSLOG",
    "SYS_ADMIN",
    "SYS_RESOURCE",
];
const CLEANER_CAPABILITIES: [&str; 3] = ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"];

pub(super) fn patch() -> Value {
    json!({"cluster": {"network": {"cni": {"name": "none"}}, "proxy": {"disabled": true}}})
}

/// `config` is a control plane's, after the user's patches.
pub(super) fn addon(spec: &ClusterSpec, layout: &Layout, config: &MachineConfig, version: ChartVersion) -> Addon {
    let has_family = |ipv6| config.pod_subnets().iter().any(|range| range.addr().is_ipv6() == ipv6);
    let (has_ipv4, has_ipv6, options) = (has_family(false), has_family(true), spec.addons.cilium);
    let values = json!({
        // Its own pool, 10.0.0.0/8, would cover the nodes.
        "ipam": {"mode": "kubernetes"},
        "ipv4": {"enabled": has_ipv4},
        "ipv6": {"enabled": has_ipv6},
        "k8s": {"requireIPv4PodCIDR": has_ipv4, "requireIPv6PodCIDR": has_ipv6},
        "kubeProxyReplacement": true,
        // Clouds' load balancers ask kube-proxy's port whether a node is well.
        "kubeProxyReplacementHealthzBindAddr": "0.0.0.0:10256",
        // Until Cilium runs, no Service leads to the API.
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": config.kube_prism_port(),
        "cgroup": {"autoMount": {"enabled": false}, "hostRoot": "/sys/fs/cgroup"},
        "securityContext": {"capabilities": {"ciliumAgent": AGENT_CAPABILITIES, "cleanCiliumState": CLEANER_CAPABILITIES}},
        // Talos's DNS cache and KubeSpan see only the packets that pass through the host's own stack.
        "bpf": {"masquerade": false, "hostLegacyRouting": true},
        // Helm would make its CA and keep the key in the release.
        "hubble": {"enabled": false},
        // Otherwise new values reach no running pod.
        "rollOutCiliumPods": true,
        "envoy": {"rollOutPods": true},
        "operator": {
            "rollOutPods": true,
            // No two fit on one node, and other regions may not exist yet.
            "replicas": spec.nodes_in_scope().filter(|(pool, _)| pool.role == Role::ControlPlane).count().clamp(1, 2),
            "tolerations": spec.control_plane_tolerations(),
        },
    });
    let mut addon =
        Addon::published(BuiltIn::Cilium, "https://helm.cilium.io", "cilium", &String::from(version), values);
    let monitored = json!({"enabled": true, "serviceMonitor": {"enabled": true}});
    let extras = [
        mtu(spec, layout, config).map(|mtu| json!({"MTU": mtu})),
        spec.has_ipv6_nodes.then(|| json!({"underlayProtocol": "ipv6"})),
        layout.routed_range.map(|range| json!({"routingMode": "native", "ipv4NativeRoutingCIDR": range})),
        options.wire_guard.then(|| json!({"encryption": {"enabled": true, "type": "wireguard"}})),
        options.service_monitors.then(|| json!({"prometheus": monitored, "operator": {"prometheus": monitored}})),
        // The chart is rendered once without a cluster.
        options.service_monitors.then(|| json!({"prometheus": {"serviceMonitor": {"trustCRDsExist": true}}})),
    ];
    extras.into_iter().flatten().for_each(|values| addon.merge_values(values));
    addon
}

/// Of the path between nodes, from which Cilium takes off what its own tunnel needs. Left alone it goes by the
/// narrowest link, which may be Tailscale's, and does not know that KubeSpan wraps its packets once more.
fn mtu(spec: &ClusterSpec, layout: &Layout, config: &MachineConfig) -> Option<u16> {
    let has_tailscale = spec.extensions.iter().any(|name| name == "siderolabs/tailscale");
    config.kube_span_mtu().or(layout.link_mtu).or(has_tailscale.then_some(ETHERNET_MTU))
}

/// The file's version, or else the one that is pinned, or else today's default. `None` without Cilium.
pub(crate) fn chart_version(spec: &ClusterSpec, pinned: Option<ChartVersion>) -> Option<ChartVersion> {
    spec.addons.has_cilium().then(|| written_version(spec).or(pinned).unwrap_or(DEFAULT_VERSION))
}

fn written_version(spec: &ClusterSpec) -> Option<ChartVersion> {
    match &spec.addons.entry(BuiltIn::Cilium)?.source {
        AddonSource::BuiltIn { version, .. } => version.clone()?.try_into().ok(),
        _ => None,
    }
}

/// Cilium moves between neighbouring minor versions only. `running` is the image tag of its agents.
pub(crate) fn check_upgrade(addon: &Addon, running: &str) -> Result<()> {
    let Chart::Published { version, .. } = &addon.chart else { return Ok(()) };
    let minor = |text: &str| text.trim_start_matches('v').strip_prefix("1.")?.split('.').next()?.parse::<u64>().ok();
    match minor(running).zip(minor(version)) {
        Some((from, to)) if from.abs_diff(to) > 1 => {
            let next = if to > from { from + 1 } else { from - 1 };
            let error = Error::refused(format!("Cilium cannot go from {running} to {version} in one step"));
            Err(error.with_hint(format!("set `addons.cilium.version` to a release of 1.{next} first")))
        }
        _ => Ok(()),
    }
}
