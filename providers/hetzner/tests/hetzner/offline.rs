use schemars::SchemaGenerator;
use talos_cloud_core::{ErrorClass, Layout, Plugin, Result};
use talos_cloud_hetzner::Hetzner;

use crate::lab::{assert_says, spec};

fn layout(keys: &str) -> Result<Layout> {
    Hetzner.layout(&spec("lab", keys))
}

fn addresses(block: &str) -> String {
    let Layout { node_subnets, endpoints, flannel_args, .. } = layout(block).unwrap();
    format!("{} {} {}", node_subnets[0], endpoints.unwrap().nodes, flannel_args.join(" "))
}

#[test]
fn the_address_plan_follows_from_the_range() {
    assert_eq!(addresses(""), "10.0.1.0/24 10.0.1.254 --iface-can-reach=10.0.0.1");
    assert_eq!(addresses("hetzner:"), addresses(""));
    assert_eq!(
        addresses("hetzner: {networkRange: 172.16.0.0/12}"),
        "172.16.1.0/24 172.16.1.254 --iface-can-reach=172.16.0.1"
    );
    assert_eq!(
        addresses("hetzner: {networkRange: 192.168.7.0/24}"),
        "192.168.7.0/24 192.168.7.254 --iface-can-reach=192.168.7.1"
    );
    assert_eq!(addresses("hetzner: {nodeSubnet: 10.0.8.16/28}"), "10.0.8.16/28 10.0.8.30 --iface-can-reach=10.0.0.1");
}

#[test]
fn both_gateways_are_kept_from_pods_and_services() {
    let reserved: Vec<_> = layout("").unwrap().reserved_subnets.iter().map(|(_, range)| range.to_string()).collect();
    assert_eq!(reserved, ["10.0.0.1/32", "172.31.1.1/32"]);
}

#[test]
fn the_template_and_its_commented_keys_state_the_defaults() {
    let uncommented = Hetzner.template().replace("\n  # ", "\n  ");
    assert_eq!(addresses(Hetzner.template()), addresses(""));
    assert_eq!(addresses(&uncommented), addresses(""));
    let mut generator = SchemaGenerator::default();
    Hetzner.schema(&mut generator);
    let keys = generator.definitions()["Hetzner"]["properties"].as_object().unwrap().keys();
    assert_eq!(keys.filter(|key| uncommented.contains(&format!("\n  {key}: "))).count(), 6);
}

#[test]
fn mistakes_in_the_block_are_refused_at_their_key() {
    for (block, words) in [
        ("networkRange: 100.64.0.0/16", "not a private range"),
        ("networkRange: 10.0.0.0/7", "not a private range"),
        ("networkRange: 10.0.0.0/25", "at least a /24"),
        ("networkRange: 10.0.0.1/16", "host bits"),
        ("networkRange: 'fd00::/48'", "only IPv4"),
        ("networkRange: 172.31.0.0/16", "172.31.1.1"),
        ("nodeSubnet: 10.1.0.0/24", "not inside the network 10.0.0.0/16"),
        ("nodeSubnet: 10.0.1.0/29", "room for 4 nodes, not 6"),
        ("nodeSubnet: 10.0.1.0/31", "room for 0 nodes"),
        ("nodeSubnet: 10.0.1.0/32", "room for 0 nodes"),
        ("aliasIp: 10.0.2.5", "not an address that nodes may have in 10.0.1.0/24"),
        ("aliasIp: 10.0.1.254", "not an address that nodes may have"),
        ("aliasIp: maybe", "not true, false or an IPv4 address"),
        ("network: ''", "expected a name"),
        ("pools: {web: {location: hel1}}", "there is no pool `web`"),
        ("pools: {cp: {location: []}}", "empty list"),
        ("dns: {zone: example.com}", "is a name in example.com"),
        ("dns: {zone: example.com, ttl: 59}", "from 60"),
        ("routes: [{destination: 8.8.8.0/24, gateway: 10.0.0.2}]", "0.0.0.0/0 or a private range"),
        ("routes: [{destination: 10.0.0.0/20, gateway: 10.0.0.2}]", "overlaps the node subnet"),
        ("routes: [{destination: 10.244.5.0/24, gateway: 10.0.0.2}]", "overlaps the pod range"),
        ("routes: [{destination: 0.0.0.0/0, gateway: 10.0.0.1}]", "a server's address"),
        ("routes: [{destination: 0.0.0.0/0, gateway: 10.1.0.2}]", "a server's address"),
        ("firewallRules: [{protocol: tcp, cidrs: [0.0.0.0/0]}]", "needs a `port`"),
        ("firewallRules: [{protocol: tcp, port: 90-80, cidrs: [0.0.0.0/0]}]", "is not a port"),
        ("firewallRules: [{protocol: tcp, port: 0, cidrs: [0.0.0.0/0]}]", "is not a port"),
        ("firewallRules: [{protocol: gre, port: 1, cidrs: [0.0.0.0/0]}]", "only TCP and UDP"),
        ("firewallRules: [{protocol: udp, port: 1, cidrs: []}]", "1 to 100"),
        ("firewallRules: [{protocol: tcp, port: any, cidrs: [0.0.0.0/0]}]", "opens the Talos API"),
        ("locaton: hel1", "did you mean `location`"),
    ] {
        let error = layout(&format!("hetzner:\n  {block}")).unwrap_err();
        assert_says(&error, &["test.yaml:5:", words]);
        assert_eq!(error.class(), ErrorClass::Input);
    }
}

#[test]
fn admin_ranges_that_admit_nobody_from_the_internet_get_a_warning() {
    let warnings = |ranges| layout(&format!("network: {{adminCidrs: [{ranges}]}}")).unwrap().warnings.len();
    assert_eq!(["192.168.1.20, 10.0.0.0/8", "192.168.1.20, auto", "192.0.2.7"].map(warnings), [1, 0, 0]);
}

#[test]
fn sizes_past_hetzners_limits_are_refused() {
    assert!(layout("workers: {general: {count: 96}}").is_ok());
    assert_says(&layout("workers: {general: {count: 97}}").unwrap_err(), &["test.yaml:4:11", "100 members"]);
    assert!(layout("workers: {general: {count: 97}}\nhetzner: {loadBalancer: false}").is_ok());
    assert_says(&layout("workers: {general: {autoscale: {min: 0, max: 97}}}").unwrap_err(), &["100 members"]);
    let rules = |count, ranges: u8| {
        let ranges: Vec<_> = (0..ranges).map(|host| format!("192.0.2.{host}")).collect();
        let rules: String =
            (1..=count).map(|port| format!("{{protocol: tcp, port: {port}, cidrs: {ranges:?}}},")).collect();
        layout(&format!("hetzner: {{firewallRules: [{rules}]}}"))
    };
    let routed = "workers: {general: {count: 96}}
addons: {cilium: {nativeRouting: true}}
hetzner: {routes: [{destination: 0.0.0.0/0, gateway: 10.0.0.2}, {destination: 192.168.0.0/24, gateway: 10.0.0.2}]}";
    assert_says(&layout(routed).unwrap_err(), &["101 routes"]);
    assert!(rules(47, 10).is_ok());
    assert_says(&rules(48, 1).unwrap_err(), &["48 rules"]);
    assert_says(&rules(5, 100).unwrap_err(), &["506 ranges"]);
    let pools: String = (0..50).map(|pool| format!("\n  p{pool}: {{count: 1}}")).collect();
    assert_says(&layout(&format!("workers:{pools}")).unwrap_err(), &["51 placement groups"]);
    let ranges: Vec<_> = (0..=100).map(|host| format!("192.0.2.{host}")).collect();
    assert_says(&layout(&format!("network: {{adminCidrs: {ranges:?}}}")).unwrap_err(), &["101 ranges"]);
}

#[test]
fn every_problem_is_reported_at_once() {
    let keys =
        "workers: {general: {count: 200}}\nhetzner: {networkRange: 11.0.0.0/16, nodeSubnet: 'fd00::/64', zone: a}";
    assert_eq!(layout(keys).unwrap_err().problems().count(), 4);
}

#[test]
fn nodes_that_could_not_get_out_or_in_are_refused() {
    const NAT: &str = "routes: [{destination: 0.0.0.0/0, gateway: 10.0.0.2}]";
    for (block, words) in [
        ("publicIpv4: false".to_owned(), "no other way out"),
        ("pools: {general: {publicIpv4: false}}".to_owned(), "pool `general` has no public IPv4"),
        (format!("publicIpv4: false, floatingIp: true, {NAT}"), "a floating IP needs"),
        (
            format!("loadBalancer: false, floatingIp: true, pools: {{general: {{publicIpv4: false}}}}, {NAT}"),
            "cannot know",
        ),
        ("firewall: mine, firewallRules: [{protocol: icmp, cidrs: [0.0.0.0/0]}]".to_owned(), "never changed"),
    ] {
        assert_says(&layout(&format!("hetzner: {{{block}}}")).unwrap_err(), &[words]);
    }
    assert!(layout(&format!("hetzner: {{publicIpv4: false, {NAT}}}")).is_ok());
    let outbound = "hetzner: {firewallRules: [{direction: out, protocol: udp, port: any, cidrs: [0.0.0.0/0]}]}";
    assert!(matches!(&layout(outbound).unwrap().warnings[..], [only] if only.contains("HTTPS")));
}

#[test]
fn settings_that_would_not_do_what_they_seem_to_get_a_warning() {
    for (keys, words) in [
        ("network: {kubernetesApiCidrs: [192.0.2.1]}", "does not cover the load balancer"),
        ("network: {adminCidrs: [192.0.2.1]}\nhetzner: {firewall: mine}", "guards only the image's builder"),
        (
            "talos: {diskEncryption: {kms: 'https://kms.example.com'}}\nhetzner: {network: a, publicIpv4: false}",
            "key server",
        ),
    ] {
        let warnings = layout(keys).unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
    }
}
