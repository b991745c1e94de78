//! The programs in the cluster that talk to Hetzner.

pub mod autoscaler;
mod cloud;
mod csi;

use ipnet::{IpNet, Ipv4Net};
use talos_cloud_core::{Addon, BuiltIn, ClusterSpec, Error, Layout, Owner, Result, Secret};

const REPOSITORY: &str = "https://charts.hetzner.cloud";
/// Holds the token and the network.
const SECRET: &str = "hcloud";

pub struct Context<'a> {
    pub spec: &'a ClusterSpec,
    pub owner: &'a Owner,
    pub location: &'a str,
    /// Its name or id.
    pub network: &'a str,
    pub token: &'a Secret,
}

pub fn addons(context: &Context<'_>) -> Vec<Addon> {
    let has_csi = context.spec.addons.wants(BuiltIn::Csi) == Some(true);
    [cloud::addon(context)].into_iter().chain(has_csi.then(|| csi::addon(context))).collect()
}

/// With native routing, the cloud controller gives each node's pods a route in the network.
pub fn layout(spec: &ClusterSpec, network_range: Ipv4Net, mut layout: Layout) -> Result<Layout> {
    if !spec.addons.cilium.native_routing {
        return Ok(layout);
    }
    let network = IpNet::V4(network_range);
    let mut pods = spec.network.pod_subnets.iter().map(|range| range.0).filter(|range| range.addr().is_ipv4());
    if let Some(outside) = pods.find(|range| !network.contains(range)) {
        let error = Error::input(format!("`nativeRouting` needs the pod range {outside} inside the network {network}"));
        let hint = "choose `network.podSubnets` there, outside the node subnet, or widen `hetzner.networkRange`";
        return Err(error.at(spec.place_of(&["addons", "cilium", "nativeRouting"])).with_hint(hint));
    }
    layout.routed_range = Some(network);
    Ok(layout)
}
