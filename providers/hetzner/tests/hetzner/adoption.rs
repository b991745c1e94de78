//! What an adoption must leave to its owner.

use reqwest::Method;
use russh::keys::PublicKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde_json::json;
use talos_cloud_core::spec::{Host, Role};
use talos_cloud_core::{ClusterId, Environment, NodeName, Owner, Plugin, RunningCluster, RunningNode};
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_hetzner::Hetzner;

use crate::lab::{Lab, ONE_NODE, POLL, spec};

#[tokio::test]
async fn a_key_that_only_has_the_name_of_the_cluster_is_not_marked_or_in_the_way() {
    let lab = Lab::with_cached_image().await;
    let key = PublicKey::new(Ed25519Keypair::from_seed(&[7; 32]).public.into(), "").to_openssh().unwrap();
    lab.call(Method::POST, "ssh_keys", json!({"name": "lab", "public_key": key})).await;
    let (before, keys) = (lab.cloud.inventory(), format!("{ONE_NODE}\nhetzner: {{adopted: {{}}}}"));
    lab.up(&keys).await.unwrap();
    assert_eq!(lab.plan(&keys).await.unwrap().lines(), [""; 0]);

    let environment = Environment::new(lab.variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
    let spec = spec("lab", &keys);
    let scout = Hetzner.scout(&spec, &environment).await.unwrap().unwrap();
    let (name, machine) = (NodeName::new("lab-cp-1").unwrap(), scout.candidates().remove(0).machine);
    let endpoint = (Host::Address(machine.private.unwrap()), 6443);
    let node = RunningNode { name, role: Role::ControlPlane, pool: "cp".to_owned(), machine, system_disk: None };
    let running = RunningCluster { nodes: vec![node], endpoint, moving: Vec::new() };
    let owner = Owner::new(spec.name.clone(), ClusterId::new("id-of-lab").unwrap());
    assert_eq!(scout.marks(&spec, &owner, &running).unwrap(), []);

    lab.down(false).await.unwrap();
    assert_eq!(lab.cloud.inventory(), before);
}

#[tokio::test]
async fn a_new_server_waits_for_the_kept_address_that_a_deleted_one_still_holds() {
    let (lab, keys) = (Lab::with_cached_image().await, format!("{ONE_NODE}\nhetzner: {{adopted: {{}}}}"));
    let labels =
        json!({"talos-cloud/cluster": "lab", "talos-cloud/cluster-id": "id-of-lab", "talos-cloud/name": "lab-cp-1"});
    let kept = json!({"name": "kept", "type": "ipv4", "location": "fsn1", "labels": labels});
    let kept = lab.call(Method::POST, "primary_ips", kept).await["primary_ip"].take();
    let former = json!({
        "name": "former", "server_type": "cpx22", "image": "debian-13", "location": "fsn1", "public_net": {"ipv4": kept["id"]},
    });
    lab.call(Method::POST, "servers", former).await;
    let planned = lab.plan(&keys).await.unwrap();

    lab.cloud.set_options(Options { action_time: POLL * 50, ..Options::INSTANT });
    lab.delete("servers", "former").await;
    lab.cloud.set_options(Options::INSTANT);
    planned.apply().await.unwrap();
    assert_eq!(lab.get("servers", "lab-cp-1").await["public_net"]["ipv4"]["ip"], kept["ip"]);
}
