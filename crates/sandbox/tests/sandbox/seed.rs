use talos_cloud_sandbox::hetzner;
use talos_cloud_sandbox::world::{DEFAULT_OPERATOR, Protocol, Source, Verdict};

use super::*;

#[tokio::test]
async fn seeding_twice_makes_each_machine_once_and_its_names_lead_to_loopback() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    sandbox.seed(&metal_file()).unwrap();
    sandbox.seed(&metal_file()).unwrap();

    let [machine] = &sandbox.world().machines()[..] else { panic!("{:?}", sandbox.world().machines()) };
    assert_eq!(sandbox.loopback_of_host("192.0.2.11"), sandbox.world().loopback(machine.id));
    std::net::TcpStream::connect((sandbox.loopback_of_host("192.0.2.11").unwrap(), 50000)).expect("it listens at once");
    assert!(sandbox.loopback_of_host("kube.example.com").unwrap().is_loopback());
    assert_eq!(sandbox.loopback_of_host("other.example.com"), None);
    assert_eq!(sandbox.inventory(), []);
}

#[tokio::test]
async fn only_the_chosen_provider_is_seeded_and_its_pool_is_not_in_the_inventory() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    let mut file = metal_file();
    (file["provider"], file["libvirt"]) = (json!("libvirt"), json!({"pool": "mine"}));
    sandbox.seed(&file).unwrap();
    let variables = sandbox.variables(None).unwrap();
    virsh(&variables, "vol-create-as mine disk 0").await;
    sandbox.seed(&file).unwrap();

    assert_eq!(sandbox.world().machines(), []);
    assert!(virsh(&variables, "vol-list mine").await.contains("disk"));
    let inventory = json!([{"provider": "libvirt", "kind": "volume", "id": "/srv/libvirt/mine/disk", "name": "disk"}]);
    assert_eq!(json!(sandbox.inventory()), inventory);
}

#[tokio::test]
async fn only_a_private_bootstrap_puts_the_caller_on_the_clusters_network() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    let mut file = json!({"name": "lab", "provider": "hetzner", "hetzner": {"network": 7}});
    sandbox.seed(&file).unwrap();
    sandbox.hetzner().set_options(hetzner::Options::INSTANT);
    let server = json!({"name": "lab-cp-1", "server_type": "cx23", "image": "debian-13", "networks": [7]});
    let request = http().post(format!("{}/servers", sandbox.hetzner().endpoint())).json(&server);
    assert_eq!(request.bearer_auth(sandbox.hetzner().token()).send().await.unwrap().status(), 201);

    let (caller, node) = (Source::Operator(DEFAULT_OPERATOR), ([10, 0, 1, 1], 50000).into());
    sandbox.seed(&file).unwrap();
    assert_eq!(sandbox.world().route(caller, node, Protocol::Tcp), Verdict::Dropped);
    file["endpoint"] = json!({"bootstrap": "privateIp"});
    sandbox.seed(&file).unwrap();
    let Verdict::Delivered { loopback, .. } = sandbox.world().route(caller, node, Protocol::Tcp) else {
        panic!("dropped")
    };
    assert_eq!(sandbox.loopback_of_host("10.0.1.1").unwrap(), loopback.ip());
}

#[tokio::test]
async fn clusters_that_share_a_network_each_find_their_subnet() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(dir.path()).await.unwrap();
    for (name, subnet) in [("a", "10.0.1.0/24"), ("b", "10.0.2.0/24"), ("a", "10.0.1.0/24")] {
        let block = json!({"network": 7, "nodeSubnet": subnet});
        sandbox.seed(&json!({"name": name, "provider": "hetzner", "hetzner": block})).unwrap();
    }
    let request = http().get(format!("{}/networks/7", sandbox.hetzner().endpoint()));
    let reply = request.bearer_auth(sandbox.hetzner().token()).send().await.unwrap();
    let reply: serde_json::Value = reply.json().await.unwrap();
    let subnets = reply["network"]["subnets"].as_array().unwrap().iter().map(|it| it["ip_range"].as_str().unwrap());
    assert_eq!(subnets.collect::<Vec<_>>(), ["10.0.1.0/24", "10.0.2.0/24"]);
}
