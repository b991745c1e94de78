//! A VNIC's firewall: the sum of its subnet's security lists and its own security groups.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use talos_cloud_emulator_world as world;
use world::{Firewall, Protocol};

use super::members::Members;
use crate::network::{Direction, Peer, Rule, SecurityGroup, SecurityList, Subnet, Vnic};
use crate::store::{Ocid, Store};

/// Where Linux takes a caller's port from.
const EPHEMERAL: RangeInclusive<u16> = 32_768..=60_999;

pub struct Firewalls<'a> {
    store: &'a Store,
    members: &'a Members,
    /// By subnet and groups, which most VNICs share with others.
    known: BTreeMap<(Ocid, Vec<Ocid>), Firewall>,
}

impl<'a> Firewalls<'a> {
    pub fn new(store: &'a Store, members: &'a Members) -> Self {
        Self { store, members, known: BTreeMap::new() }
    }

    pub fn of(&mut self, vnic: &Vnic) -> Firewall {
        let key = (vnic.subnet_id.clone(), vnic.nsg_ids.clone());
        self.known.entry(key).or_insert_with(|| firewall(self.store, self.members, vnic)).clone()
    }
}

fn firewall(store: &Store, members: &Members, vnic: &Vnic) -> Firewall {
    let lists = store.get::<Subnet>(&vnic.subnet_id).into_iter().flat_map(|subnet| &subnet.security_list_ids);
    let of_lists = lists.filter_map(|id| store.get::<SecurityList>(id)).flat_map(|list| list.rules());
    let of_groups = vnic.nsg_ids.iter().filter_map(|id| store.get::<SecurityGroup>(id)).flat_map(|group| group.rules());
    let rules: Vec<_> = of_lists.chain(of_groups).collect();
    let towards =
        |wanted| rules.iter().filter(|(direction, _)| *direction == wanted).map(|(_, rule)| *rule).collect::<Vec<_>>();
    let (ingress, egress) = (towards(Direction::Ingress), towards(Direction::Egress));
    Firewall { inbound: flows(members, &ingress, &egress), outbound: Some(flows(members, &egress, &ingress)) }
}

/// The flows that `rules` let begin. A stateless one needs an `opposite` rule for the replies.
fn flows(members: &Members, rules: &[&Rule], opposite: &[&Rule]) -> Vec<world::Rule> {
    let flow = |rule: &Rule, protocol| {
        let ports = rule.ports(protocol).filter(|ports| covers(&ports.source, &EPHEMERAL))?.destination;
        let mut peers = peers(members, rule);
        if rule.is_stateless {
            let passes_replies = |other: &&&Rule| {
                other
                    .ports(protocol)
                    .is_some_and(|it| covers(&it.source, &ports) && covers(&it.destination, &EPHEMERAL))
            };
            let answered: Vec<_> =
                opposite.iter().filter(passes_replies).flat_map(|it| self::peers(members, it)).collect();
            peers = peers.iter().flat_map(|peer| answered.iter().filter_map(|other| narrower(*peer, *other))).collect();
        }
        Some(world::Rule { protocol, ports, peers })
    };
    rules
        .iter()
        .flat_map(|rule| [Protocol::Tcp, Protocol::Udp].map(|protocol| flow(rule, protocol)))
        .flatten()
        .collect()
}

fn peers(members: &Members, rule: &Rule) -> Vec<IpNet> {
    match rule.peer() {
        Some(Peer::Range(range)) => vec![range],
        Some(Peer::Group(id)) => members.get(id).cloned().unwrap_or_default(),
        None => Vec::new(),
    }
}

fn covers(outer: &RangeInclusive<u16>, inner: &RangeInclusive<u16>) -> bool {
    outer.contains(inner.start()) && outer.contains(inner.end())
}

/// What two ranges have in common.
fn narrower(one: IpNet, other: IpNet) -> Option<IpNet> {
    one.contains(&other).then_some(other).or(other.contains(&one).then_some(one))
}
