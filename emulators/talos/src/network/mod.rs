//! Which addresses a node has, and which of them each of its programs picks.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde_json::Value;
use talos_cloud_emulator_world::{Link, LinkKind, Protocol};

use crate::config::{Config, Interface, scalar};
use crate::kubernetes::Object;
use crate::release::Release;

/// Any one of these documents ends default DHCP on every link.
const LINK_DOCUMENTS: &str = "LinkConfig BondConfig BridgeConfig DummyLinkConfig VLANConfig VRFConfig VethConfig \
    WireguardConfig DHCPv4Config DHCPv6Config";

/// Documents that give a link another name, or stack one on it. What they select is not evaluated.
const STACKED_LINKS: [&str; 4] = ["LinkAliasConfig", "BondConfig", "BridgeConfig", "VLANConfig"];

/// Whether the link gets the IPv4 address that the cloud meant for it.
pub(crate) fn has_ipv4(config: &Config, platform: &str, link: &Link) -> bool {
    let is_own = |address: &str| {
        parse_subnet(address).is_some_and(|net| link.addresses.contains(&net.addr()) && net.addr().is_ipv4())
    };
    // Selectors are not evaluated: one that asks for an address is taken to match.
    let names_link = |document: &&Value| document["name"] == link.name || is_stacked(config, document.text("/name"));
    let may_match = |entry: &&Interface| entry.interface == link.name || entry.device_selector.is_some();
    let surely_matches = |entry: &Interface| {
        entry.interface == link.name
            || entry.device_selector.as_ref().is_some_and(|selector| selector["physical"] == true)
    };

    let entries = &config.machine.network.interfaces;
    // A nocloud machine is taken to have a `network-config`.
    let by_platform =
        matches!(platform, "nocloud" | "azure") || (platform == "hcloud" && link.kind == LinkKind::Public);
    let by_document = config.documents("DHCPv4Config").any(|document| names_link(&document))
        || (LINK_DOCUMENTS.split(' ').flat_map(|kind| config.documents(kind)).filter(names_link))
            .any(|document| document.items("/addresses").iter().any(|entry| is_own(entry.text("/address"))));
    let by_entry = (entries.iter().filter(may_match))
        .any(|entry| !entry.ignore.0 && (entry.dhcp.0 || entry.addresses.iter().any(|address| is_own(address))));
    let by_default = !entries.iter().any(surely_matches)
        && LINK_DOCUMENTS.split(' ').all(|kind| config.documents(kind).next().is_none());
    by_platform || by_document || by_entry || by_default
}

/// Whether the config sends everything through the gateway of this private link, which DHCP does not.
pub(crate) fn adds_default_route(config: &Config, link: &Link) -> bool {
    let LinkKind::Private { gateway, .. } = link.kind else { return false };
    let is_default = |route: &Value, destination: &str| {
        ["", "0.0.0.0/0"].contains(&route.text(destination)) && route.text("/gateway").parse() == Ok(gateway)
    };
    let entries = config.machine.network.interfaces.iter().filter(|entry| !entry.ignore.0);
    let entries = entries.filter(|entry| entry.interface == link.name || entry.device_selector.is_some());
    let documents = config.documents("LinkConfig");
    let documents = documents.filter(|it| it["name"] == link.name || is_stacked(config, it.text("/name")));
    entries.flat_map(|entry| &entry.routes).any(|route| is_default(route, "/network"))
        || documents.flat_map(|document| document.items("/routes")).any(|route| is_default(route, "/destination"))
}

/// A VIP of the config. It may hold a secret, so there is no `Debug`.
#[derive(PartialEq)]
pub(crate) struct SharedAddress {
    pub link: String,
    pub address: IpAddr,
    /// With one, the node has Hetzner move the address. Otherwise it is a layer-2 one.
    pub hcloud_token: Option<String>,
}

/// One on a link that does not exist is left out.
pub(crate) fn vips(config: &Config, links: &[Link]) -> Vec<SharedAddress> {
    let documents = config.documents("Layer2VIPConfig").chain(config.documents("HCloudVIPConfig"));
    let documents = documents.map(|vip| (vip.text("/link"), vip.text("/name"), &vip["apiToken"]));
    let entries = config.machine.network.interfaces.iter().filter_map(|entry| {
        entry.vip.as_ref().map(|vip| (entry.interface.as_str(), vip.text("/ip"), &vip["hcloud"]["apiToken"]))
    });
    let place = |(name, address, token): (&str, &str, &Value)| {
        // An entry with no name has a selector.
        let first = links.first().filter(|_| name.is_empty() || is_stacked(config, name));
        let link = links.iter().find(|link| link.name == name).or(first)?.name.clone();
        Some(SharedAddress { link, address: address.parse().ok()?, hcloud_token: token.as_str().map(str::to_owned) })
    };
    documents.chain(entries).filter_map(place).collect()
}

/// The [`vips`], each as its link and address.
pub(crate) fn shared_addresses(config: &Config, links: &[Link]) -> Vec<(String, IpAddr)> {
    vips(config, links).into_iter().map(|vip| (vip.link, vip.address)).collect()
}

fn is_stacked(config: &Config, name: &str) -> bool {
    STACKED_LINKS.iter().flat_map(|kind| config.documents(kind)).any(|document| document["name"] == name)
}

/// At most one address of each family. Unpinned, the kubelet takes the families of the service ranges.
pub(crate) fn kubelet_addresses(config: &Config, links: &[Link]) -> Vec<IpAddr> {
    let pinned = &config.machine.kubelet.node_ip.valid_subnets;
    let services = config.network().service_subnets;
    let mut addresses = select(links, pinned);
    if pinned.is_empty() {
        addresses.retain(|address| services.iter().any(|range| same_family(range.addr(), *address)));
    }
    let ipv4_first = services.first().is_none_or(|range| range.addr().is_ipv4());
    addresses.sort_by_key(|address| address.is_ipv4() != ipv4_first);
    addresses.dedup_by_key(|address| address.is_ipv4());
    addresses
}

pub(crate) fn etcd_address(config: &Config, links: &[Link]) -> Option<IpAddr> {
    select(links, &config.cluster.etcd.advertised_subnets).into_iter().min_by_key(IpAddr::is_ipv6)
}

/// The addresses that a list of subnets admits, public ones first. A `!` excludes a subnet.
fn select(links: &[Link], subnets: &[String]) -> Vec<IpAddr> {
    let (excluded, included): (Vec<_>, Vec<_>) = subnets.iter().partition(|subnet| subnet.starts_with('!'));
    let within = |subnets: &[&String], address: &IpAddr| {
        subnets
            .iter()
            .filter_map(|subnet| parse_subnet(subnet.trim_start_matches('!')))
            .any(|net| net.contains(address))
    };
    let mut links: Vec<_> = links.iter().collect();
    links.sort_by_key(|link| link.kind != LinkKind::Public);
    let addresses = links.into_iter().flat_map(|link| link.addresses.iter().copied());
    addresses
        .filter(|address| (included.is_empty() || within(&included, address)) && !within(&excluded, address))
        .collect()
}

/// The address that Flannel tunnels from, or the error with which it exits.
pub(crate) fn flannel_address(arguments: &[&str], links: &[Link], pods: &[IpNet]) -> Result<IpAddr, String> {
    let option = |name: &str| {
        let joined = arguments.iter().find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='));
        joined.or_else(|| arguments.iter().skip_while(|argument| **argument != name).nth(1).copied())
    };
    let lacks_family = |link: &&Link| {
        !pods.iter().take(1).all(|range| link.addresses.iter().any(|own| same_family(*own, range.addr())))
    };
    let default_route = links.iter().filter(|link| link.default_route).min_by_key(lacks_family);
    let link = match (option("--iface"), option("--iface-can-reach").map(str::parse::<IpAddr>)) {
        (Some(wanted), _) => links
            .iter()
            .find(|link| link.name == wanted || link.addresses.iter().any(|address| address.to_string() == wanted)),
        (None, Some(target)) => {
            target.ok().and_then(|target| links.iter().find(|link| leads_to(link, target)).or(default_route))
        }
        (None, None) => default_route,
    };
    let link = link.ok_or("Failed to find any valid interface to use")?;
    let addresses = pods.iter().map(|range| {
        let family = if range.addr().is_ipv4() { "IPv4" } else { "IPv6" };
        let address = link.addresses.iter().find(|address| same_family(**address, range.addr()));
        address.copied().ok_or_else(|| format!("failed to find {family} address for interface {}", link.name))
    });
    addresses.collect::<Result<Vec<_>, _>>()?.first().copied().ok_or_else(|| "no pod network is configured".to_owned())
}

/// The world does not say how wide a private network is, so its gateway's /16 stands for it.
fn leads_to(link: &Link, target: IpAddr) -> bool {
    let LinkKind::Private { gateway, .. } = link.kind else { return false };
    link.addresses.iter().any(|address| same_family(*address, target))
        && IpNet::new(gateway, 16).is_ok_and(|network| network.contains(&target))
}

/// What must get out to the Internet before the clock counts as set.
pub(crate) fn time_sync_flows(config: &Config, platform: &str, release: &Release) -> Vec<(Protocol, u16)> {
    let document = config.documents("TimeSyncConfig").next();
    if config.machine.time.disabled.0 || document.is_some_and(|document| document["enabled"] == false) {
        return Vec::new();
    }
    let default_server = config.machine.time.servers.is_empty() && document.is_none();
    // Oracle's own time server is link-local, and needs neither a route nor a rule.
    if default_server && platform == "oracle" {
        return Vec::new();
    }
    let key_exchange = (release.since(14) && default_server).then_some((Protocol::Tcp, 4460));
    [(Protocol::Udp, 53), (Protocol::Udp, 123)].into_iter().chain(key_exchange).collect()
}

/// The config's own host entries come before `dns`. There is at least one address.
pub(crate) fn resolve_endpoint(config: &Config, dns: impl Fn(&str) -> Vec<IpAddr>) -> Result<Vec<SocketAddr>, String> {
    let (host, port) = config.endpoint().unwrap_or_default();
    let entries = config.machine.network.extra_host_entries.iter().map(|entry| (&entry["ip"], &entry["aliases"]));
    let documents = config.documents("StaticHostConfig").map(|document| (&document["name"], &document["hostnames"]));
    let known = entries.chain(documents).filter(|(_, names)| names.items("").iter().any(|name| *name == host));
    let listed: Vec<IpAddr> = known.filter_map(|(address, _)| scalar(address).parse().ok()).collect();
    let addresses = if listed.is_empty() { dns(&host) } else { listed };
    if addresses.is_empty() {
        return Err(format!("lookup {host}: no such host"));
    }
    Ok(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
}

pub(crate) fn timed_out(protocol: &str, address: SocketAddr) -> String {
    format!("dial {protocol} {address}: i/o timeout")
}

pub(crate) fn refused(address: SocketAddr) -> String {
    format!("dial tcp {address}: connect: connection refused")
}

/// A range, or one address.
pub(crate) fn parse_subnet(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

fn same_family(one: IpAddr, other: IpAddr) -> bool {
    one.is_ipv4() == other.is_ipv4()
}

#[cfg(test)]
mod tests;
