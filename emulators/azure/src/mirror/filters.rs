//! Security groups as the world's access lists. A flow must pass both the subnet's group and the interface's.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::Value;
use talos_cloud_emulator_world::{AccessEntry, AccessList, Protocol, Rule};

use super::exposure::Outside;
use super::{Host, PROBE_SOURCE};
use crate::json::Json;
use crate::network::security::{self, Addresses, SecurityRule};
use crate::network::{address_space, connected_peers, private_address};
use crate::store::Store;

const GROUP: &str = "/properties/networkSecurityGroup";
const PROTOCOLS: [(Protocol, &str); 2] = [(Protocol::Tcp, "Tcp"), (Protocol::Udp, "Udp")];
/// Stands for whichever port a caller picks.
const SOURCE_PORT: u16 = 49152;

pub struct Filters<'a> {
    store: &'a Store,
    /// By the group's id.
    parsed: BTreeMap<&'a str, Vec<SecurityRule>>,
}

impl<'a> Filters<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, parsed: BTreeMap::new() }
    }

    pub fn of(&mut self, host: &Host<'a>, outside: &[Outside; 2]) -> Vec<AccessList> {
        let (store, configurations) = (self.store, host.interface.configurations());
        let peers = connected_peers(store, host.network)
            .filter(|(_, it)| it.at("/properties/allowVirtualNetworkAccess") == true);
        let networks = peers.map(|(peer, _)| peer).chain([host.network]);
        let tag: Vec<_> = networks.flat_map(|network| address_space(&network.body)).collect();
        let own: Vec<_> = configurations.iter().filter_map(private_address).collect();

        let subnet = store.follow(configurations.first().unwrap_or(&Value::Null), "/properties/subnet");
        let mut groups = vec![store.follow(subnet, GROUP), store.follow(&host.interface.body, GROUP)];
        // With no group at all the built-in rules apply, since a Standard address is closed by default.
        groups.sort_by_key(|group| group.is_null());
        groups.truncate(groups.iter().filter(|group| !group.is_null()).count().max(1));
        let lists = groups.into_iter().map(|group| {
            let rules = self.parsed.entry(group.text("/id")).or_insert_with(|| security::rules(group));
            let of = |is_inbound| rules.iter().filter(move |rule| rule.is_inbound == is_inbound);
            let [inbound, outbound] =
                [true, false].map(|it| of(it).flat_map(|rule| entries(rule, &own, &tag)).collect());
            AccessList { inbound, outbound }
        });
        lists.chain([translated_protocols(outside, &tag)]).collect()
    }
}

fn entries(rule: &SecurityRule, own: &[IpAddr], tag: &[IpNet]) -> Vec<AccessEntry> {
    let (near, far) =
        if rule.is_inbound { (&rule.destination, &rule.source) } else { (&rule.source, &rule.destination) };
    let ((near, not_near), (mut peers, except)) = (ranges(&near.addresses, tag), ranges(&far.addresses, tag));
    let holds = |ranges: &[IpNet], address: &IpAddr| ranges.iter().any(|range| range.contains(address));
    let is_named = |address: &&IpAddr| holds(&near, address) && !holds(&not_near, address);
    peers.retain(|range| own.iter().filter(is_named).any(|address| address.is_ipv4() == range.addr().is_ipv4()));

    let takes_callers = rule.source.ports.iter().any(|ports| ports.contains(&SOURCE_PORT));
    let protocols = PROTOCOLS.into_iter().filter(|(_, name)| takes_callers && [name, "*"].contains(&&*rule.protocol));
    let each =
        protocols.flat_map(|(protocol, _)| rule.destination.ports.iter().map(move |ports| (protocol, ports.clone())));
    let entry = |(protocol, ports)| AccessEntry {
        allows: rule.allows,
        rule: Rule { protocol, ports, peers: peers.clone() },
        except: except.clone(),
    };
    each.map(entry).collect()
}

/// What is named, and what is left out of that.
fn ranges(addresses: &Addresses, tag: &[IpNet]) -> (Vec<IpNet>, Vec<IpNet>) {
    match addresses {
        Addresses::Any => (everywhere().into(), Vec::new()),
        Addresses::Internet => (everywhere().into(), [tag, &[PROBE_SOURCE.into()]].concat()),
        Addresses::VirtualNetwork => (tag.to_vec(), Vec::new()),
        Addresses::LoadBalancer => (vec![PROBE_SOURCE.into()], Vec::new()),
        Addresses::Ranges(ranges) => (ranges.clone(), Vec::new()),
    }
}

/// A load balancer that gives egress does so only for its rule's protocol.
fn translated_protocols(outside: &[Outside; 2], tag: &[IpNet]) -> AccessList {
    let allow = |protocol, peers| AccessEntry {
        allows: true,
        rule: Rule { protocol, ports: 0..=u16::MAX, peers },
        except: Vec::new(),
    };
    let outbound = PROTOCOLS.map(|(protocol, name)| {
        let open =
            everywhere().into_iter().zip(outside).filter(|(_, outside)| ["All", name].contains(&outside.protocol));
        allow(protocol, open.map(|(range, _)| range).chain(tag.iter().copied()).collect())
    });
    AccessList {
        inbound: PROTOCOLS.map(|(protocol, _)| allow(protocol, everywhere().into())).into(),
        outbound: outbound.into(),
    }
}

pub fn everywhere() -> [IpNet; 2] {
    [Ipv4Net::default().into(), Ipv6Net::default().into()]
}
