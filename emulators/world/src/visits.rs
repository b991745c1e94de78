//! The clusters that the operator works on. Networks may share a range, so these decide what a private address means.

use std::net::{IpAddr, Ipv4Addr};

use crate::world::State;
use crate::{Link, LinkKind, NetworkId, World};

pub(crate) struct Visit {
    /// How the names of some of the cluster's machines begin.
    prefix: String,
    over_vpn: bool,
}

impl World {
    /// Turns the operator to the private network of the machines whose names begin with `prefix`, which need not exist
    /// yet. With `over_vpn` the operator can dial into it.
    pub fn visit(&self, prefix: &str, over_vpn: bool) {
        self.change(|state| {
            state.visits.retain(|visit| visit.prefix != prefix);
            state.visits.insert(0, Visit { prefix: prefix.to_owned(), over_vpn });
            over_vpn
        });
    }

    /// Where a client without the proxy reaches a host, whatever the firewall says. Unlike [`World::loopback_of`] it knows
    /// names and a cloud's private addresses. Of several addresses it takes one whose machine is up.
    pub fn loopback_of_host(&self, host: &str) -> Option<Ipv4Addr> {
        self.loopback_from(None, host)
    }

    /// The same for work on one visit, in whose network a private address is looked for first.
    pub fn loopback_in(&self, prefix: &str, host: &str) -> Option<Ipv4Addr> {
        let network = self.state().network_of(prefix);
        self.loopback_from(network, host)
    }

    fn loopback_from(&self, own: Option<NetworkId>, host: &str) -> Option<Ipv4Addr> {
        let behind = |address| {
            let private = self.state().private_loopback(own, address);
            private.or_else(|| self.loopback_of(address))
        };
        let found: Vec<_> = self.resolve_all(host).into_iter().filter_map(behind).collect();
        let state = self.state();
        let is_down = |loopback: &Ipv4Addr| state.machines.values().any(|it| it.loopback == *loopback && !it.is_up());
        found.into_iter().min_by_key(is_down)
    }
}

impl State {
    /// The latest comes first.
    pub(crate) fn visited_networks(&self) -> impl Iterator<Item = NetworkId> {
        self.visits.iter().filter_map(|visit| self.network_of(&visit.prefix))
    }

    pub(crate) fn networks_over_vpn(&self) -> impl Iterator<Item = NetworkId> {
        self.visits.iter().filter(|visit| visit.over_vpn).filter_map(|visit| self.network_of(&visit.prefix))
    }

    pub(crate) fn is_over_vpn(&self, prefix: &str) -> bool {
        self.visits.iter().any(|visit| visit.over_vpn && visit.prefix == prefix)
    }

    pub(crate) fn network_of(&self, prefix: &str) -> Option<NetworkId> {
        let machines = self.machines.values().filter(|placed| placed.machine.name.starts_with(prefix));
        machines.flat_map(|placed| &placed.machine.links).find_map(cloud_network)
    }

    fn private_loopback(&self, own: Option<NetworkId>, address: IpAddr) -> Option<Ipv4Addr> {
        let in_own = |own| self.loopback_within(own, address).or_else(|| self.holder_among_rivals(own, address));
        own.and_then(in_own).or_else(|| self.visited_networks().find_map(|it| self.loopback_within(it, address)))
    }

    fn loopback_within(&self, network: NetworkId, address: IpAddr) -> Option<Ipv4Addr> {
        let holds = |links: &[Link]| {
            let is_inside = |link: &&Link| cloud_network(link).is_some_and(|own| self.are_joined(own, network));
            links.iter().filter(is_inside).any(|link| link.addresses.contains(&address))
        };
        let machines = self.machines.values().filter(|placed| holds(&placed.machine.links));
        let balancers = self.balancers.values().filter(|placed| holds(&placed.balancer.links()));
        machines.map(|placed| placed.loopback).chain(balancers.map(|placed| placed.loopback)).next()
    }

    /// A shared address has one loopback address, which cannot serve several networks.
    fn holder_among_rivals(&self, network: NetworkId, address: IpAddr) -> Option<Ipv4Addr> {
        let holders = self.machines.values().filter(|placed| placed.is_up() && placed.holds_shared(address));
        let (own, rivals): (Vec<_>, Vec<_>) =
            holders.partition(|placed| placed.machine.links.iter().any(|link| link.network() == Some(network)));
        own.first().filter(|_| !rivals.is_empty()).map(|placed| placed.loopback)
    }
}

fn cloud_network(link: &Link) -> Option<NetworkId> {
    link.network().filter(|_| !matches!(link.kind, LinkKind::Lan(_)))
}
