use talos_cloud_emulator_world::NetworkId;

use super::*;
use crate::config::tests::{control_plane, parse, release, text, worker};

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn links() -> [Link; 2] {
    let private = LinkKind::Private { network: NetworkId(1), gateway: ip("10.0.0.1") };
    let public = vec![ip("203.0.113.2"), ip("2001:db8::2")];
    [
        Link { name: "eth0".into(), addresses: public, kind: LinkKind::Public, default_route: true },
        Link { name: "eth1".into(), addresses: vec![ip("10.0.1.2")], kind: private, default_route: false },
    ]
}

#[test]
fn unpinned_the_kubelet_and_etcd_take_the_public_address() {
    let unpinned = control_plane("", "");
    assert_eq!(kubelet_addresses(&unpinned, &links()), [ip("203.0.113.2")]);
    assert_eq!(etcd_address(&unpinned, &links()), Some(ip("203.0.113.2")));

    let pinned = control_plane(
        "kubelet: {nodeIP: {validSubnets: [10.0.1.0/24, '2001:db8::/32']}}",
        "etcd: {advertisedSubnets: ['!203.0.113.2']}",
    );
    assert_eq!(kubelet_addresses(&pinned, &links()), [ip("10.0.1.2"), ip("2001:db8::2")]);
    assert_eq!(etcd_address(&pinned, &links()), Some(ip("10.0.1.2")));
    assert!(kubelet_addresses(&worker("kubelet: {nodeIP: {validSubnets: [10.9.0.0/16]}}", ""), &links()).is_empty());
}

#[test]
fn flannel_takes_the_default_routes_link_unless_told_otherwise() {
    let address = |arguments: &[&str]| flannel_address(arguments, &links(), &["10.244.0.0/16".parse().unwrap()]);
    assert_eq!(address(&[]), Ok(ip("203.0.113.2")));
    assert_eq!(address(&["--iface-can-reach=10.0.0.1"]), Ok(ip("10.0.1.2")));
    assert_eq!(address(&["--iface-can-reach=192.168.0.1"]), Ok(ip("203.0.113.2")));
    assert_eq!(address(&["--iface", "eth1"]), Ok(ip("10.0.1.2")));
    assert!(address(&["--iface=enp7s0"]).is_err());
}

#[test]
fn flannel_needs_every_pod_family_on_its_link() {
    let pods = ["10.244.0.0/16", "fd00::/56"].map(|range| range.parse().unwrap());
    let outcome = flannel_address(&["--iface-can-reach=10.0.0.1"], &links(), &pods);
    assert_eq!(outcome.unwrap_err(), "failed to find IPv6 address for interface eth1");
}

#[test]
fn a_link_document_ends_default_dhcp_but_not_the_platforms() {
    let addressed = |machine, documents: &[&str]| {
        let config = parse(&text("worker", machine, "", documents));
        links().map(|link| has_ipv4(&config, "hcloud", &link))
    };
    let dummy = "kind: DummyLinkConfig, name: dummy0";
    assert_eq!(addressed("", &[]), [true, true]);
    assert_eq!(addressed("", &[dummy]), [true, false]);
    assert_eq!(addressed("", &["kind: HCloudVIPConfig, name: 10.0.1.9, link: eth1, apiToken: t"]), [true, true]);
    assert_eq!(addressed("", &[dummy, "kind: DHCPv4Config, name: eth1"]), [true, true]);
    assert_eq!(addressed("", &["kind: LinkConfig, name: eth1, addresses: [{address: 10.0.1.2/32}]"]), [true, true]);
    assert_eq!(addressed("network: {interfaces: [{interface: eth1, mtu: 1400}]}", &[]), [true, false]);
    assert_eq!(addressed("network: {interfaces: [{interface: eth1, dhcp: true}]}", &[]), [true, true]);
    assert_eq!(addressed("network: {interfaces: [{interface: eth0}]}", &[]), [true, true]);
}

#[test]
fn the_default_time_server_needs_a_key_exchange_from_1_14() {
    let needs_it = |machine, version| {
        time_sync_flows(&worker(machine, ""), "hcloud", &release(version)).contains(&(Protocol::Tcp, 4460))
    };
    assert!(needs_it("", "v1.14.0"));
    assert!(!needs_it("", "v1.13.9") && !needs_it("time: {servers: [ntp.example.com]}", "v1.14.0"));
}

#[test]
fn oracles_own_time_server_needs_no_egress() {
    let flows = |machine| time_sync_flows(&worker(machine, ""), "oracle", &release("v1.14.0"));
    assert!(flows("").is_empty());
    assert!(flows("time: {servers: [ntp.example.com]}").contains(&(Protocol::Udp, 123)));
}

#[test]
fn an_endpoints_name_resolves_through_the_config_before_dns() {
    assert_eq!(resolve_endpoint(&worker("", ""), |_| Vec::new()).unwrap_err(), "lookup api.example.com: no such host");
    let listed = worker("network: {extraHostEntries: [{ip: 10.0.1.9, aliases: [api.example.com]}]}", "");
    assert_eq!(resolve_endpoint(&listed, |_| vec![ip("10.0.1.1")]), Ok(vec![(ip("10.0.1.9"), 6443).into()]));
    let document = "kind: StaticHostConfig, name: 10.0.1.8, hostnames: [api.example.com]";
    let listed = parse(&text("worker", "", "", &[document]));
    assert_eq!(resolve_endpoint(&listed, |_| vec![ip("10.0.1.1")]), Ok(vec![(ip("10.0.1.8"), 6443).into()]));
}

#[test]
fn a_default_route_counts_only_through_its_own_links_gateway() {
    let routed = |machine: &str, documents: &[&str]| {
        adds_default_route(&parse(&text("worker", machine, "", documents)), &links()[1])
    };
    let legacy = |link, route| format!("network: {{interfaces: [{{interface: {link}, routes: [{{{route}}}]}}]}}");
    assert!(routed(&legacy("eth1", "network: 0.0.0.0/0, gateway: 10.0.0.1"), &[]));
    assert!(routed("", &["kind: LinkConfig, name: eth1, routes: [{gateway: 10.0.0.1}]"]));
    assert!(!routed(&legacy("eth0", "network: 0.0.0.0/0, gateway: 10.0.0.1"), &[]));
    assert!(!routed(&legacy("eth1", "network: 0.0.0.0/0, gateway: 10.0.0.2"), &[]));
    assert!(!routed(&legacy("eth1", "network: 10.9.0.0/16, gateway: 10.0.0.1"), &[]));
}

#[test]
fn a_hetzner_vip_has_two_spellings_and_needs_its_link() {
    let legacy = "network: {interfaces: [{interface: eth1, vip: {ip: 10.0.1.9, hcloud: {apiToken: one}}}]}";
    let documents = [
        "kind: HCloudVIPConfig, name: 203.0.113.9, link: eth0, apiToken: two",
        "kind: HCloudVIPConfig, name: 10.0.1.8, link: enp7s0, apiToken: three",
    ];
    let found = vips(&parse(&text("controlplane", legacy, "", &documents)), &links());
    let found: Vec<_> = found.iter().map(|vip| (vip.link.as_str(), vip.hcloud_token.as_deref())).collect();
    assert_eq!(found, [("eth0", Some("two")), ("eth1", Some("one"))]);
}
