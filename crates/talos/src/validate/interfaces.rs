//! `machine.network.interfaces`.

use std::collections::HashMap;

use ipnet::IpNet;

use super::Field;
use super::formats::{ADDRESS, Format, KEY_OF_32_BYTES, PREFIX, format};
use crate::go;

/// Unlike in a [`PREFIX`], the length may start with zeros.
const CIDR: Format = format(PREFIX.description, |text| {
    let parts = text.split_once('/').and_then(|(address, length)| address.parse().ok().zip(go::parse_digits(length)));
    parts.is_some_and(|(address, length)| IpNet::new(address, length).is_ok())
});
const ADDRESS_OR_CIDR: Format =
    format("an IP address, with or without a prefix length", |text| (ADDRESS.accepts)(text) || (CIDR.accepts)(text));
const PEER_ENDPOINT: Format = format("a host and a port, such as example.com:51820", |text| {
    go::split_host_port(text).is_some_and(|(host, _)| !host.contains(':') || go::parse_address(host).is_some())
});

pub(super) fn check(interfaces: &Field) {
    let interfaces = interfaces.filled_items();
    let mut owners = HashMap::new();
    for interface in &interfaces {
        let name = interface.get("interface").text();
        let (bond, bridge) = (interface.get("bond"), interface.get("bridge"));
        bridge.absent_if(bond.exists(), "together with `bond`");
        bond.get("deviceSelectors").excludes(&bond.get("interfaces"));
        for member in [bond, bridge].iter().flat_map(|group| group.get("interfaces").items()) {
            let is_taken = owners.insert(member.text(), name).is_some_and(|owner| owner != name);
            member.refuse_if(is_taken, "already belongs to another bond or bridge");
        }
        for link in interface.get("vlans").filled_items().iter().chain([interface]) {
            link.get("vip").absent_if(link.on_worker(), "on a worker");
        }
    }
    for interface in interfaces.iter().filter(|interface| !interface.get("ignore").is_set()) {
        device(interface, owners.contains_key(interface.get("interface").text()));
    }
}

fn device(interface: &Field, is_member: bool) {
    interface.needs_exactly_one(&["interface", "deviceSelector"]);
    let selector = interface.get("deviceSelector");
    selector.refuse_if(selector.exists() && !selector.is_set(), "is empty");
    for link in interface.get("vlans").items().iter().chain([interface]) {
        link.get("cidr").is(ADDRESS_OR_CIDR).excludes(link.get("addresses").each_is(ADDRESS_OR_CIDR));
    }
    for key in ["dhcp", "cidr", "addresses", "vip"] {
        interface.get(key).unset_if(is_member, "on a member of a bond or bridge");
    }
    if let Some(vip) = interface.get("vip").if_exists() {
        vip.get("ip").required().is(ADDRESS);
    }
    for route in interface.get("routes").filled_items() {
        let (network, gateway) = (route.get("network").is(CIDR).is_set(), route.get("gateway").is(ADDRESS).is_set());
        route.refuse_if(!network && !gateway, "needs a `network` or a `gateway`");
        route.get("source").is(ADDRESS);
    }
    interface.get("bond").if_exists().inspect(bond);
    interface.get("wireguard").if_exists().inspect(wireguard);
}

fn bond(bond: &Field) {
    const MODES: [&str; 7] =
        ["balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"];
    let mode = bond.get("mode").one_of(&MODES).text();
    bond.get("xmitHashPolicy").one_of(&["layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4"]);
    bond.get("lacpRate").one_of(&["slow", "fast"]);
    bond.get("arpValidate").one_of(&["none", "active", "backup", "all", "filter", "filter-active", "filter-backup"]);
    bond.get("arpAllTargets").one_of(&["any", "all"]);
    bond.get("primaryReselect").one_of(&["always", "better", "failure"]);
    bond.get("failOverMac").one_of(&["none", "active", "follow"]);
    bond.get("adSelect").one_of(&["stable", "bandwidth", "count"]);

    let interval = bond.get("miimon").int();
    for delay in ["updelay", "downdelay"].map(|key| bond.get(key)) {
        delay.refuse_if(
            delay.is_set() && delay.int().checked_rem(interval) != Some(0),
            "must be a multiple of `miimon`",
        );
    }
    for unsupported in ["arpIPTarget", "adActorSystem"] {
        bond.get(unsupported).unset_if(true, "here, as Talos does not support it");
    }
    let (is_lacp, is_adaptive) = (mode == "802.3ad", matches!(mode, "balance-tlb" | "balance-alb"));
    for (key, is_allowed) in [
        ("lacpRate", is_lacp),
        ("adActorSysPrio", is_lacp),
        ("adUserPortKey", is_lacp),
        ("arpValidate", !is_lacp && !is_adaptive),
        ("arpInterval", !is_lacp && !is_adaptive),
        ("primary", is_adaptive || mode == "active-backup"),
        ("tlbDynamicLb", is_adaptive),
        ("packetsPerSlave", matches!(mode, "" | "balance-rr") || bond.get("packetsPerSlave").int() == 1),
    ] {
        bond.get(key).unset_if(!is_allowed, "in this bond `mode`");
    }
}

fn wireguard(wireguard: &Field) {
    wireguard.get("privateKey").required().is(KEY_OF_32_BYTES);
    for peer in wireguard.get("peers").filled_items() {
        peer.get("publicKey").required().is(KEY_OF_32_BYTES);
        peer.get("endpoint").is(PEER_ENDPOINT);
        peer.get("allowedIPs").each_is(CIDR);
    }
}
