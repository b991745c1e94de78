//! Virtual networks, each a bridge of the host.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use talos_cloud_emulator_world::{Lan, NetworkId};

use crate::call::{Call, Reply, Result};
use crate::dhcp::Lease;
use crate::host::Host;
use crate::object::{Kind, Object, Table, random_mac};
use crate::print::{self, yes_or_no};
use crate::xml::Element;

/// The kernel's limit for the name of a link.
const LONGEST_BRIDGE: usize = 15;

pub struct Network {
    pub xml: Element,
    pub lan: Lan,
    /// By hardware address. They outlive the domains that took them.
    pub leases: BTreeMap<String, Lease>,
}

impl Kind for Network {
    const NOUN: &'static str = "network";

    fn table(host: &mut Host) -> &mut Table<Self> {
        &mut host.networks
    }

    fn not_found(name: &str) -> Option<String> {
        Some(format!("Network not found: no network with matching name '{name}'"))
    }

    fn expand(host: &Host, xml: &mut Element) -> Result<()> {
        let name = xml.at("name").text.clone();
        xml.all_mut("ip").try_for_each(|ip| expand_addresses(&name, ip))?;
        for forward in xml.all_mut("forward") {
            forward.set_default("mode", "nat");
        }
        if forward_mode(xml) != Some("bridge") {
            let others = || host.networks.0.values().filter(|other| other.name != name);
            let is_taken = |wanted: &str| others().any(|other| bridge(&other.xml) == wanted);
            let free = (0..).map(|number| format!("virbr{number}")).find(|name| !is_taken(name)).unwrap_or_default();
            xml.entry("bridge").set_default("name", free).set_default("stp", "on").set_default("delay", 0);
            if is_taken(bridge(xml)) {
                return Err(format!("internal error: bridge name '{}' already in use.", bridge(xml)));
            }
            xml.entry("mac").set_default("address", random_mac());
        }
        xml.arrange("name uuid metadata forward bridge mtu mac domain dns ip route");
        Ok(())
    }
}

impl Network {
    pub fn start(host: &Host, xml: &Element, is_remote: bool) -> Self {
        // From another machine, only a route or a tunnel leads to a virtual network, and NAT admits nothing by a route.
        let reachable = !is_remote || host.has_tunnel || matches!(forward_mode(xml), Some("route" | "open"));
        let own = || lan(NetworkId(host.world.next_id()), &gateways(xml), reachable);
        let mut xml_as_run = xml.clone();
        if forward_mode(xml) == Some("nat") {
            let ports = Element::new("port").with("start", 1024).with("end", 65535);
            xml_as_run.entry("forward").entry("nat").add_default(ports);
        }
        Self {
            xml: xml_as_run,
            lan: host.bridges.get(bridge(xml)).copied().unwrap_or_else(own),
            leases: BTreeMap::new(),
        }
    }
}

pub fn lan(network: NetworkId, gateways: &[IpNet], reachable: bool) -> Lan {
    let ipv4 = gateways.iter().find_map(|gateway| if let IpNet::V4(it) = gateway { Some(*it) } else { None });
    let ipv6 = gateways.iter().find_map(|gateway| if let IpNet::V6(it) = gateway { Some(*it) } else { None });
    Lan { network, ipv4, ipv6, reachable }
}

/// `None` is an isolated network.
pub fn forward_mode(xml: &Element) -> Option<&str> {
    xml.at("forward").get("mode")
}

/// The host's address in an `<ip>` element, with its prefix length.
pub fn gateway(ip: &Element) -> Option<IpNet> {
    let address = ip.get("address")?.parse().ok()?;
    match ip.get("netmask") {
        Some(netmask) => IpNet::with_netmask(address, netmask.parse().ok()?).ok(),
        None => {
            IpNet::new(address, ip.get("prefix").unwrap_or(if address.is_ipv4() { "24" } else { "64" }).parse().ok()?)
                .ok()
        }
    }
}

fn gateways(xml: &Element) -> Vec<IpNet> {
    xml.all("ip").filter_map(gateway).collect()
}

fn bridge(xml: &Element) -> &str {
    xml.at("bridge").get("name").unwrap_or_default()
}

fn expand_addresses(network: &str, ip: &mut Element) -> Result<()> {
    let place = format!("address '{}' in network '{network}'", ip.get("address").unwrap_or_default());
    let gateway = gateway(ip).ok_or_else(|| format!("XML error: Invalid {place}"))?;
    if gateway.addr().is_ipv6() && ip.get("family").is_none() {
        return Err(format!("unsupported configuration: no family specified for non-IPv4 {place}"));
    }
    ip.set("address", gateway.addr());
    drop_empty_dhcp(ip);
    for range in ip.at("dhcp").all("range") {
        let [start, end] = ["start", "end"].map(|bound| range.get(bound).unwrap_or_default());
        if ![start, end].iter().all(|bound| bound.parse::<IpAddr>().is_ok_and(|bound| gateway.contains(&bound))) {
            return Err(format!("internal error: range {start} - {end} is not entirely within network {gateway}"));
        }
    }
    Ok(())
}

pub fn drop_empty_dhcp(ip: &mut Element) {
    ip.children.retain(|child| child.name != "dhcp" || !child.children.is_empty());
}

pub fn list(host: &mut Host, call: &Call) -> Result<Reply> {
    let row = |it: &Object<Network>| {
        [&it.name, it.activity(), yes_or_no(it.autostart), yes_or_no(it.persistent)].map(str::to_owned)
    };
    let heading = ["Name", "State", "Autostart", "Persistent"];
    let table = || print::table(call, heading, host.networks.selected(call).map(row));
    Ok(host.networks.brief_list(call).unwrap_or_else(table))
}

pub fn info(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    let facts = [
        ("Active", yes_or_no(network.live.is_some())),
        ("Persistent", yes_or_no(network.persistent)),
        ("Autostart", yes_or_no(network.autostart)),
        ("Bridge", bridge(&network.xml)),
    ];
    Ok(print::fields(network.identity().into_iter().chain(facts)))
}

pub fn dump(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    let Some(live) = network.live.as_ref().filter(|_| !call.has("inactive")) else {
        return Ok(Reply::Text(network.xml.to_string()));
    };
    let ports = host.domains.running().flat_map(|(_, domain)| domain.xml.at("devices").all("interface"));
    let connections = ports.filter(|port| port.at("source").get("network") == Some(&network.name)).count();
    let xml = if connections == 0 { live.xml.clone() } else { live.xml.clone().with("connections", connections) };
    Ok(Reply::Text(xml.to_string()))
}

pub fn start(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    if network.live.is_some() {
        return Err(network.refusal("start", "network is already active"));
    }
    let xml = network.xml.clone();
    let started = check_host(host, call, &xml).map(|()| Network::start(host, &xml, call.is_remote()));
    let network = host.networks.named(call)?;
    network.live = Some(started.map_err(|cause| network.failure("start", cause))?);
    Ok(network.report("started"))
}

/// Subnets that overlap without being equal get through, as they do in libvirt.
fn check_host(host: &Host, call: &Call, xml: &Element) -> Result<()> {
    let name = bridge(xml);
    if forward_mode(xml) == Some("bridge") {
        let missing = || format!("internal error: Bridge '{name}' does not exist");
        return host.bridges.get(name).map(drop).ok_or_else(missing);
    }
    let running = host.networks.running().map(|(_, network)| (bridge(&network.xml), &network.lan));
    let links = running.chain(host.bridges.iter().map(|(name, lan)| (name.as_str(), lan)));
    let taken: Vec<_> = links.flat_map(|(link, lan)| lan.gateways().map(move |gateway| (link, gateway))).collect();
    let clash = |is_same: fn(&IpNet, &IpNet) -> bool| {
        taken.iter().find(|(_, other)| gateways(xml).iter().any(|own| is_same(own, other)))
    };

    if let Some((link, _)) = clash(|own, other| own.addr().is_ipv4() && own.trunc() == other.trunc()) {
        return Err(format!("internal error: Network is already in use by interface {link}"));
    }
    for (fails, cause) in [
        (name.len() > LONGEST_BRIDGE, "Numerical result out of range"),
        (call.uri_path() == "session", "Operation not permitted"),
        (host.bridges.contains_key(name), "File exists"),
    ] {
        if fails {
            return Err(format!("error creating bridge interface {name}: {cause}"));
        }
    }
    match clash(|own, other| own.addr() == other.addr()) {
        None => Ok(()),
        Some((_, gateway)) => Err(format!(
            "internal error: Child process (VIR_BRIDGE_NAME={name} /usr/sbin/dnsmasq) unexpected exit status 2: \n\
             dnsmasq: failed to create listening socket for {}: Address already in use\n",
            gateway.addr()
        )),
    }
}

pub fn destroy(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    network
        .live
        .take()
        .ok_or_else(|| network.refusal("destroy", format!("network '{}' is not active", network.name)))?;
    Ok(network.report("destroyed"))
}

pub fn undefine(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    if !network.persistent {
        return Err(network.refusal("undefine", "can't undefine transient network"));
    }
    Ok(network.undefine())
}
