//! What can hold up a boot: an extension with no config, and encryption that does not fit the disk.

use serde_json::{Value, json};
use talos_cloud_emulator_world::Running;

use crate::lab::*;

#[tokio::test]
async fn an_image_with_tailscale_boots_only_once_that_has_its_config() {
    let lab = Lab::start().await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let schematic = json!({"customization": {"systemExtensions": {"officialExtensions": ["siderolabs/tailscale"]}}});
    let reply = client.post(format!("{}/schematics", lab.world.factory_url())).json(&schematic).send().await.unwrap();
    let schematic = reply.json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned();
    let direct = json!({"cluster": {"controlPlane": {"endpoint": "https://10.0.1.2:6443"}}});
    lab.boot(2, "v1.14.0", Some(&lab.config("cp.yaml", "controlplane", &[]).await));
    lab.boot(3, "v1.14.0", Some(&lab.config("worker.yaml", "worker", std::slice::from_ref(&direct)).await));
    lab.change(3, |machine| machine.running = Running::Talos { version: "v1.14.0".to_owned(), schematic });
    let services = eventually("kubelet Running OK", async || lab.talosctl(3, "service").await).await;
    assert!(services.contains("Waiting for extension service config"), "{services}");
    prints(lab.talosctl(3, "get machinestatus").await, "booting");

    let settings = json!({"apiVersion": "v1alpha1", "kind": "ExtensionServiceConfig", "name": "tailscale", "environment": ["TS_AUTHKEY=key"]});
    lab.config("worker.yaml", "worker", &[direct, settings]).await;
    lab.talosctl(3, "apply-config -f worker.yaml").await.unwrap();
    eventually("running", async || lab.talosctl(3, "get machinestatus").await).await;
}

#[tokio::test]
async fn encrypting_a_volume_that_exists_fails_at_the_next_boot_until_it_is_wiped() {
    let lab = Lab::start().await;
    let encrypted = |name, kind: &str| {
        let encryption = json!({"provider": "luks2", "keys": [{"slot": 0, kind: {}}]});
        json!({"apiVersion": "v1alpha1", "kind": "VolumeConfig", "name": name, "encryption": encryption})
    };
    let volume = async |n, name| lab.talosctl(n, &format!("get volumestatus {name} -o yaml")).await;
    lab.boot(2, "v1.14.0", Some(&lab.config("cp.yaml", "controlplane", &[encrypted("STATE", "nodeID")]).await));
    lab.boot(3, "v1.14.0", Some(&lab.config("tpm.yaml", "controlplane", &[encrypted("STATE", "tpm")]).await));
    eventually("encryptionProvider: luks2", async || volume(2, "STATE").await).await;
    eventually("error formatting and encrypting volume", async || volume(3, "STATE").await).await;

    lab.config("cp.yaml", "controlplane", &["STATE", "EPHEMERAL"].map(|name| encrypted(name, "nodeID"))).await;
    lab.talosctl(2, "apply-config -f cp.yaml").await.unwrap();
    prints(volume(2, "EPHEMERAL").await, "phase: ready");
    lab.talosctl(2, "reboot --wait=false").await.unwrap();
    eventually("block dev type mismatch: xfs != luks", async || volume(2, "EPHEMERAL").await).await;
    prints(lab.talosctl(2, "service").await, r#"Waiting for volume "EPHEMERAL""#);

    lab.talosctl(2, "reset --wait=false --graceful=false --reboot --system-labels-to-wipe EPHEMERAL").await.unwrap();
    eventually("encryptionProvider: luks2", async || volume(2, "EPHEMERAL").await).await;
}
