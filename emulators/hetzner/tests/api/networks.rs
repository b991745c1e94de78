use serde_json::json;
use talos_cloud_emulator_hetzner::Options;

use crate::{Api, FOREVER, server};

#[tokio::test]
async fn address_plans_are_checked() {
    let api = Api::start().await;
    for range in ["198.18.0.0/16", "10.0.0.0/25", "10.0.0.1/16", "172.0.0.0/8"] {
        assert_eq!(api.post("/networks", json!({"name": "n", "ip_range": range})).await.invalid_field(), "ip_range");
    }
    let network = api.network().await;
    let subnets = [
        ("10.1.0.0/24", "eu-central", "ip_range"),
        ("10.0.0.128/25", "eu-central", "ip_range"),
        ("10.0.1.0/24", "us-east", "network_zone"),
    ];
    for (range, zone, field) in subnets {
        let subnet = json!({"type": "cloud", "ip_range": range, "network_zone": zone});
        assert_eq!(api.act("network", network, "add_subnet", subnet).await.invalid_field(), field);
    }
    let routes = [("10.0.0.0/25", "10.0.0.2", "destination"), ("0.0.0.0/0", "10.0.0.1", "gateway")];
    for (destination, gateway, field) in routes {
        let route = json!({"destination": destination, "gateway": gateway});
        assert_eq!(api.act("network", network, "add_route", route).await.invalid_field(), field);
    }
}

#[tokio::test]
async fn concurrent_edits_conflict() {
    let api = Api::start().await;
    let network = api.network().await;
    api.hetzner.set_options(Options { action_time: FOREVER, ..Options::INSTANT });
    let subnet = json!({"type": "cloud", "network_zone": "eu-central"});
    api.act("network", network, "add_subnet", subnet.clone()).await.ok();
    assert_eq!(api.act("network", network, "add_subnet", subnet).await.error(), (409, "conflict"));
}

#[tokio::test]
async fn a_private_address_shows_only_once_it_is_attached() {
    let api = Api::start().await;
    let network = api.network().await;
    let created = api.post("/servers", server("a", json!({"networks": [network]}))).await.ok();
    assert_eq!(created["server"]["private_net"], json!([]));
    let machine = api.machine(crate::id(&created["server"])).await;
    assert_eq!((machine.links[1].name.as_str(), machine.links[1].addresses[0]), ("eth1", [10, 0, 0, 2].into()));
}

#[tokio::test]
async fn reserved_taken_and_foreign_addresses_are_refused() {
    let api = Api::start().await;
    let network = api.network().await;
    let first = api.server("a", json!({"networks": [network]})).await;
    let second = api.server("b", json!({})).await;
    for ip in ["10.0.0.1", "10.0.0.2", "10.0.0.255", "10.0.9.9"] {
        let reply = api.act("server", second, "attach_to_network", json!({"network": network, "ip": ip})).await;
        assert_eq!(reply.error(), (422, "ip_not_available"), "{ip}");
    }
    let again = api.act("server", first, "attach_to_network", json!({"network": network})).await;
    assert_eq!(again.error(), (422, "server_already_attached"));
    let abroad = server("c", json!({"networks": [network], "location": "ash", "server_type": "cpx11"}));
    assert_eq!(api.post("/servers", abroad).await.error(), (422, "no_subnet_available"));
}

#[tokio::test]
async fn a_network_takes_100_servers_and_the_quota_a_builder_more() {
    let api = Api::start().await;
    let network = api.network().await;
    for index in 0..100 {
        api.server(&format!("s{index}"), json!({"networks": [network]})).await;
    }
    let reply = api.post("/servers", server("extra", json!({"networks": [network]}))).await;
    assert_eq!(reply.error(), (403, "resource_limit_exceeded"));
    api.server("builder", json!({})).await;
}

#[tokio::test]
async fn deleting_a_network_detaches_whatever_is_on_it() {
    let api = Api::start().await;
    let network = api.network().await;
    let stranger = api.server("a", json!({"networks": [network]})).await;
    assert_eq!(api.delete("network", network).await.status, 204);
    assert_eq!(api.machine(stranger).await.links.len(), 1);
}
