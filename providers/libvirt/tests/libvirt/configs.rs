use std::collections::BTreeSet;

use serde_json::{Value, json};
use talos_cloud_core::{Layout, Plugin, yaml};
use talos_cloud_libvirt::Libvirt;
use talos_cloud_sdk::Environment;

use crate::Project;

fn layout(name: &str) -> Layout {
    Libvirt.layout(Project::new().definition(name, "").unwrap().spec()).unwrap()
}

/// The documents of the control plane and of the worker.
async fn render(keys: &str) -> [Vec<Value>; 2] {
    let (project, keys) =
        (Project::new(), format!("controlPlane: {{count: 1}}\nworkers: {{general: {{count: 1}}}}\n{keys}"));
    let configs = project.cluster(&keys, Environment::default()).unwrap().render().await.unwrap();
    let documents = |text| yaml::parse("config", text).unwrap().iter().map(|node| node.read().unwrap()).collect();
    [0, 1].map(|index| documents(configs[index].1.expose()))
}

fn of_kind<'a>(documents: &'a [Value], kind: &str) -> Vec<&'a Value> {
    documents.iter().filter(|document| document["kind"] == kind).collect()
}

/// Existing clusters hold these addresses. They come from `printf lab | sha256sum`, which starts with a51146d380.
#[test]
fn the_default_subnets_of_a_name_never_change() {
    let Layout { node_subnets, reserved_subnets, node_endpoint, .. } = layout("lab");
    assert_eq!(node_subnets[0].to_string(), "10.205.17.0/24");
    assert_eq!(reserved_subnets[0].1.to_string(), "fda5:1146:d380::/64");
    assert_eq!(node_endpoint.unwrap().to_string(), "10.205.17.2");
}

#[test]
fn clusters_with_no_settings_get_subnets_of_their_own() {
    let names = ["lab", "lab-two", "lab.two", "prod", "staging", "dev", "test", "home", "talos-cloud"];
    let subnets: BTreeSet<_> = names.iter().map(|name| layout(name).node_subnets).collect();
    assert_eq!(subnets.len(), names.len());
}

#[tokio::test]
async fn control_planes_hold_the_vip_and_all_are_pinned_to_the_subnet() {
    let [control_plane, worker] = render("libvirt: {subnets: [10.1.0.0/24, 'fd00::/64'], vip: 10.1.0.200}").await;
    let vip = json!({"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": "10.1.0.200", "link": "eth0"});
    assert_eq!(of_kind(&control_plane, "Layer2VIPConfig"), [&vip]);
    assert!(of_kind(&worker, "Layer2VIPConfig").is_empty());
    assert_eq!(control_plane[0]["cluster"]["etcd"]["advertisedSubnets"], json!(["10.1.0.0/24"]));
    for config in [&control_plane[0], &worker[0]] {
        assert_eq!(config["cluster"]["controlPlane"]["endpoint"], "https://10.1.0.200:6443");
        assert_eq!(config["machine"]["kubelet"]["nodeIP"]["validSubnets"], json!(["10.1.0.0/24"]));
        assert!(config["machine"]["install"]["image"].as_str().unwrap().contains("/nocloud-installer/"));
        assert!(config["cluster"]["externalCloudProvider"].is_null());
    }
}

#[tokio::test]
async fn dual_stack_on_a_bridge_with_a_data_disk_for_workers() {
    let [control_plane, worker] = render(
        "network: {podSubnets: [10.244.0.0/16, 'fd00:1::/56'], serviceSubnets: [10.96.0.0/12, 'fd00:2::/112']}
libvirt:
  subnets: ['2001:db8::/64', 192.168.1.0/24]
  bridge: {name: br0, range: 192.168.1.200-192.168.1.220}
  dataDisks: [{name: longhorn, sizeGb: 50, pools: [general]}]",
    )
    .await;
    let machine = &worker[0]["machine"];
    assert_eq!(machine["kubelet"]["nodeIP"]["validSubnets"], json!(["192.168.1.0/24", "2001:db8::/64"]));
    assert_eq!(machine["sysctls"]["net.ipv6.conf.eth0.accept_ra"], "2");
    assert_eq!(worker[0]["cluster"]["controlPlane"]["endpoint"], "https://192.168.1.200:6443");

    assert!(of_kind(&control_plane, "UserVolumeConfig").is_empty());
    let [volume] = of_kind(&worker, "UserVolumeConfig")[..] else { panic!("the worker needs one user volume") };
    assert_eq!(volume["name"], "longhorn");
    assert_eq!(volume["provisioning"]["diskSelector"]["match"], "'/dev/disk/by-id/virtio-longhorn' in disk.symlinks");
}
