//! Checks the address plan as it stands after the patches. Talos accepts all of these mistakes and then never starts.

use ipnet::IpNet;
use talos_cloud_core::spec::{Cidr, overlap};
use talos_cloud_core::{ClusterSpec, Error, KubernetesVersion, Layout, Problems, Result};
use talos_cloud_talos::{Cni, MachineConfig};

/// Unless a patch chooses a mask, Kubernetes gives each node a /24 of the IPv4 pod range.
const NODE_PREFIX_V4: u8 = 24;
/// A wider service range is refused by the API server before Kubernetes 1.33, and by Talos in the 1.14 form.
const LIMITED_SERVICE_BITS: u8 = 20;

pub(crate) fn check(
    spec: &ClusterSpec,
    layout: &Layout,
    kubernetes: &KubernetesVersion,
    config: &MachineConfig,
    problems: &mut Problems,
) {
    let (pods, services) = (config.pod_subnets(), config.service_subnets());
    let old_kubernetes = (kubernetes.release() < (1, 33)).then(|| format!("Kubernetes {kubernetes}"));
    check_shapes(spec, [&pods, &services], old_kubernetes.as_deref(), problems);
    let mut refuse = |key: &str, message: String| problems.add(mistake(spec, key, message));

    let mut taken: Vec<_> = layout.node_subnets.iter().map(|range| ("the node subnet".to_owned(), *range)).collect();
    taken.extend(layout.reserved_subnets.iter().cloned());
    for (key, what, ranges) in
        [("podSubnets", "the pod range", &pods), ("serviceSubnets", "the service range", &services)]
    {
        for range in ranges.iter().take(2) {
            if let Some((other, clash)) = taken.iter().find(|(_, other)| overlap(*other, *range)) {
                refuse(key, format!("{what} {range} overlaps {other} {clash}"));
            }
            taken.push((what.to_owned(), *range));
        }
    }

    if let Some(reason) = layout.no_ipv6_flannel.filter(|_| pods.len() > 1 && config.cni() == Cni::Flannel) {
        let problem = format!("dual-stack pods do not work with Flannel here: {reason}");
        refuse("podSubnets", format!("{problem}. They do with `addons.cilium`"));
    }

    let Some(range) = pods.iter().find(|range| range.addr().is_ipv4()) else { return };
    let mask = config.ipv4_node_mask().unwrap_or(NODE_PREFIX_V4);
    let room = mask.checked_sub(range.prefix_len()).map_or(0, |bits| 2_usize.saturating_pow(bits.into()));
    let nodes: usize =
        spec.pools.iter().map(|pool| pool.autoscale.as_ref().map_or(pool.nodes.len(), |it| it.max)).sum();
    if room < nodes {
        refuse("podSubnets", format!("at a /{mask} each, the pod range {range} has room for {room} of {nodes} nodes"));
    }
}

/// The file's own ranges, where Talos makes no config of the 1.14 form from them. It would not name the key.
pub(crate) fn check_for_recent_form(spec: &ClusterSpec) -> Result<()> {
    let ranges = |listed: &[Cidr]| Vec::from_iter(listed.iter().map(|range| range.0));
    let (pods, services) = (ranges(&spec.network.pod_subnets), ranges(&spec.network.service_subnets));
    let mut problems = Problems::default();
    check_shapes(spec, [&pods, &services], Some("the 1.14 config form"), &mut problems);
    problems.finish()
}

/// Families and sizes. `limiter` is whatever takes no wide service range.
fn check_shapes(spec: &ClusterSpec, [pods, services]: [&[IpNet]; 2], limiter: Option<&str>, problems: &mut Problems) {
    let mut refuse = |key: &str, message: String| problems.add(mistake(spec, key, message));
    let (first, second) = if spec.has_ipv6_nodes { ("IPv6", "IPv4") } else { ("IPv4", "IPv6") };
    for (key, ranges) in [("podSubnets", pods), ("serviceSubnets", services)] {
        let families: Vec<_> = ranges.iter().map(|range| range.addr().is_ipv6() == spec.has_ipv6_nodes).collect();
        if !matches!(families[..], [true] | [true, false]) {
            refuse(key, format!("`{key}` takes an {first} range, as nodes have, then for dual stack an {second} one"));
        }
    }
    let is_dual = |ranges: &[IpNet]| ranges.len() > 1;
    if is_dual(pods) != is_dual(services) {
        let lacking = if is_dual(pods) { "serviceSubnets" } else { "podSubnets" };
        refuse(lacking, format!("dual stack needs an {second} range in `{lacking}` too"));
    }
    for range in services {
        let bits = range.max_prefix_len() - range.prefix_len();
        if let Some(limiter) = limiter.filter(|_| bits > LIMITED_SERVICE_BITS) {
            let widest = range.max_prefix_len() - LIMITED_SERVICE_BITS;
            refuse("serviceSubnets", format!("{limiter} takes no service range wider than /{widest}"));
        } else if bits < 4 {
            refuse("serviceSubnets", format!("the service range {range} has no tenth address, which DNS needs"));
        }
    }
}

fn mistake(spec: &ClusterSpec, key: &str, message: String) -> Error {
    Error::input(message).at(spec.place_of(&["network", key]))
}
