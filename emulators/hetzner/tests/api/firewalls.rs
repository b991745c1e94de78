use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Protocol, Source, Verdict};

use crate::{Api, FOREVER, with};

fn rule(settings: Value) -> Value {
    with(json!({"direction": "in", "protocol": "tcp", "port": "50000", "source_ips": ["192.0.2.0/24"]}), settings)
}

fn nodes() -> Value {
    json!([{"type": "label_selector", "label_selector": {"selector": "node"}}])
}

#[tokio::test]
async fn malformed_rules_are_refused() {
    let api = Api::start().await;
    let cases = [
        (json!({"source_ips": ["192.0.2.1/24"]}), "rules[0].source_ips"),
        (json!({"source_ips": ["192.0.2.1"]}), "rules[0].source_ips[0]"),
        (json!({"source_ips": []}), "rules[0].source_ips"),
        (json!({"port": "9-1"}), "rules[0].port"),
        (json!({"protocol": "icmp"}), "rules[0].port"),
        (json!({"direction": "out"}), "rules[0].destination_ips"),
    ];
    for (settings, field) in cases {
        assert_eq!(
            api.post("/firewalls", json!({"name": "f", "rules": [rule(settings)]})).await.invalid_field(),
            field
        );
    }
}

#[tokio::test]
async fn ipv6_blocks_come_back_in_canonical_form() {
    let api = Api::start().await;
    let rules = [rule(json!({"source_ips": ["2001:0DB8:0:0::/64"]}))];
    let firewall = api.create("firewall", json!({"name": "f", "rules": rules})).await;
    assert_eq!(api.fetch("firewall", firewall).await["rules"][0]["source_ips"], json!(["2001:db8::/64"]));
}

#[tokio::test]
async fn rules_decide_what_reaches_a_server() {
    let api = Api::start().await;
    let firewall = api.create("firewall", json!({"name": "f", "rules": [rule(json!({}))]})).await;
    let server = api.server("a", json!({"firewalls": [{"firewall": firewall}]})).await;
    let dropped = async |port| {
        let address = (api.machine(server).await.links[0].addresses[0], port).into();
        api.world.route(Source::Operator(DEFAULT_OPERATOR), address, Protocol::Tcp) == Verdict::Dropped
    };
    assert_eq!((dropped(50000).await, dropped(6443).await), (false, true));
    api.act("firewall", firewall, "set_rules", json!({"rules": [rule(json!({"port": "6443"}))]})).await.ok();
    assert_eq!((dropped(50000).await, dropped(6443).await), (true, false));
}

#[tokio::test]
async fn a_server_that_relies_on_a_selector_boots_unprotected() {
    let api = Api::start().await;
    api.create("firewall", json!({"name": "f", "apply_to": nodes()})).await;
    let early = api.server("a", json!({"labels": {"node": ""}})).await;
    assert!(api.machine(early).await.firewall.is_some());
    api.hetzner.set_options(Options { selector_lag: FOREVER, ..Options::INSTANT });
    let late = api.server("b", json!({"labels": {"node": ""}})).await;
    assert_eq!(api.machine(late).await.firewall, None);
}

#[tokio::test]
async fn a_firewall_is_in_use_for_a_while_after_its_server_is_gone() {
    let api = Api::start().await;
    let firewall = api.create("firewall", json!({"name": "f"})).await;
    api.hetzner.set_options(Options { selector_lag: FOREVER, ..Options::INSTANT });
    let server = api.server("a", json!({"firewalls": [{"firewall": firewall}]})).await;
    api.delete("server", server).await.ok();
    assert_eq!(api.delete("firewall", firewall).await.error(), (422, "resource_in_use"));
}

#[tokio::test]
async fn a_selector_keeps_a_firewall_in_use_even_if_it_matches_nothing() {
    let api = Api::start().await;
    let firewall = api.create("firewall", json!({"name": "f", "apply_to": nodes()})).await;
    assert_eq!(api.delete("firewall", firewall).await.error(), (422, "resource_in_use"));
    api.act("firewall", firewall, "remove_from_resources", json!({"remove_from": nodes()})).await.ok();
    assert_eq!(api.delete("firewall", firewall).await.status, 204);
}
