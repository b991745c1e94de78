//! The addresses that a virtual network hands out: reservations, leases and SLAAC.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::Ipv4AddrRange;

use crate::call::{Call, Reply, Result};
use crate::host::Host;
use crate::networks::{Network, drop_empty_dhcp, gateway};
use crate::print;
use crate::xml::Element;

const HOST_KEYS: [&str; 3] = ["mac", "name", "ip"];

#[derive(Clone)]
pub struct Lease {
    pub address: Ipv4Addr,
    pub hostname: Option<String>,
}

impl Network {
    /// What a guest gets when it asks by DHCPv4.
    pub fn lease(&mut self, mac: &str) -> Option<Lease> {
        let (subnet, dhcp) = (self.lan.ipv4?, self.xml.all("ip").find(|ip| !is_ipv6(ip))?.at("dhcp"));
        let address = |element: &Element, key| element.get(key)?.parse::<Ipv4Addr>().ok();
        // dnsmasq will not hand out an address that another guest's lease still holds, even a reserved one.
        let is_free = |it: &Ipv4Addr| self.leases.iter().all(|(holder, lease)| holder == mac || lease.address != *it);
        let is_unreserved = |it: &Ipv4Addr| dhcp.all("host").all(|host| address(host, "ip") != Some(*it));

        let reservation = dhcp.all("host").find(|host| host.get("mac").is_some_and(|it| it.eq_ignore_ascii_case(mac)));
        let reserved = reservation.and_then(|host| address(host, "ip")).filter(|it| subnet.contains(it) && is_free(it));
        let ranges =
            dhcp.all("range").filter_map(|it| Some(Ipv4AddrRange::new(address(it, "start")?, address(it, "end")?)));
        let address = reserved.or_else(|| ranges.flatten().find(|it| is_free(it) && is_unreserved(it)))?;
        let lease = Lease { address, hostname: reservation.and_then(|host| host.get("name")).map(str::to_owned) };
        self.leases.insert(mac.to_owned(), lease.clone());
        Some(lease)
    }

    /// The EUI-64 address that a guest gives itself. With DHCPv6 configured, the advertisements forbid that.
    pub fn slaac(&self, mac: &str) -> Option<Ipv6Addr> {
        let has_dhcp = self.xml.all("ip").any(|ip| is_ipv6(ip) && ip.has("dhcp"));
        let prefix = self.lan.ipv6.filter(|prefix| prefix.prefix_len() == 64 && !has_dhcp)?;
        let [_, _, a, b, c, d, e, f] = u64::from_str_radix(&mac.replace(':', ""), 16).ok()?.to_be_bytes();
        let suffix = u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
        Some((prefix.network().to_bits() | u128::from(suffix)).into())
    }
}

pub fn leases(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    let rows = network.live.iter().flat_map(|live| {
        let prefix = live.lan.ipv4.map_or(32, |subnet| subnet.prefix_len());
        let chosen = live.leases.iter().filter(|(mac, _)| call.get("mac").is_none_or(|wanted| wanted == *mac));
        chosen.map(move |(mac, Lease { address, hostname })| {
            let (address, hostname) = (format!("{address}/{prefix}"), hostname.as_deref().unwrap_or("-"));
            ["2038-01-01 00:00:00", mac, "ipv4", &address, hostname, "-"].map(str::to_owned)
        })
    });
    let heading = ["Expiry Time", "MAC address", "Protocol", "IP address", "Hostname", "Client ID or DUID"];
    Ok(print::table(call, heading, rows))
}

pub fn update(host: &mut Host, call: &Call) -> Result<Reply> {
    let network = host.networks.named(call)?;
    if call.text("section") != "ip-dhcp-host" {
        return Err("the sandbox updates only the section ip-dhcp-host".to_owned());
    }
    let text = if call.input_path().is_some() { call.input_text()? } else { call.text("xml").to_owned() };
    let entry =
        Element::parse(&text).map_err(|error| network.failure("update", format!("network_update_xml: {error}")))?;
    let (live, config) = call.scope(network.live.is_some());
    if live && network.live.is_none() {
        return Err(network.refusal("update", "network is not running"));
    }

    // Both change or neither does.
    let edited = |xml: &Element| edit(xml.clone(), call, &entry).map_err(|cause| network.refusal("update", cause));
    let running = network.live.as_ref().filter(|_| live).map(|live| edited(&live.xml)).transpose()?;
    if config {
        network.xml = edited(&network.xml)?;
    }
    if let Some((live, xml)) = network.live.as_mut().zip(running) {
        live.xml = xml;
    }
    let scope = [(config, "persistent config"), (live, "live state")];
    let scope: Vec<_> = scope.into_iter().filter_map(|(is_changed, name)| is_changed.then_some(name)).collect();
    Ok(Reply::Notice(format!("Updated network {} {}", network.name, scope.join(" and "))))
}

fn edit(mut xml: Element, call: &Call, entry: &Element) -> Result<Element> {
    let network = xml.at("name").text.clone();
    let with_dhcp = xml.all("ip").position(|ip| !ip.at("dhcp").children.is_empty());
    let index = call.get("parent-index").and_then(|index| index.parse().ok()).or(with_dhcp).unwrap_or(0);
    let ip = xml
        .all_mut("ip")
        .nth(index)
        .ok_or_else(|| format!("couldn't update dhcp host entry - no <ip> element found in network '{network}'"))?;
    if entry.get("ip").is_some_and(|address| address.contains(':') != is_ipv6(ip)) {
        let cause = "the address family of a host entry IP must match the address family of the dhcp element's parent";
        return Err(cause.to_owned());
    }

    let entries = &mut ip.entry("dhcp").children;
    let agrees = |other: &Element, key: &str| entry.get(key).is_some() && entry.get(key) == other.get(key);
    let sharing_a_key = entries.iter().position(|other| HOST_KEYS.iter().any(|key| agrees(other, key)));
    let [mac, name, address] = HOST_KEYS.map(|key| entry.get(key).unwrap_or("(null)"));
    match (call.text("command"), sharing_a_key) {
        ("add" | "add-last", None) => entries.push(entry.clone()),
        ("add" | "add-last", Some(_)) => {
            let host = format!("<host mac='{mac}' name='{name}' ip='{address}'/>");
            return Err(format!("there is an existing dhcp host entry in network '{network}' that matches \"{host}\""));
        }
        ("modify", Some(index)) => entries[index] = entry.clone(),
        ("modify", None) => {
            let host = format!("\"mac='{mac}'\" \"name='{name}'\" \"ip='{address}'\"");
            return Err(format!("couldn't locate an existing dhcp host entry with {host} in network '{network}'"));
        }
        ("delete", _) => {
            let is_meant = |other: &Element| HOST_KEYS.iter().all(|key| entry.get(key).is_none() || agrees(other, key));
            let index = entries.iter().position(|other| other.name == "host" && is_meant(other));
            entries.remove(index.ok_or(format!("couldn't locate a matching dhcp host entry in network '{network}'"))?);
        }
        (other, _) => return Err(format!("unrecognized command name '{other}'")),
    }
    drop_empty_dhcp(ip);
    Ok(xml)
}

fn is_ipv6(ip: &Element) -> bool {
    gateway(ip).is_some_and(|gateway| gateway.addr().is_ipv6())
}
