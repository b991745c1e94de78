//! What an adoption must leave to its owner.

use reqwest::Method;
use russh::keys::PublicKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde_json::json;
use talos_cloud_core::spec::{Host, Role};
use talos_cloud_core::{ClusterId, Environment, NodeName, Owner, Plugin, RunningCluster, RunningNode};
use talos_cloud_hetzner::Hetzner;

use crate::lab::{Lab, ONE_NODE, spec};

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
