use ipnet::Ipv4Net;
use talos_cloud_core::spec::Pool;
use talos_cloud_core::{Addon, Architecture, ClusterSpec, Error, Handle, KubernetesVersion, Owner, Result, Secret};

use crate::api::Id;

pub struct Context<'a> {
    pub spec: &'a ClusterSpec,
    pub kubernetes: &'a KubernetesVersion,
    pub owner: &'a Owner,
    pub token: &'a Secret,
    pub network: Handle<Id>,
    pub node_subnet: Ipv4Net,
    pub firewall: Handle<Id>,
    pub ssh_key: Handle<String>,
    pub groups: Vec<Group<'a>>,
}

pub struct Group<'a> {
    pub pool: &'a Pool,
    pub server_type: String,
    pub architecture: Architecture,
    pub location: String,
    pub public_ipv4: bool,
    pub image: Handle<Id>,
    pub user_data: Handle<Option<Secret>>,
}

pub fn addon(context: &Context<'_>) -> Result<Option<Addon>> {
    if context.groups.is_empty() { Ok(None) } else { Err(Error::input("pools on hetzner cannot autoscale")) }
}
