use serde_json::json;
use talos_cloud_emulator_hetzner::Shortage;

use crate::{Api, id, server};

#[tokio::test]
async fn user_data_is_limited_to_32_kib_and_never_shown() {
    let api = Api::start().await;
    let too_long = server("a", json!({"user_data": "é".repeat(16 * 1024 + 1)}));
    assert_eq!(api.post("/servers", too_long).await.invalid_field(), "user_data");
    let server = api.server("a", json!({"user_data": "x".repeat(32 * 1024)})).await;
    assert!(!api.fetch("server", server).await.to_string().contains("xxx"));
    assert_eq!(api.machine(server).await.user_data.unwrap().len(), 32 * 1024);
}

#[tokio::test]
async fn a_sold_out_type_may_or_may_not_say_so() {
    let api = Api::start().await;
    for (shortage, listed_as_available) in [(Shortage::Listed, false), (Shortage::Hidden, true)] {
        api.hetzner.sell_out("cx23", Some("fsn1"), shortage).unwrap();
        let types = api.get("/server_types?name=cx23").await.ok();
        assert_eq!(types["server_types"][0]["locations"][0]["available"], listed_as_available);
        assert_eq!(api.post("/servers", server("a", json!({}))).await.error(), (412, "resource_unavailable"));
    }
    api.server("elsewhere", json!({"location": "hel1"})).await;
    api.hetzner.restock();
    api.server("a", json!({})).await;
    assert!(api.hetzner.sell_out("cx99", None, Shortage::Listed).is_err());
}

#[tokio::test]
async fn a_type_with_a_price_may_be_retired_or_sold_elsewhere() {
    let api = Api::start().await;
    for settings in [json!({"server_type": "cx22"}), json!({"server_type": "cpx11"}), json!({"location": "ash"})] {
        assert_eq!(api.post("/servers", server("a", settings)).await.invalid_field(), "server_type");
    }
    api.server("a", json!({"server_type": "cpx11", "location": "ash"})).await;
}

#[tokio::test]
async fn a_quota_names_its_limit() {
    let api = Api::start().await;
    api.hetzner.set_quota("server", 1).unwrap();
    api.server("a", json!({})).await;
    let reply = api.post("/servers", server("b", json!({}))).await;
    assert_eq!(reply.error(), (403, "resource_limit_exceeded"));
    assert_eq!(reply.body["error"]["details"]["limits"][0]["name"], "server_limit");
}

#[tokio::test]
async fn a_snapshot_keeps_its_builders_disk_size_and_architecture() {
    let api = Api::start().await;
    let builder = api.server("builder", json!({"server_type": "cx33"})).await;
    let image = id(&api.act("server", builder, "create_image", json!({})).await.ok()["image"]).to_string();
    for (server_type, problem) in [("cx23", "disk is bigger"), ("cax41", "architectures")] {
        let reply = api.post("/servers", server("a", json!({"image": image, "server_type": server_type}))).await;
        assert_eq!(reply.invalid_field(), "image");
        assert!(reply.body.to_string().contains(problem), "{}", reply.body);
    }
    api.server("a", json!({"image": image, "server_type": "cpx22"})).await;
}

#[tokio::test]
async fn a_placement_group_takes_ten_servers_and_outlives_them() {
    let api = Api::start().await;
    let group = api.create("placement_group", json!({"name": "g", "type": "spread"})).await;
    for index in 0..10 {
        api.server(&format!("s{index}"), json!({"placement_group": group})).await;
    }
    let eleventh = api.post("/servers", server("s10", json!({"placement_group": group}))).await;
    assert_eq!(eleventh.error(), (422, "service_error"));
    assert_eq!(api.delete("placement_group", group).await.error(), (422, "service_error"));
}

#[tokio::test]
async fn primary_ips_come_and_go_with_their_server() {
    let api = Api::start().await;
    let server = api.server("a", json!({})).await;
    let public = api.fetch("server", server).await["public_net"].take();
    assert_eq!(public["ipv6"]["ip"], "2001:db8:1c1e:1::/64");
    let held: Vec<_> = api.machine(server).await.links[0].addresses.iter().map(ToString::to_string).collect();
    assert_eq!(held, ["198.18.0.1", "2001:db8:1c1e:1::1"]);
    assert_eq!(api.delete("primary_ip", id(&public["ipv4"])).await.error(), (422, "must_be_unassigned"));
    api.delete("server", server).await.ok();
    assert_eq!(api.hetzner.inventory(), []);
}

#[tokio::test]
async fn protection_stops_a_delete() {
    let api = Api::start().await;
    let server = api.server("a", json!({})).await;
    assert_eq!(
        api.act("server", server, "change_protection", json!({"delete": true})).await.invalid_field(),
        "rebuild"
    );
    api.act("server", server, "change_protection", json!({"delete": true, "rebuild": true})).await.ok();
    assert_eq!(api.delete("server", server).await.error(), (423, "protected"));
}

#[tokio::test]
async fn a_server_needs_a_hostname_and_an_interface() {
    let api = Api::start().await;
    assert_eq!(api.post("/servers", server("a_b", json!({}))).await.invalid_field(), "name");
    let isolated = json!({"public_net": {"enable_ipv4": false, "enable_ipv6": false}});
    assert_eq!(api.post("/servers", server("a", isolated)).await.invalid_field(), "public_net");
}
