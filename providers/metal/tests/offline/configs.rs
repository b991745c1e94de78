use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use talos_cloud_core::yaml;
use talos_cloud_sdk::Cluster;
use talos_cloud_tools::Tool;
use tokio::process::Command;

use crate::{CP, cluster, load};

/// A node's documents.
struct Config(Vec<Value>);

impl Config {
    fn at(&self, pointer: &str) -> &Value {
        self.0[0].pointer(pointer).unwrap_or(&Value::Null)
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|document| document["kind"] == kind).collect()
    }
}

/// Each node's config, once the real talosctl has accepted it for metal.
async fn render(cluster: Cluster) -> BTreeMap<String, Config> {
    let talosctl = talos_cloud_tools::pinned(Tool::Talosctl).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut configs = BTreeMap::new();
    for (name, text) in cluster.render().await.unwrap() {
        let file = folder.path().join(name.as_str());
        std::fs::write(&file, text.expose()).unwrap();
        let mut validate = Command::new(&talosctl);
        let verdict = validate.args(["validate", "--strict", "--mode=metal", "--config"]).arg(file).output().await;
        assert!(verdict.as_ref().unwrap().status.success(), "{name}: {verdict:?}");
        let documents = yaml::parse(name.as_str(), text.expose()).unwrap();
        configs.insert(name.to_string(), Config(documents.iter().map(|each| each.read().unwrap()).collect()));
    }
    configs
}

#[tokio::test]
async fn the_homelab_example_has_a_vip_and_what_longhorn_needs() {
    let example = load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/homelab/talos-cloud.yaml")).unwrap();
    assert_eq!(example.validate().unwrap().warnings, [""; 0]);
    let configs = render(example).await;
    assert_eq!(Vec::from_iter(configs.keys()), ["cp-1", "cp-2", "cp-3"]);
    let schematic = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";
    for config in configs.values() {
        let installer = format!("factory.talos.dev/metal-installer/{schematic}:v1.14.0");
        assert_eq!(config.at("/machine/install/image"), &installer);
        assert_eq!(config.at("/cluster/controlPlane/endpoint"), "https://192.0.2.10:6443");
        assert_eq!(config.at("/cluster/allowSchedulingOnControlPlanes"), true);
        assert_eq!(config.all("Layer2VIPConfig")[0]["name"], "192.0.2.10");
        assert_eq!(config.all("UserVolumeConfig")[0]["name"], "longhorn");
    }
}

#[tokio::test]
async fn a_node_has_its_own_disks_labels_and_patches() {
    let keys = r#"
        workers: {storage: {labels: {tier: slow, rack: a}, taints: ["storage=yes:NoSchedule"]}},
        metal: {
          vip: 192.0.2.10,
          installerImage: "registry.example.com:5000/installer:v1.14.0",
          dataDisks: [{name: data, disk: /dev/disk/by-id/wwn-0x5000}],
          nodes: [
            {name: a, ip: 192.0.2.11, role: controlplane, interface: bond0.20},
            {name: nas, ip: 192.0.2.30, role: worker, pool: storage, labels: {rack: b},
             patches: [{machine: {sysctls: {vm.nr_hugepages: "1024"}}}],
             installDisk: {serial: 0123, model: "Samsung *", minSize: 100GB},
             dataDisks: [{name: media, disk: {model: 'WD "Red" \ *', wwid: naa.5, minSize: 1TiB, maxSize: 8TB}}]}]}"#;
    let configs = render(cluster(keys).unwrap()).await;
    let (a, nas) = (&configs["a"], &configs["nas"]);
    let selector = |config: &Config| config.all("UserVolumeConfig")[0]["provisioning"]["diskSelector"]["match"].clone();

    assert_eq!(a.at("/machine/install/disk"), "/dev/vda");
    assert_eq!(a.at("/machine/install/image"), "registry.example.com:5000/installer:v1.14.0");
    assert_eq!(a.all("Layer2VIPConfig")[0]["link"], "bond0.20");
    let path = r#""/dev/disk/by-id/wwn-0x5000""#;
    assert_eq!(selector(a), format!("!system_disk && (disk.dev_path == {path} || {path} in disk.symlinks)"));
    assert!(a.at("/machine/sysctls").is_null());

    assert!(nas.at("/machine/install/disk").is_null() && nas.all("Layer2VIPConfig").is_empty());
    let wanted = json!({"serial": "0123", "model": "Samsung *", "size": ">= 100000000000"});
    assert_eq!(nas.at("/machine/install/diskSelector"), &wanted);
    assert_eq!(nas.at("/machine/nodeLabels"), &json!({"rack": "b", "tier": "slow"}));
    assert_eq!(nas.at("/machine/sysctls/vm.nr_hugepages"), "1024");
    assert_eq!(nas.all("UserVolumeConfig").len(), 1);
    let conditions = [
        r#"!system_disk && disk.transport != "" && !disk.cdrom"#,
        r#"glob("WD \"Red\" \\ *", disk.model) && glob("naa.5", disk.wwid)"#,
        "disk.size >= 1099511627776u && disk.size <= 8000000000000u",
    ];
    assert_eq!(selector(nas), conditions.join(" && "));
}

#[tokio::test]
async fn the_endpoint_is_the_blocks_or_the_files_host_or_the_bootstrap_nodes() {
    let b = |keys| format!("nodes: [{CP}, {{name: b, ip: 192.0.2.12, role: controlplane{keys}}}]");
    let (host, plain, marked) = ("endpoint: {host: api.example.com}", b(""), b(", bootstrap: true"));
    for (keys, endpoint) in [
        (format!("{host}, metal: {{endpoint: 'https://LB.example.com:8443/', {plain}}}"), "lb.example.com:8443"),
        (format!("metal: {{endpoint: 'https://[2001:db8::1]', {plain}}}"), "[2001:db8::1]:443"),
        (format!("{host}, metal: {{vip: 192.0.2.10, {plain}}}"), "192.0.2.10:6443"),
        (format!("{host}, metal: {{{plain}}}"), "api.example.com:6443"),
        (format!("metal: {{{plain}}}"), "192.0.2.11:6443"),
        (format!("metal: {{{marked}}}"), "192.0.2.12:6443"),
    ] {
        let configs = cluster(&keys).unwrap().render().await.unwrap();
        let line = format!("endpoint: https://{endpoint}\n");
        assert!(configs.iter().all(|(_, text)| text.expose().contains(&line)), "{keys}");
    }
}

#[tokio::test]
async fn the_kubelet_etcd_and_flannel_are_pinned_to_the_listed_address() {
    let ipv6 = "{name: a, ip: '2001:DB8:0::11', role: controlplane, interface: enp1s0.20}";
    let dual = "network: {podSubnets: [10.244.0.0/16, 'fd00:1::/56'], serviceSubnets: [10.96.0.0/12, 'fd00:2::/112']}";
    let (flannel_v4, flannel_v6) =
        ("flannel.alpha.coreos.com/node-public-ip", "flannel.alpha.coreos.com/node-public-ipv6");
    for (keys, kubelet, annotations) in [
        (format!("metal: {{nodes: [{CP}]}}"), json!(["192.0.2.11/32"]), json!({flannel_v4: "192.0.2.11"})),
        (
            format!("{dual}, metal: {{nodes: [{CP}]}}"),
            json!(["192.0.2.11/32", "::/0"]),
            json!({flannel_v4: "192.0.2.11"}),
        ),
        (
            format!("metal: {{vip: '2001:db8::10', nodes: [{ipv6}]}}"),
            json!(["2001:db8::11/128"]),
            json!({flannel_v6: "2001:db8::11"}),
        ),
    ] {
        let config = &render(cluster(&keys).unwrap()).await["a"];
        assert_eq!(config.at("/machine/kubelet/nodeIP/validSubnets"), &kubelet);
        assert_eq!(config.at("/cluster/etcd/advertisedSubnets"), &json!([kubelet[0]]));
        assert_eq!(config.at("/machine/nodeAnnotations"), &annotations);
    }
}

#[tokio::test]
async fn ipv6_nodes_get_ipv6_ranges_and_keep_their_router() {
    let node = "{name: a, ip: '2001:db8::11', role: controlplane, interface: enp1s0.20}";
    let config = &render(cluster(&format!("metal: {{vip: '2001:db8::10', nodes: [{node}]}}")).unwrap()).await["a"];
    assert_eq!(config.at("/cluster/controlPlane/endpoint"), "https://[2001:db8::10]:6443");
    assert_eq!(config.at("/cluster/network/podSubnets"), &json!(["fd00:10:244::/56"]));
    assert_eq!(config.at("/cluster/network/serviceSubnets"), &json!(["fd00:10:96::/112"]));
    assert_eq!(config.at("/machine/sysctls"), &json!({"net/ipv6/conf/enp1s0.20/accept_ra": "2"}));
}
