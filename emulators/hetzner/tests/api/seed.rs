use serde_json::json;
use talos_cloud_emulator_world::{Claim, MachineId, Running};

use crate::{Api, id};

#[tokio::test]
async fn what_a_file_names_is_made_once_and_belongs_to_no_client() {
    let api = Api::start().await;
    let block = json!({
        "location": "ash", "network": "corp", "networkRange": "10.8.0.0/16", "publicIpv4": false, "firewall": 4711,
        "floatingIp": "api", "dns": {"zone": "example.com"}, "images": {"amd64": "815"},
    });
    let file = json!({"name": "lab", "talos": {"version": "1.13.9"}, "hetzner": block});
    (0..2).for_each(|_| api.hetzner.seed(&file));
    assert_eq!(api.hetzner.inventory(), []);

    let networks = api.get("/networks").await.ok()["networks"].take();
    let [network] = &networks.as_array().unwrap()[..] else { panic!("{networks}") };
    let subnet = &network["subnets"][0];
    assert_eq!([&subnet["ip_range"], &subnet["network_zone"]], ["10.8.1.0/24", "us-east"]);
    assert_eq!(network["routes"], json!([{"destination": "0.0.0.0/0", "gateway": "10.8.0.2"}]));
    assert_eq!(api.fetch("firewall", 4711).await["rules"][1]["port"], "50000");
    assert_eq!(api.get("/floating_ips?name=api").await.ok()["floating_ips"][0]["home_location"]["name"], "ash");
    assert_eq!(api.get("/zones/example.com").await.ok()["zone"]["record_count"], 4);
    let machine = api.machine(api.server("a", json!({"image": 815})).await).await;
    assert!(matches!(machine.running, Running::Talos { version, .. } if version == "v1.13.9"));
}

#[tokio::test]
async fn without_dns_the_endpoints_names_lead_to_the_best_address_there_is() {
    let api = Api::start().await;
    let endpoint = json!({"host": "api.example.com", "privateHost": "api.internal"});
    api.hetzner.seed(&json!({"name": "lab", "endpoint": endpoint, "hetzner": {"network": "net"}}));
    let network = id(&api.get("/networks").await.ok()["networks"][0]);
    let mut servers = Vec::new();
    for (name, role) in [("a", "controlplane"), ("b", "controlplane"), ("c", "worker")] {
        let labels = json!({"talos-cloud/cluster": "lab", "talos-cloud/role": role});
        let settings = json!({"networks": [network], "labels": labels, "public_net": {"enable_ipv6": false}});
        servers.push(api.server(name, settings).await);
    }
    let records = || json!(["api.example.com", "api.internal"].map(|name| api.world.resolve_all(name)));
    assert_eq!(records(), json!([["198.18.0.1", "198.18.0.2"], ["10.0.1.1", "10.0.1.2"]]));

    let labels = json!({"talos-cloud/cluster": "lab"});
    api.create("floating_ip", json!({"type": "ipv4", "home_location": "fsn1", "labels": labels})).await;
    let (machine, token) = (MachineId(servers[0]), api.hetzner.token().to_owned());
    api.world.mover("hcloud").unwrap().prepare(&Claim { machine, address: [10, 0, 1, 100].into(), token }).unwrap();
    assert_eq!(records(), json!([["198.18.200.1"], ["10.0.1.100"]]));
}
