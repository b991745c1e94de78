//! Configs that others have made: their secrets, and the patches that lead from ours to them.

use std::collections::BTreeSet;

use talos_cloud_core::spec::{ConfigContract, Role};
use talos_cloud_talos::{Edit, KUBERNETES_VERSION, MachineConfig, Secrets};

use crate::cluster::{Cluster, ROLES, SECRETS, V1_12, V1_13, V1_14, text};
use crate::patches::cases;
use crate::talosctl::Talosctl;

const NAMES_IN_CASES: [&str; 2] = ["192.168.10.5", "kube.example.com"];
const ALIAS: &str = "{apiVersion: v1alpha1, kind: LinkAliasConfig, name: net0, \
                     selector: {match: 'mac(link.permanent_addr) == \"00:00:5e:00:53:01\"'}}";

fn recent() -> Cluster {
    Cluster { contract: ConfigContract::V1_14, ..Cluster::on(V1_14) }
}

/// The patch, once it has been seen to leave no difference.
fn patch_between(cluster: &Cluster, ours: &MachineConfig, live: &MachineConfig, optional: &[&str]) -> String {
    let optional: BTreeSet<_> = optional.iter().map(ToString::to_string).collect();
    let patch = Edit::patch(&ours.edits_to(&live.worth_keeping(ours, &optional))).expose().to_owned();
    let version = talos_cloud_talos::compatibility::default_kubernetes(&cluster.talos).to_string();
    let mut patched = ours.clone();
    patched.patch(&cluster.patch(0, &patch.replace(KUBERNETES_VERSION, &version)).unwrap()).unwrap();
    patched.defer_to(live, &optional);
    assert_eq!(live.changed_paths(&patched), [""; 0], "{patch}");
    assert!(!live.is_revealed_by(&patch), "{patch}");
    patch
}

#[test]
fn a_patch_leads_from_any_everyday_config_to_any_other() {
    for cluster in [Cluster::on(V1_12), Cluster::on(V1_14)] {
        let patches = cases().into_iter().filter(|(name, _)| !name.starts_with("reject-")).map(|(_, patch)| patch);
        let configs: Vec<_> = patches.map(|patch| cluster.control_plane(&[&patch]).unwrap()).collect();
        let plain = cluster.control_plane(&[]).unwrap();
        for (one, next) in configs.iter().zip(configs.iter().cycle().skip(1)) {
            for (ours, live) in [(&plain, one), (one, &plain), (one, next)] {
                patch_between(&cluster, ours, live, &NAMES_IN_CASES);
            }
        }
    }
}

#[test]
fn in_the_recent_form_a_patch_holds_single_fields_of_the_documents_that_have_keys_and_versions() {
    let cluster = recent();
    let changes = [
        "{apiVersion: v1alpha1, kind: KubeAPIServerConfig, extraArgs: {v: '2'}, certExtraSANs: [api.example.com]}",
        "{apiVersion: v1alpha1, kind: KubeServiceAccountConfig, issuer: {issuerURL: 'https://id.example.com'}}",
        "{apiVersion: v1alpha1, kind: KubeNodeConfig, taints: {$patch: delete}, labels: {rack: a}}",
        "{apiVersion: v1alpha1, kind: KubeProxyConfig, $patch: delete}",
        "{apiVersion: v1alpha1, kind: UnattendedInstallConfig, $patch: delete}",
    ];
    let (plain, changed) = (cluster.control_plane(&[]).unwrap(), cluster.control_plane(&changes).unwrap());
    let patch = patch_between(&cluster, &plain, &changed, &[]);
    assert!(patch.contains("id.example.com") && !patch.contains("image") && !patch.contains("Install"), "{patch}");
    patch_between(&cluster, &changed, &plain, &["api.example.com"]);
}

#[test]
fn the_order_of_authorizers_is_a_difference_and_a_patch_brings_it_about() {
    let cluster = recent();
    let authorizer = |fields| format!("{{apiVersion: v1alpha1, kind: KubeAuthorizerConfig, {fields}}}");
    let (deleted, node) = (authorizer("name: node, $patch: delete"), authorizer("name: node, type: Node"));
    let (plain, swapped) = (cluster.control_plane(&[]).unwrap(), cluster.control_plane(&[&deleted, &node]).unwrap());
    let shown = Vec::from_iter(plain.changes_to(&swapped).iter().map(ToString::to_string));
    assert_eq!(shown, ["KubeAuthorizerConfig: node, rbac -> rbac, node"]);

    let hook = authorizer("name: hook, type: Webhook, webhook: {timeout: 3s}");
    let with_hook_between = cluster.control_plane(&[&deleted, &hook, &node]).unwrap();
    for (ours, live) in [(&plain, &swapped), (&swapped, &with_hook_between), (&with_hook_between, &plain)] {
        patch_between(&cluster, ours, live, &[]);
    }
}

#[test]
fn what_talosctl_generates_needs_no_patch_and_gives_its_secrets_back() {
    let (talosctl, cluster) = (Talosctl::new(), Cluster::on(V1_12));
    let bundle = SECRETS.to_yaml().unwrap();
    talosctl.generate(bundle.expose());
    for role in ROLES {
        let live = MachineConfig::parse("config", &talosctl.read(&format!("{role}.yaml")), &V1_12).unwrap();
        assert_eq!(patch_between(&cluster, &cluster.node(role, &[]).unwrap(), &live, &[]), "");
        assert_eq!(live.secrets_unlike(&SECRETS), [""; 0]);
        assert!(live.is_revealed_by(&text(&live)));
        match live.secrets() {
            Ok(secrets) => assert_eq!(secrets.to_yaml().unwrap().expose(), bundle.expose()),
            Err(error) => assert!(role == Role::Worker && error.message().contains("a worker's config"), "{error}"),
        }
    }
}

#[test]
fn each_secret_that_differs_is_named_in_either_form() {
    let mut other = serde_json::json!(*SECRETS);
    other["secrets"]["secretboxencryptionsecret"] = other["cluster"]["secret"].clone();
    other["certs"]["k8saggregator"] = other["certs"]["etcd"].clone();
    let other: Secrets = serde_json::from_value(other).unwrap();
    for cluster in [Cluster::on(V1_13), recent()] {
        let config = cluster.control_plane(&[]).unwrap();
        assert_eq!(config.secrets_unlike(&config.secrets().unwrap()), [""; 0]);
        assert_eq!(config.secrets().unwrap().to_yaml().unwrap().expose(), SECRETS.to_yaml().unwrap().expose());
        let named = ["secrets.secretboxencryptionsecret", "certs.k8saggregator.crt", "certs.k8saggregator.key"];
        assert_eq!(config.secrets_unlike(&other), named);
    }
}

#[test]
fn a_patch_fixes_no_version_name_or_installer() {
    let cluster = Cluster { api_sans: vec!["192.0.2.1".into(), "192.0.2.2".into()], ..Cluster::on(V1_12) };
    let theirs = "machine: {kubelet: {image: 'mirror.example.com/kubelet:v1.35.2-fat'}, install: {image: 'x:v1.9.0'}}\n\
                  cluster: {apiServer: {certSANs: [old.example.com, 192.0.2.2]}}";
    let (ours, live) = (cluster.control_plane(&[]).unwrap(), Cluster::on(V1_12).control_plane(&[theirs]).unwrap());
    let optional = BTreeSet::from(["192.0.2.1".to_owned(), "192.0.2.2".to_owned()]);
    let patch = Edit::patch(&ours.edits_to(&live.worth_keeping(&ours, &optional)));
    let expected = serde_json::json!({
        "cluster": {"apiServer": {"certSANs": ["old.example.com"]}},
        "machine": {"kubelet": {"image": format!("mirror.example.com/kubelet:{KUBERNETES_VERSION}-fat")}},
    });
    assert_eq!(crate::cluster::documents(patch.expose()), [expected]);

    // The name of a further control plane reaches the node.
    let grown = Cluster { api_sans: vec!["192.0.2.1".into(), "192.0.2.3".into()], ..Cluster::on(V1_12) };
    let mut wanted = grown.control_plane(&["cluster: {apiServer: {certSANs: [old.example.com]}}"]).unwrap();
    wanted.defer_to(&live, &optional);
    assert!(wanted.certifies("192.0.2.3") && wanted.certifies("old.example.com"));
}

#[test]
fn an_address_a_name_or_a_disk_makes_an_edit_one_machines() {
    let cluster = Cluster::on(V1_12);
    for (patch, is_particular) in [
        ("machine: {network: {interfaces: [{interface: eth0, addresses: [10.1.1.1/24]}]}}", true),
        ("cluster: {etcd: {advertisedSubnets: [192.0.2.7/32]}}", true),
        ("machine: {nodeLabels: {host: one}}", true),
        (ALIAS, true),
        ("machine: {disks: [{device: /dev/sdb, partitions: [{mountpoint: /var/mnt/data}]}]}", true),
        ("machine: {time: {servers: [192.0.2.70]}}", false),
        ("machine: {network: {interfaces: [{interface: eth0, dhcp: true, vip: {ip: 192.0.2.9}}]}}", false),
    ] {
        let edits = cluster.control_plane(&[]).unwrap().edits_to(&cluster.control_plane(&[patch]).unwrap());
        let own = ["one".to_owned(), "192.0.2.7".to_owned()];
        assert_eq!(edits.iter().any(|edit| edit.is_particular_to(&own)), is_particular, "{patch}");
    }
}
