//! Each test leaves out a rule, route or address, sees the flow fail, and then adds it.

use serde_json::json;
use talos_cloud_emulator_world::Protocol::{Tcp, Udp};
use talos_cloud_emulator_world::Source;

use crate::site::{ADMIN, Site, admit, let_out, route};
use crate::with;

const VCN: &str = "172.16.0.0/16";

#[tokio::test]
async fn neighbours_need_an_egress_rule_and_an_ingress_rule_for_flannels_own_port() {
    let site = Site::start().await;
    let group = site.group(&[admit(Udp, 8472, VCN)]).await;
    let (one, other) = (site.node(&site.public, &[&group]).await, site.node(&site.private, &[&group]).await);
    let passes = |port| site.passes(one.source(), other.private(), port, Udp);
    assert!(!passes(8472));
    site.add_rule(&group, let_out("0.0.0.0/0")).await.ok();
    assert!(passes(8472) && !passes(4789));
    site.add_rule(&group, admit(Udp, 4789, VCN)).await.ok();
    assert!(passes(4789) && !site.connects(one.source(), other.private(), 4789));
}

#[tokio::test]
async fn a_group_as_a_peer_admits_its_members_at_their_private_addresses_only() {
    let site = Site::start().await;
    let (everyone, etcd) = (site.group(&[let_out("0.0.0.0/0")]).await, site.group(&[]).await);
    site.add_rule(&etcd, admit(Tcp, 2380, &etcd)).await.ok();
    let (member, other) =
        (site.node(&site.public, &[&everyone, &etcd]).await, site.node(&site.public, &[&everyone]).await);
    assert!(!site.connects(other.source(), member.private(), 2380));
    site.put(&format!("/vnics/{}", crate::id(&other.vnic)), json!({"nsgIds": [everyone, etcd]})).await.ok();
    assert!(site.connects(other.source(), member.private(), 2380));
    assert!(!site.connects(other.source(), member.public(), 2380));
}

#[tokio::test]
async fn the_operator_needs_a_rule_a_public_address_and_an_open_route() {
    let site = Site::start().await;
    let group = site.group(&[admit(Tcp, 50000, "203.0.113.0/24")]).await;
    let node = site.node(&site.public, &[&group]).await;
    let reaches = || site.connects(ADMIN, node.public(), 50000);
    assert!(!reaches());
    site.add_rule(&group, admit(Tcp, 50000, "192.0.2.0/24")).await.ok();
    assert!(reaches() && !site.connects(ADMIN, node.private(), 50000));
    assert_eq!(site.world.loopback_of(node.public()), site.world.loopback(node.machine));

    let gateway = format!("/internetGateways/{}", site.internet);
    site.put(&gateway, json!({"isEnabled": false})).await.ok();
    assert!(!reaches());
    site.put(&gateway, json!({"isEnabled": true})).await.ok();
    site.put(&format!("/routeTables/{}", site.public.table), json!({"routeRules": []})).await.ok();
    assert!(!reaches());
}

#[tokio::test]
async fn a_node_does_not_know_its_public_address() {
    let site = Site::start().await;
    let node = site.node(&site.public, &[]).await;
    let known: Vec<_> = site.world.links(node.machine).into_iter().flat_map(|link| link.addresses).collect();
    assert_eq!(known, [node.private(), node.ipv6()]);
}

#[tokio::test]
async fn egress_needs_a_rule_and_either_a_public_address_or_nat() {
    let site = Site::start().await;
    let group = site.group(&[]).await;
    let (public, private) = (site.node(&site.public, &[&group]).await, site.node(&site.private, &[&group]).await);
    let stranded = site.launch(json!({"createVnicDetails": {"assignPublicIp": false, "nsgIds": [group]}})).await;
    let egress = || [&public, &private, &stranded].map(|node| site.world.has_egress(node.machine, Tcp, 443));
    assert_eq!(egress(), [false; 3]);
    site.add_rule(&group, let_out("0.0.0.0/0")).await.ok();
    assert_eq!(egress(), [true, true, false]);
    let rules = json!({"routeRules": [route("0.0.0.0/0", &site.internet)]});
    site.put(&format!("/routeTables/{}", site.private.table), rules).await.ok();
    assert_eq!(egress(), [true, false, false]);
}

#[tokio::test]
async fn ipv6_has_its_own_rules_and_a_private_subnet_takes_no_calls() {
    let site = Site::start().await;
    let group = site.group(&[admit(Tcp, 50000, "0.0.0.0/0")]).await;
    let (public, private) = (site.node(&site.public, &[&group]).await, site.node(&site.private, &[&group]).await);
    let caller = Source::Operator("2001:db8:ffff::1".parse().unwrap());
    let reached = || [&public, &private].map(|node| site.connects(caller, node.ipv6(), 50000));
    assert_eq!(reached(), [false, false]);
    site.add_rule(&group, admit(Tcp, 50000, "::/0")).await.ok();
    assert_eq!(reached(), [true, false]);
}

#[tokio::test]
async fn a_stateless_rule_needs_one_for_the_replies() {
    let site = Site::start().await;
    let stateless = |rule| with(rule, json!({"isStateless": true}));
    let group = site.group(&[stateless(admit(Tcp, 6443, "0.0.0.0/0"))]).await;
    let node = site.node(&site.public, &[&group]).await;
    assert!(!site.connects(ADMIN, node.public(), 6443));
    site.add_rule(&group, stateless(let_out("192.0.2.0/24"))).await.ok();
    assert!(site.connects(ADMIN, node.public(), 6443));
}

#[tokio::test]
async fn lists_add_to_groups_and_the_default_list_admits_ssh_from_anywhere() {
    let site = Site::start().await;
    let node = site.node(&site.public, &[&site.group(&[admit(Tcp, 6443, "0.0.0.0/0")]).await]).await;
    let open = || [22, 6443].map(|port| site.connects(ADMIN, node.public(), port));
    assert_eq!(open(), [false, true]);
    let default = site.get(&format!("/vcns/{}", site.vcn)).await.ok()["defaultSecurityListId"].take();
    site.put(&format!("/subnets/{}", site.public.id), json!({"securityListIds": [site.list, default]})).await.ok();
    assert_eq!(open(), [true, true]);
}

#[tokio::test]
async fn seeded_subnets_have_routes_and_stay_out_of_the_inventory() {
    let site = Site::start().await;
    let (before, [public, private]) = (site.inventory(), ["ocid1.subnet.oc1..a", "ocid1.subnet.oc1..b"]);
    let subnets = json!({"public": [public], "private": [private], "loadBalancer": public});
    let file = json!({"oci": {"networkRange": "10.20.0.0/16", "subnets": subnets}});
    (0..2).for_each(|_| site.oci.seed(&file));
    assert_eq!(site.inventory(), before);
    for (subnet, is_public) in [(public, true), (private, false)] {
        let node = site.launch(json!({"createVnicDetails": {"subnetId": subnet, "assignIpv6Ip": false}})).await;
        assert!(node.private().to_string().starts_with("10.20."));
        assert!(site.world.has_egress(node.machine, Tcp, 443));
        assert_eq!(node.vnic["publicIp"].is_string(), is_public);
    }
}
