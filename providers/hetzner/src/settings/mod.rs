//! The `hetzner` block, checked.

mod block;
pub mod limits;
mod rules;
mod warnings;

use std::collections::BTreeMap;

use block::{Adopted, DnsKeys, PoolKeys, RouteKeys};
pub use block::{Block, Switch, Written};
use ipnet::{IpNet, Ipv4Net};
use talos_cloud_core::spec::{AdminRange, Api, Cidr, Host, NodeSpec, Pool, Side};
use talos_cloud_core::yaml::Node;
use talos_cloud_core::{Architecture, ClusterSpec, Error, Front, Place, Problems, Result};
pub use warnings::warnings;

use crate::NAME;
use crate::addresses::{Addresses, DEFAULT_NETWORK};
use crate::api::{FloatingIp, Id, Route};
use crate::resources::permit::Permit;

const DEFAULT_TTL: u32 = 300;
const TTLS: std::ops::RangeInclusive<u32> = 60..=i32::MAX as u32;

#[derive(Clone)]
pub struct Settings {
    pub location: Written,
    /// Its type.
    pub load_balancer: Option<Written>,
    pub floating_ip: Switch,
    pub addresses: Addresses,
    pub network: Option<Written>,
    pub routes: Vec<Route>,
    pub firewall: Option<Written>,
    pub rules: Vec<Permit>,
    pub dns: Option<Dns>,
    pub images: BTreeMap<Architecture, Id>,
    pub adopted: Option<Adopted>,
    /// What a pool has unless `pools` names it.
    usual: Placement,
    pools: BTreeMap<String, Placement>,
}

#[derive(Clone)]
pub struct Placement {
    /// Never empty.
    pub locations: Vec<Written>,
    pub has_ipv4: bool,
}

#[derive(Clone)]
pub struct Dns {
    pub zone: String,
    pub ttl: u32,
    /// Those under `endpoint` that lie in the zone.
    pub names: Vec<(Side, String)>,
}

impl Settings {
    pub fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        let settings = Self::salvage(spec, &mut problems);
        problems.finish_with(settings)
    }

    /// Also checks the limits, which need not hold for a cluster that is only looked at or deleted.
    pub fn read_to_build(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        let settings = Self::salvage(spec, &mut problems);
        limits::check(spec, settings.as_ref(), &mut problems);
        problems.finish_with(settings)
    }

    fn salvage(spec: &ClusterSpec, problems: &mut Problems) -> Option<Self> {
        let block: Block = spec.provider_block(problems)?;
        let or_default = |written: Option<Written>, default: &str| {
            written.unwrap_or_else(|| Written { name: default.to_owned(), place: spec.place_in_block(&[]).clone() })
        };
        let has_balancer = block.load_balancer != Some(false);
        for (is_wrong, key, message) in [
            (!has_balancer && block.load_balancer_type.is_some(), "loadBalancerType", "there is no load balancer"),
            (
                block.firewall.is_some() && !block.firewall_rules.is_empty(),
                "firewallRules",
                "an existing `firewall` is never changed: add these rules to it",
            ),
        ] {
            if is_wrong {
                problems.add(Error::input(message).at(spec.place_in_block(&[key])));
            }
        }
        let addresses = addresses(&block, spec, problems);
        let rules = block.firewall_rules.into_iter().zip(places(spec, "firewallRules"));
        let rules = rules.filter_map(|(rule, at)| problems.check(rule.check().map_err(|error| error.at(at)))).collect();
        let dns = block.dns.map(|keys| Dns::new(keys, spec).map_err(|error| error.at(spec.place_in_block(&["dns"]))));
        let dns = dns.and_then(|dns| problems.check(dns));

        let location = or_default(block.location, "fsn1");
        let usual = Placement { locations: vec![location.clone()], has_ipv4: block.public_ipv4 != Some(false) };
        let pools = block.pools.into_iter().filter_map(|(name, keys)| {
            let placement =
                usual.with(&name, keys, spec).map_err(|error| error.at(spec.place_in_block(&["pools", &name])));
            Some((name.clone(), problems.check(placement)?))
        });
        let pools = pools.collect();
        let images = [(Architecture::Amd64, block.images.amd64), (Architecture::Arm64, block.images.arm64)];

        let mut addresses = addresses?;
        let routes = routes(block.routes, &addresses, spec, problems);
        addresses.gateways = routes.iter().map(|route| route.gateway).collect();
        Some(Self {
            location,
            load_balancer: has_balancer.then(|| or_default(block.load_balancer_type, "lb11")),
            floating_ip: block.floating_ip,
            addresses,
            network: block.network,
            routes,
            firewall: block.firewall,
            rules,
            dns,
            images: images.into_iter().filter_map(|(architecture, id)| Some((architecture, id?))).collect(),
            adopted: block.adopted,
            usual,
            pools,
        })
    }

    pub fn placement(&self, pool: &Pool) -> &Placement {
        self.pools.get(&pool.name).unwrap_or(&self.usual)
    }

    /// It follows from the node's number, so a growing pool never moves a node.
    pub fn location_of(&self, pool: &Pool, node: &NodeSpec) -> &Written {
        let mut in_turn = self.placement(pool).locations.iter().cycle();
        in_turn.nth(node.number.saturating_sub(1)).unwrap_or(&self.location)
    }

    pub fn has_floating_ip(&self) -> bool {
        !matches!(self.floating_ip, Switch::Off)
    }

    pub fn has_firewall(&self) -> bool {
        self.firewall.is_some() || !self.adopted.is_some_and(|adopted| adopted.no_firewall)
    }

    /// What nodes reach Kubernetes through. `brought` is the floating IP that the file names.
    pub fn endpoint_label(&self, brought: Option<&FloatingIp>) -> String {
        match (&self.load_balancer, self.addresses.alias, brought) {
            (Some(_), ..) => "load-balancer".to_owned(),
            (_, Some(alias), _) => format!("alias-ip-{alias}"),
            (.., Some(address)) => format!("floating-ip-{}", address.id),
            _ if self.has_floating_ip() => "floating-ip".to_owned(),
            _ => "first-control-plane".to_owned(),
        }
    }

    pub fn front(&self) -> Front {
        match self.load_balancer {
            Some(_) => Front::Shared,
            None => Front::moving(self.addresses.alias.is_some(), self.has_floating_ip()),
        }
    }

    /// Whether nodes call the Kubernetes API from their public addresses, which the firewall must then admit.
    pub fn nodes_need_admission(&self, spec: &ClusterSpec) -> bool {
        let is_world = |range: &AdminRange| *range == AdminRange::Fixed(IpNet::V4(Ipv4Net::default()));
        matches!(self.front(), Front::Moving { private: false, public, .. } if public || spec.endpoint.host.is_some())
            && spec.endpoint.private_host.is_none()
            && self.has_firewall()
            && (self.firewall.is_some() || !spec.network.admitted_to(Api::Kubernetes).1.iter().any(is_world))
    }
}

impl Placement {
    fn with(&self, name: &str, keys: PoolKeys, spec: &ClusterSpec) -> Result<Self> {
        let Some(pool) = spec.pools.iter().find(|pool| pool.name == name) else {
            let names: Vec<_> = spec.pools.iter().map(|pool| pool.name.as_str()).collect();
            return Err(Error::input(format!("there is no pool `{name}`"))
                .with_hint(format!("there are: {}", names.join(", "))));
        };
        let read = |node: Node| if node.text().is_some() { node.read().map(|one| vec![one]) } else { node.read() };
        let locations = keys.location.map_or_else(|| Ok(self.locations.clone()), read)?;
        match locations.len() {
            0 => Err(Error::input("`location` is an empty list")),
            2.. if pool.autoscale.is_some() => {
                Err(Error::input("an autoscaled pool has one location").with_hint("make a pool for each"))
            }
            _ => Ok(Self { locations, has_ipv4: keys.public_ipv4.unwrap_or(self.has_ipv4) }),
        }
    }
}

impl Dns {
    fn new(keys: DnsKeys, spec: &ClusterSpec) -> Result<Self> {
        let Host::Name(zone) = keys.zone else { return Err(Error::input("a zone is a name such as example.com")) };
        let ttl = keys.ttl.unwrap_or(DEFAULT_TTL);
        if !TTLS.contains(&ttl) {
            return Err(Error::input(format!("`ttl` is from {} to {} seconds", TTLS.start(), TTLS.end())));
        }
        let in_zone = |side| match spec.endpoint.name_on(side)? {
            Host::Name(name) if *name == zone || name.ends_with(&format!(".{zone}")) => Some((side, name.clone())),
            _ => None,
        };
        let names: Vec<_> = [Side::Public, Side::Private].into_iter().filter_map(in_zone).collect();
        if names.is_empty() {
            return Err(Error::input(format!(
                "neither `endpoint.host` nor `endpoint.privateHost` is a name in {zone}"
            )));
        }
        Ok(Self { zone, ttl, names })
    }
}

/// Where each item of one of the block's lists stands.
fn places<'a>(spec: &'a ClusterSpec, key: &str) -> impl Iterator<Item = &'a Place> {
    let list = spec.file().get(NAME).and_then(|block| block.get(key));
    list.into_iter().flat_map(Node::items).map(|item| &item.place)
}

fn addresses(block: &Block, spec: &ClusterSpec, problems: &mut Problems) -> Option<Addresses> {
    let at = |key| move |error: Error| error.at(spec.place_in_block(&[key]));
    let network = block.network_range.map(ipv4).unwrap_or(Ok(DEFAULT_NETWORK)).and_then(Addresses::check_network);
    let network = problems.check(network.map_err(at("networkRange")));
    let subnet = problems.check(block.node_subnet.map(ipv4).transpose().map_err(at("nodeSubnet")));
    let blamed = if block.node_subnet.is_some() { "nodeSubnet" } else { "networkRange" };
    let mut addresses = problems.check(Addresses::new(network?, subnet?).map_err(at(blamed)))?;
    addresses.adopted_endpoint = block.adopted.and_then(|adopted| adopted.endpoint_address);
    problems.check(addresses.with_alias(&block.alias_ip).map_err(at("aliasIp")))
}

fn routes(written: Vec<RouteKeys>, addresses: &Addresses, spec: &ClusterSpec, problems: &mut Problems) -> Vec<Route> {
    let mut routes = Vec::new();
    for (route, at) in written.into_iter().zip(places(spec, "routes")) {
        routes.extend(
            problems.check(route.check(addresses, &spec.network.pod_subnets, &routes).map_err(|error| error.at(at))),
        );
    }
    routes
}

fn ipv4(Cidr(range): Cidr) -> Result<Ipv4Net> {
    match range {
        IpNet::V4(range) => Ok(range),
        IpNet::V6(_) => Err(Error::input(format!("{range} is IPv6, and Hetzner's private networks have only IPv4"))),
    }
}
