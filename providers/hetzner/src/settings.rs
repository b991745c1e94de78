//! The `hetzner` block, and the limits that can be checked offline.

use ipnet::{IpNet, Ipv4Net};
use schemars::JsonSchema;
use serde::Deserialize;
use talos_cloud_core::spec::{AdminRange, Cidr};
use talos_cloud_core::{ClusterSpec, Error, Place, Problems, Result};

use crate::NAME;
use crate::addresses::{Addresses, DEFAULT_NETWORK, MAX_MEMBERS, is_private};
use crate::resources::placement_group::GROUP_SIZE;

const MAX_PLACEMENT_GROUPS: usize = 50;
const MAX_RULE_SOURCES: usize = 100;

/// Settings for Hetzner Cloud.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Hetzner")]
pub struct Block {
    /// Where every server runs: fsn1 (the default), nbg1, hel1, ash, hil or sin.
    location: Option<String>,
    /// The type of the load balancer in front of the Kubernetes API. Default: lb11.
    load_balancer_type: Option<String>,
    /// The range of the private network, which cannot change later. Default: 10.0.0.0/16.
    network_range: Option<Cidr>,
    /// The part of the network that holds the nodes, which cannot change later. Default: its second /24.
    node_subnet: Option<Cidr>,
}

pub struct Settings {
    pub location: Written,
    pub load_balancer_type: Written,
    pub addresses: Addresses,
    pub network_place: Place,
    pub subnet_place: Place,
}

/// A name from the cloud's catalogue, and where the file gives it.
#[derive(Clone)]
pub struct Written {
    pub name: String,
    pub place: Place,
}

impl Settings {
    pub fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        check_limits(spec, &mut problems);
        let settings = spec.provider_block(&mut problems).and_then(|block| Self::of(block, spec, &mut problems));
        problems.finish_with(settings)
    }

    fn of(block: Block, spec: &ClusterSpec, problems: &mut Problems) -> Option<Self> {
        let place = |key| spec.place_of(&[NAME, key]).clone();
        let written = |key, name: Option<String>, default: &str| Written {
            name: name.unwrap_or_else(|| default.to_owned()),
            place: place(key),
        };
        let (network_place, subnet_place) = (place("networkRange"), place("nodeSubnet"));

        let network = block.network_range.map(ipv4).unwrap_or(Ok(DEFAULT_NETWORK)).and_then(Addresses::check_network);
        let network = problems.check(network.map_err(|error| error.at(&network_place)));
        let subnet = problems.check(block.node_subnet.map(ipv4).transpose().map_err(|error| error.at(&subnet_place)));
        let addresses = Addresses::new(network?, subnet?, spec.nodes().count().min(MAX_MEMBERS - 1));
        let blamed = if block.node_subnet.is_some() { &subnet_place } else { &network_place };
        Some(Self {
            location: written("location", block.location, "fsn1"),
            load_balancer_type: written("loadBalancerType", block.load_balancer_type, "lb11"),
            addresses: problems.check(addresses.map_err(|error| error.at(blamed)))?,
            network_place,
            subnet_place,
        })
    }
}

/// People list the address that their own machine shows, which no server ever sees.
pub fn lockout_warning(spec: &ClusterSpec) -> Option<String> {
    let is_unseen = |range: &AdminRange| matches!(range, AdminRange::Fixed(IpNet::V4(range)) if is_private(*range));
    let warning = "`adminCidrs` has only private ranges, but servers are dialled over the internet, so `up` will not \
                   reach them: list your public address, or `auto`";
    spec.network.admin_cidrs.iter().all(is_unseen).then(|| warning.to_owned())
}

fn ipv4(Cidr(range): Cidr) -> Result<Ipv4Net> {
    match range {
        IpNet::V4(range) => Ok(range),
        IpNet::V6(_) => Err(Error::input(format!("{range} is IPv6, and Hetzner's private networks have only IPv4"))),
    }
}

fn check_limits(spec: &ClusterSpec, problems: &mut Problems) {
    let nodes = spec.nodes().count();
    let groups: usize = spec.pools.iter().map(|pool| pool.nodes.len().div_ceil(GROUP_SIZE)).sum();
    if nodes >= MAX_MEMBERS
        && let Some(largest) = spec.pools.iter().max_by_key(|pool| pool.nodes.len())
    {
        let error = Error::input(format!(
            "{nodes} nodes and a load balancer do not fit in a Hetzner network, which takes {MAX_MEMBERS} members"
        ));
        problems.add(error.at(&largest.place).with_hint("use at most 99 nodes, and fewer if Services need balancers"));
    } else if groups > MAX_PLACEMENT_GROUPS {
        let error = Error::input(format!(
            "these pools need {groups} placement groups, and a Hetzner project takes {MAX_PLACEMENT_GROUPS}"
        ));
        problems.add(error.at(spec.place_of(&["workers"])).with_hint("use fewer and larger pools"));
    }
    let ranges = spec.network.admin_cidrs.len();
    if ranges > MAX_RULE_SOURCES {
        let error = Error::input(format!("{ranges} ranges are past the {MAX_RULE_SOURCES} of a Hetzner firewall rule"));
        problems.add(error.at(spec.place_of(&["network", "adminCidrs"])));
    }
}
