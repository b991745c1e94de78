//! Who gets which private address.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpAdd, IpNet, IpSub, Ipv4Net};
use talos_cloud_core::{Error, Result};

use crate::settings::{Switch, Written};

pub const DEFAULT_NETWORK: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16);
/// Every server's public IPv4 traffic leaves through this address.
pub const PUBLIC_GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 31, 1, 1);
/// How many servers and load balancers a network takes.
pub const MAX_MEMBERS: usize = 100;

const PRIVATE_RANGES: [Ipv4Net; 3] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
];

#[derive(Clone, Debug)]
pub struct Addresses {
    pub network: Ipv4Net,
    pub subnet: Ipv4Net,
    /// The one that Talos moves between the control planes.
    pub alias: Option<Ipv4Addr>,
    /// Those that routes lead to.
    pub gateways: Vec<Ipv4Addr>,
    /// The endpoint that the cluster was built with, if not by us.
    pub adopted_endpoint: Option<Ipv4Addr>,
}

impl Addresses {
    pub fn check_network(network: Ipv4Net) -> Result<Ipv4Net> {
        if !is_private(network) {
            let error = Error::input(format!("{network} is not a private range"));
            return Err(error.with_hint("choose one inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16"));
        }
        if network.prefix_len() > 24 {
            return Err(Error::input(format!("{network} is too small: a Hetzner network is at least a /24")));
        }
        Ok(network)
    }

    pub fn new(network: Ipv4Net, subnet: Option<Ipv4Net>) -> Result<Self> {
        let subnet = subnet.or_else(|| network.subnets(24).ok()?.nth(1)).unwrap_or(network);
        if !network.contains(&subnet) {
            let error = Error::input(format!("the node subnet {subnet} is not inside the network {network}"));
            return Err(error.with_hint("set `networkRange` to a range that holds it"));
        }
        if subnet.contains(&PUBLIC_GATEWAY) {
            let error =
                Error::input(format!("the node subnet {subnet} holds {PUBLIC_GATEWAY}, which Hetzner reserves"));
            return Err(error.with_hint("set `nodeSubnet` to another range"));
        }
        Ok(Self { network, subnet, alias: None, gateways: Vec::new(), adopted_endpoint: None })
    }

    pub fn with_alias(self, wanted: &Switch) -> Result<Self> {
        let alias = match wanted {
            Switch::Off => return Ok(self),
            Switch::On => self.last().saturating_sub(1),
            Switch::Chosen(Written { name, .. }) => {
                name.parse().map_err(|_| Error::input(format!("`{name}` is not true, false or an IPv4 address")))?
            }
        };
        if !self.subnet.contains(&alias) || alias <= self.subnet.network().saturating_add(1) || alias >= self.last() {
            return Err(Error::input(format!("{alias} is not an address that nodes may have in {}", self.subnet)));
        }
        Ok(Self { alias: Some(alias), ..self })
    }

    pub fn check_room(&self, nodes: usize) -> Result<()> {
        let room = self.for_nodes().take(nodes).count();
        if room < nodes {
            let error = Error::input(format!("the node subnet {} has room for {room} nodes, not {nodes}", self.subnet));
            return Err(error.with_hint("a /25 holds as many nodes as a Hetzner network takes"));
        }
        Ok(())
    }

    pub fn gateway(&self) -> Ipv4Addr {
        self.network.network().saturating_add(1)
    }

    /// The load balancer's, or with no shared address the first control plane's. It is the subnet's last, far from
    /// those that Hetzner hands out by itself. Nodes' configs hold it for good.
    pub fn endpoint(&self) -> Ipv4Addr {
        self.adopted_endpoint.unwrap_or(self.last())
    }

    fn last(&self) -> Ipv4Addr {
        self.subnet.broadcast().saturating_sub(1)
    }

    /// The addresses that new nodes may take, lowest first.
    pub fn free(&self, taken: &BTreeSet<Ipv4Addr>) -> impl Iterator<Item = Ipv4Addr> {
        self.for_nodes().filter(|address| !taken.contains(address))
    }

    fn for_nodes(&self) -> impl Iterator<Item = Ipv4Addr> {
        // The first address is the gateway's when the subnet starts the network.
        let usable = self.subnet.hosts().skip(1).take_while(|address| *address < self.last());
        usable.filter(|address| {
            ![self.alias, self.adopted_endpoint].contains(&Some(*address)) && !self.gateways.contains(address)
        })
    }
}

pub fn is_private(range: Ipv4Net) -> bool {
    PRIVATE_RANGES.iter().any(|private| private.contains(&range))
}

pub fn single(address: Ipv4Addr) -> IpNet {
    IpAddr::V4(address).into()
}
