use serde_json::{Value, json};
use talos_cloud_emulator_world::MachineId;
use tokio::net::TcpListener;

use crate::{Api, eventually, with};

fn service(port: u16) -> Value {
    let check = json!({"protocol": "tcp", "port": 6443, "interval": 3, "timeout": 2, "retries": 2});
    json!({"protocol": "tcp", "listen_port": port, "destination_port": 6443, "proxyprotocol": false, "health_check": check})
}

fn balancer(settings: Value) -> Value {
    with(json!({"name": "lb", "load_balancer_type": "lb11", "location": "fsn1", "services": [service(6443)]}), settings)
}

fn target(server: u64, private: bool) -> Value {
    json!({"type": "server", "server": {"id": server}, "use_private_ip": private})
}

#[tokio::test]
async fn a_firewall_fails_the_check_of_a_public_target_but_not_of_a_private_one() {
    let api = Api::start().await;
    let network = api.network().await;
    let firewall = api.create("firewall", json!({"name": "f"})).await;
    let settings = json!({"networks": [network], "firewalls": [{"firewall": firewall}], "labels": {"cp": ""}});
    let (private, public) = (api.server("a", settings.clone()).await, api.server("b", settings).await);
    let listen = |server| TcpListener::bind((api.world.loopback(MachineId(server)).unwrap(), 6443));
    let _listeners = (listen(private).await.unwrap(), listen(public).await.unwrap());
    let targets = [target(private, true), target(public, false)];
    let id = api.create("load_balancer", balancer(json!({"network": network, "targets": targets}))).await;
    eventually("both checks", async || {
        let targets = api.fetch("load_balancer", id).await["targets"].take();
        let status = |index: usize| &targets[index]["health_status"][0]["status"];
        (status(0) == "healthy" && status(1) == "unhealthy").then_some(())
    })
    .await;
}

#[tokio::test]
async fn private_targets_need_a_shared_network() {
    let api = Api::start().await;
    let (network, server) = (api.network().await, api.server("a", json!({})).await);
    let id = api.create("load_balancer", balancer(json!({}))).await;
    let add = async || api.act("load_balancer", id, "add_target", target(server, true)).await;
    assert_eq!(add().await.error(), (422, "load_balancer_not_attached_to_network"));
    api.act("load_balancer", id, "attach_to_network", json!({"network": network})).await.ok();
    assert_eq!(add().await.error(), (422, "resolve_cloud_private_targets_error"));
    api.act("server", server, "attach_to_network", json!({"network": network})).await.ok();
    add().await.ok();
    assert_eq!(add().await.error(), (422, "target_already_defined"));
}

#[tokio::test]
async fn a_selector_target_follows_servers_as_they_come_and_go() {
    let api = Api::start().await;
    let targets = json!([{"type": "label_selector", "label_selector": {"selector": "cp"}}]);
    api.create("load_balancer", balancer(json!({"targets": targets}))).await;
    let server = api.server("a", json!({"labels": {"cp": ""}})).await;
    api.server("b", json!({})).await;
    let backends = || api.world.balancers()[0].backends.iter().map(|it| it.machine.0).collect::<Vec<_>>();
    assert_eq!(backends(), [server]);
    api.delete("server", server).await.ok();
    api.get("/servers").await.ok();
    assert!(backends().is_empty());
}

#[tokio::test]
async fn services_are_limited_by_port_and_type() {
    let api = Api::start().await;
    let id = api.create("load_balancer", balancer(json!({"services": (1..=5).map(service).collect::<Value>()}))).await;
    let act = async |action, body| api.act("load_balancer", id, action, body).await;
    assert_eq!(act("add_service", service(5)).await.error(), (412, "source_port_already_used"));
    assert_eq!(act("add_service", service(6)).await.error(), (403, "resource_limit_exceeded"));
    let hasty = json!({"listen_port": 1, "health_check": {"interval": 1}});
    assert_eq!(act("update_service", hasty).await.invalid_field(), "health_check.interval");
    act("change_type", json!({"load_balancer_type": "lb21"})).await.ok();
    act("add_service", service(6)).await.ok();
    let smaller = act("change_type", json!({"load_balancer_type": "lb11"})).await;
    assert_eq!(smaller.error(), (422, "invalid_load_balancer_type"));
}

#[tokio::test]
async fn the_public_interface_can_be_switched_off_and_deleting_is_an_action() {
    let api = Api::start().await;
    let id = api.create("load_balancer", balancer(json!({"network": api.network().await}))).await;
    api.act("load_balancer", id, "disable_public_interface", json!({})).await.ok();
    assert_eq!(api.fetch("load_balancer", id).await["public_net"]["enabled"], false);
    assert!(api.world.balancers()[0].public_addresses.is_empty());
    let deleted = api.delete("load_balancer", id).await;
    assert_eq!((deleted.status, &deleted.body["action"]["status"]), (201, &json!("running")));
    assert_eq!(api.hetzner.inventory().len(), 1, "only the network is left");
}
