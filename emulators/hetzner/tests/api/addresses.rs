//! Floating and alias IPs, and the way out for a server with no public IPv4.

use serde_json::json;
use talos_cloud_emulator_world::{Claim, MachineId, Protocol};

use crate::Api;

fn claim(server: u64, address: &str, token: &str) -> Claim {
    Claim { machine: MachineId(server), address: address.parse().unwrap(), token: token.to_owned() }
}

#[tokio::test]
async fn a_floating_ip_stays_in_its_zone_and_must_be_free_to_be_deleted() {
    let api = Api::start().await;
    let near = api.server("a", json!({"location": "hel1"})).await;
    let far = api.server("b", json!({"location": "ash", "server_type": "cpx11"})).await;
    let without_ipv4 = api.server("c", json!({"public_net": {"enable_ipv4": false}})).await;
    assert_eq!(api.post("/floating_ips", json!({"type": "ipv4"})).await.invalid_field(), "home_location");
    let ip = api.create("floating_ip", json!({"type": "ipv4", "home_location": "fsn1"})).await;
    for server in [far, without_ipv4] {
        assert_eq!(api.act("floating_ip", ip, "assign", json!({"server": server})).await.invalid_field(), "server");
    }
    api.act("floating_ip", ip, "assign", json!({"server": near})).await.ok();
    assert_eq!(api.delete("floating_ip", ip).await.error(), (422, "must_be_unassigned"));
    api.delete("server", near).await.ok();
    assert_eq!(api.act("floating_ip", ip, "unassign", json!({})).await.error(), (422, "service_error"));
    assert_eq!(api.delete("floating_ip", ip).await.status, 204);
}

#[tokio::test]
async fn a_client_cannot_take_anothers_alias_but_talos_strips_both_servers() {
    let api = Api::start().await;
    let network = api.network().await;
    let [one, other] =
        [api.server("a", json!({"networks": [network]})).await, api.server("b", json!({"networks": [network]})).await];
    let change = async |server, aliases: &[&str]| {
        api.act("server", server, "change_alias_ips", json!({"network": network, "alias_ips": aliases})).await
    };
    change(one, &["10.0.0.100", "10.0.0.101"]).await.ok();
    change(other, &["10.0.0.102"]).await.ok();
    for taken in ["10.0.0.100", "10.0.0.1", "10.0.0.3", "10.0.9.9"] {
        assert_eq!(change(other, &[taken]).await.error(), (422, "ip_not_available"), "{taken}");
    }

    let (talos, claim) = (api.world.mover("hcloud").unwrap(), claim(other, "10.0.0.100", api.hetzner.token()));
    let aliases = async |server| api.fetch("server", server).await["private_net"][0]["alias_ips"].take();
    talos.acquire(&claim).unwrap();
    assert_eq!([aliases(one).await, aliases(other).await], [json!([]), json!(["10.0.0.100"])]);
    talos.release(&claim).unwrap();
    assert_eq!(aliases(other).await, json!([]));
}

#[tokio::test]
async fn talos_needs_a_token_that_may_write_and_an_address_of_the_project() {
    let api = Api::start().await;
    let (server, talos) = (api.server("a", json!({})).await, api.world.mover("hcloud").unwrap());
    let ip = api.create("floating_ip", json!({"type": "ipv4", "home_location": "fsn1"})).await;
    let address = api.fetch("floating_ip", ip).await["ip"].as_str().unwrap().to_owned();
    assert!(talos.prepare(&claim(server, &address, "wrong")).unwrap_err().contains("unauthorized"));
    assert!(talos.acquire(&claim(server, &address, api.hetzner.read_only_token())).unwrap_err().contains("readonly"));
    assert!(talos.acquire(&claim(server, "203.0.113.9", api.hetzner.token())).unwrap_err().contains("is not found"));

    let claim = claim(server, &address, api.hetzner.token());
    talos.acquire(&claim).and(talos.release(&claim)).unwrap();
    assert_eq!(api.fetch("floating_ip", ip).await["server"], server, "Talos never unassigns one");
}

#[tokio::test]
async fn a_default_route_leads_out_only_while_its_gateway_runs() {
    let api = Api::start().await;
    let network = api.network().await;
    api.act("network", network, "add_route", json!({"destination": "0.0.0.0/0", "gateway": "10.0.0.3"})).await.ok();
    let private = json!({"networks": [network], "public_net": {"enable_ipv4": false, "enable_ipv6": false}});
    let server = api.server("private", private).await;
    let link = api.machine(server).await.links.remove(0);
    assert_eq!((link.name.as_str(), link.addresses), ("eth0", vec![[10, 0, 0, 2].into()]));
    api.world.set_default_route(MachineId(server), "eth0", true);
    let gets_out = async || api.world.has_egress(api.machine(server).await.id, Protocol::Tcp, 443);
    assert!(!gets_out().await);
    let gateway = api.server("nat", json!({"networks": [network]})).await;
    assert!(gets_out().await);
    api.act("server", gateway, "poweroff", json!({})).await.ok();
    assert!(!gets_out().await);
}
