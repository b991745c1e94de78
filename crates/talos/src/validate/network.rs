//! The documents that configure links, addresses, names and the firewall.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use talos_cloud_core::spec::overlap;

use super::field::distinct;
use super::formats::{
    ADDRESS, Format, KEY_OF_32_BYTES, PREFIX, SUBNET_FILTER, URL_WITH_HOST, WEB_URL, ZONED_ADDRESS, format,
};
use super::{Field, cel};
use crate::compatibility::Release;
use crate::go;

const SPECIFIED: Format =
    format("another address than 0.0.0.0 or `::`; a default route leaves `destination` out", |text| {
        !text.split('/').next().and_then(|address| address.parse::<IpAddr>().ok()).is_some_and(|ip| ip.is_unspecified())
    });
const HOSTNAME: Format = format("a hostname of up to 63 characters before the first dot", |text| {
    (1..=63).contains(&text.find('.').unwrap_or(text.len()))
});
const LINK_NAME: Format = format("a link name of up to 15 characters, with no space, `/` or `:`", |text| {
    let is_odd = |letter: char| letter.is_whitespace() || letter.is_control() || "/:".contains(letter);
    text.len() <= 15 && !matches!(text, "." | "..") && !text.contains(is_odd)
});
const ALIAS: Format = format("a name, or a prefix followed by `%d`", |text| {
    text.split_once('%').is_none_or(|(prefix, verb)| !prefix.is_empty() && verb == "d")
});
const RULE_PRIORITY: Format = format("a priority other than 0, 32500, 32766 and 32767", |text| {
    go::parse_digits::<u32>(text).is_some_and(|priority| ![0, 32500, 32766, 32767].contains(&priority))
});

pub(super) fn check(kind: &str, document: &Field) {
    let (name, get) = (document.get("name"), |path| document.get(path));
    match kind {
        "LinkConfig" | "BridgeConfig" | "DummyLinkConfig" => link(document),
        "BondConfig" => {
            link(document);
            get("links").required();
            get("bondMode").required();
        }
        "VLANConfig" => {
            link(document);
            get("vlanID").required().between(1..=4094);
            get("parent").required();
        }
        "VRFConfig" => {
            link(document);
            let is_reserved = !go::is_digits(get("table").text());
            get("table").refuse_if(is_reserved, "must be a number from 1 to 252");
        }
        "VethConfig" => {
            for end in [document, &get("peer")] {
                link(end);
                end.get("name").required().is(LINK_NAME);
            }
        }
        "WireguardConfig" => wireguard(document),
        "LinkAliasConfig" => {
            if document.since(Release::V1_13) {
                name.is(ALIAS);
            }
            cel::check(get("selector.match").required(), cel::LINK);
        }
        "DHCPv4Config" | "DHCPv6Config" => {
            let agree = get("duidRaw").is_set() == (get("clientIdentifier").text() == "duid");
            get("duidRaw").refuse_if(!agree, "and `clientIdentifier: duid` go together");
        }
        "Layer2VIPConfig" | "HCloudVIPConfig" => {
            name.is(ZONED_ADDRESS);
            get("link").required();
            get("apiToken").if_exists().as_ref().map(Field::required);
        }
        "BlackholeRouteConfig" => _ = name.is(PREFIX),
        "RoutingRuleConfig" => {
            name.is(RULE_PRIORITY);
            let goes_nowhere = get("table").text() == "unspec" && matches!(get("action").text(), "" | "unicast");
            document.refuse_if(goes_nowhere, "needs a `table`, or an `action` other than unicast");
            get("fwMask").unset_if(!get("fwMark").is_set(), "without `fwMark`");
        }
        "StaticHostConfig" => {
            name.is(ZONED_ADDRESS);
            get("hostnames").required();
        }
        "KubeSpanConfig" => {
            get("mtu").at_least(1280);
            get("filters.endpoints").each_is(SUBNET_FILTER);
        }
        "HostnameConfig" => hostname(document),
        "ResolverConfig" if document.since(Release::V1_14) => resolver(document),
        "TimeSyncConfig" => time(document),
        "NetworkRuleConfig" => firewall_rule(document),
        "TCPProbeConfig" | "HTTPProbeConfig" => probe(document),
        "BGPInstanceConfig" => bgp(document),
        _ => {}
    }
}

fn link(link: &Field) {
    for address in link.get("addresses").items() {
        address.get("address").required().is(SPECIFIED);
    }
    for route in link.get("routes").items() {
        for key in ["destination", "gateway", "source"] {
            route.get(key).is(SPECIFIED);
        }
    }
}

fn wireguard(document: &Field) {
    link(document);
    document.get("privateKey").required().is(KEY_OF_32_BYTES);
    document.get("listenPort").between(0..=65535);
    for peer in document.get("peers").items() {
        peer.get("publicKey").required().is(KEY_OF_32_BYTES);
        peer.get("presharedKey").is(KEY_OF_32_BYTES);
        peer.get("persistentKeepaliveInterval").not_negative();
    }
}

fn hostname(document: &Field) {
    let (auto, hostname) = (document.get("auto"), document.get("hostname"));
    let is_automatic = auto.one_of(&["stable", "off"]).text() == "stable";
    auto.refuse_if(is_automatic && hostname.is_set(), "must be off while there is a `hostname`");
    let may_go_without = is_automatic || (auto.exists() && document.since_patches(9, 3));
    hostname
        .is(HOSTNAME)
        .longest(253)
        .refuse_if(!hostname.is_set() && !may_go_without, "or `auto: stable` is required");
}

fn resolver(document: &Field) {
    let dns = document.get("hostDNS");
    for key in ["forwardKubeDNSToHost", "resolveMemberNames"] {
        dns.get(key).unset_if(!dns.get("enabled").is_set(), "unless host DNS is `enabled`");
    }
    for server in document.get("nameservers").items() {
        server.get("address").required();
        let agree = server.get("protocol").exists() == server.get("tlsServerName").exists();
        server.get("tlsServerName").refuse_if(!agree, "and the protocols DoT and DoH go together");
    }
}

fn time(document: &Field) {
    document.get("bootTimeout").not_negative();
    document.get("ptp").absent_if(document.get("ntp").exists(), "together with `ntp`");
    if document.get("ntp.useNTS").is_set() {
        document.get("ntp.servers").each_is(format("a host name, for NTS", |text| !(ADDRESS.accepts)(text)));
    }
}

fn firewall_rule(document: &Field) {
    let bounds = |ports: &Field| {
        let range = ports.text().split_once('-').and_then(|(low, high)| low.parse().ok().zip(high.parse().ok()));
        range.unwrap_or((ports.int(), ports.int()))
    };
    let mut ranges = document.get("portSelector.ports").required().items();
    ranges.sort_by_key(bounds);
    let mut previous = -1;
    for range in ranges {
        let (low, high) = bounds(&range);
        range.refuse_if(low > high, "ends before it starts").refuse_if(low <= previous, "overlaps another range");
        previous = high;
    }
    document.get("portSelector.protocol").required();
    for rule in document.get("ingress").items() {
        rule.get("subnet").required();
    }
}

fn probe(document: &Field) {
    document.get("interval").not_negative();
    document.get("timeout").not_negative();
    document.get("failureThreshold").at_least(0);
    match document.get("url").if_exists() {
        Some(url) => _ = url.required().is(WEB_URL).is(URL_WITH_HOST),
        None => _ = document.get("endpoint").required(),
    }
}

fn bgp(document: &Field) {
    document.get("localASN").required();
    document.get("routerID").is(format("an IPv4 address", |text| text.parse::<Ipv4Addr>().is_ok()));
    let neighbors = document.get("neighbors").items();
    for neighbor in &neighbors {
        neighbor.needs_exactly_one(&["address", "link"]);
        neighbor.get("bfd").absent_if(document.get("vrf").is_set(), "in a VRF");
        for key in ["holdTime", "bfd.transmitInterval", "bfd.receiveInterval"] {
            neighbor.get(key).not_negative();
        }
    }
    distinct(neighbors.iter().flat_map(|neighbor| [neighbor.get("address"), neighbor.get("link")]));

    let mut imported: Vec<IpNet> = Vec::new();
    for import in document.get("importRoutes").unique_by("bgpInstance").items() {
        let source = import.get("bgpInstance");
        source.required().refuse_if(source.text() == document.get("name").text(), "must be another instance");
        for field in import.get("prefixes").required().items() {
            let Some(prefix) = go::parse_prefix(field.required().text()) else { continue };
            let overlaps = imported.iter().any(|other| overlap(*other, prefix));
            field
                .refuse_if(prefix != prefix.trunc(), "has host bits set")
                .refuse_if(overlaps, "overlaps another prefix");
            imported.push(prefix);
        }
    }
}
