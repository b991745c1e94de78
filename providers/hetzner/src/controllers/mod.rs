//! The programs in the cluster that talk to Hetzner.

pub mod autoscaler;

use ipnet::Ipv4Net;
use talos_cloud_core::{Addon, ClusterSpec, Layout, Owner, Result, Secret};

pub struct Context<'a> {
    pub spec: &'a ClusterSpec,
    pub owner: &'a Owner,
    pub location: &'a str,
    /// Its name or id.
    pub network: &'a str,
    pub network_range: Ipv4Net,
    pub token: &'a Secret,
}

pub fn addons(context: &Context<'_>) -> Vec<Addon> {
    vec![crate::controller::addon(context.spec, context.location, context.network, context.token)]
}

pub fn layout(_: &ClusterSpec, _network_range: Ipv4Net, _node_subnet: Ipv4Net, layout: Layout) -> Result<Layout> {
    Ok(layout)
}
