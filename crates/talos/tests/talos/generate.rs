use serde_json::json;
use talos_cloud_core::spec::{Role, Taint, TaintEffect};
use talos_cloud_talos::{Cni, MachineConfig, Secrets};

use crate::cluster::{Cluster, ROLES, SECRETS, V1_12, V1_13, V1_14, documents, legacy, ranges, text};
use crate::judge::same_values;
use crate::talosctl::Talosctl;

const FLANNEL_ARG: &str = "--iface-can-reach=10.0.0.1";

/// Everything that a platform or a file can ask for.
fn demanding() -> Cluster {
    let mut cluster = Cluster::on(V1_12);
    cluster.layout.node_subnets = ranges(&["10.0.0.0/20", "2001:db8::/64"]);
    cluster.layout.flannel_args = vec![FLANNEL_ARG.into()];
    cluster.layout.external_cloud_provider = true;
    cluster.api_sans = vec!["api.example.com".into(), "2001:db8::1".into()];
    for (key, value) in [("example.com/rack", "007"), ("node-role.kubernetes.io/storage", "")] {
        cluster.labels.insert(key.to_owned().try_into().unwrap(), value.to_owned().try_into().unwrap());
    }
    let (key, value) = ("gpu".to_owned().try_into().unwrap(), "true".to_owned().try_into().unwrap());
    cluster.taints = vec![Taint::new(key, value, TaintEffect::NoSchedule)];
    cluster
}

#[test]
fn our_config_is_talosctl_s_with_a_hostname() {
    let talosctl = Talosctl::new();
    talosctl.generate(SECRETS.to_yaml().unwrap().expose());
    let hostname = "{apiVersion: v1alpha1, kind: HostnameConfig, auto: off, hostname: demo-1}";
    for role in ROLES {
        let theirs = talosctl.patch(&talosctl.read(&format!("{role}.yaml")), &[hostname.into()]).unwrap();
        assert_eq!(text(&Cluster::on(V1_12).node(role, &[]).unwrap()).trim_end(), theirs.trim_end());
    }
}

#[test]
fn talosctl_validates_our_configs_for_cloud_and_metal_and_rewrites_nothing() {
    let talosctl = Talosctl::new();
    for role in ROLES {
        let config = text(&demanding().node(role, &[]).unwrap());
        for mode in ["cloud", "metal"] {
            talosctl.validate(&config, mode).unwrap();
        }
        same_values(&config, &talosctl.patch(&config, &[]).unwrap()).unwrap();
    }
}

#[test]
fn every_release_gets_the_same_form_and_reads_it_back() {
    for role in ROLES {
        let oldest = demanding().node(role, &[]).unwrap();
        for talos in [V1_13, V1_14] {
            let config = Cluster { talos: talos.clone(), ..demanding() }.node(role, &[]).unwrap();
            assert_eq!(text(&config).replace(":v1.36.3", ":v1.35.2"), text(&oldest));
            let read = MachineConfig::parse("node", &text(&config), &talos).unwrap();
            assert_eq!(read.changed_paths(&config), [""; 0]);
        }
    }
}

#[test]
fn our_flannel_arguments_are_added_only_if_the_cni_is_still_flannel() {
    let talosctl = Talosctl::new();
    for (cni, expected, block) in [
        ("null", Cni::Flannel, json!({"name": "flannel", "flannel": {"extraArgs": [FLANNEL_ARG]}})),
        (
            "{name: flannel, flannel: {extraArgs: [-v=2]}}",
            Cni::Flannel,
            json!({"name": "flannel", "flannel": {"extraArgs": ["-v=2", FLANNEL_ARG]}}),
        ),
        ("{name: none}", Cni::None, json!({"name": "none"})),
        ("{name: custom, urls: ['https://a']}", Cni::Custom, json!({"name": "custom", "urls": ["https://a"]})),
    ] {
        let config = demanding().control_plane(&[&format!("cluster: {{network: {{cni: {cni}}}}}")]).unwrap();
        assert_eq!((config.cni(), &legacy(&config)["cluster"]["network"]["cni"]), (expected, &block));
        talosctl.validate(&text(&config), "cloud").unwrap();
    }
}

#[test]
fn a_worker_gets_only_the_labels_that_it_may_set_and_its_taints_as_it_joins() {
    let [control_plane, worker] = ROLES.map(|role| legacy(&demanding().node(role, &[]).unwrap())["machine"].take());
    assert_eq!(worker["nodeLabels"], json!({"example.com/rack": "007"}));
    let taints = json!([{"key": "gpu", "value": "true", "effect": "NoSchedule"}]);
    assert_eq!(worker["kubelet"]["extraConfig"]["registerWithTaints"], taints);
    assert_eq!(control_plane["nodeLabels"]["node-role.kubernetes.io/storage"], "");
    assert_eq!(control_plane["nodeTaints"], json!({"gpu": "true:NoSchedule"}));
}

#[test]
fn pitfall_03_configs_are_small_have_no_comments_and_can_be_sized_without_secrets() {
    for role in ROLES {
        let real = text(&demanding().node(role, &["# a comment\ndebug: true # another"]).unwrap());
        let sized = text(&Cluster { secrets: Secrets::placeholder(), ..demanding() }.node(role, &[]).unwrap());
        assert!(!real.contains('#'));
        assert!(real.len() <= sized.len() && sized.len() < 13 << 10, "{} and {}", real.len(), sized.len());
    }
}

#[test]
fn pitfall_33_the_kubelet_and_etcd_are_pinned_to_the_node_subnets() {
    let [control_plane, worker] = ROLES.map(|role| legacy(&demanding().node(role, &[]).unwrap()));
    for config in [&control_plane, &worker] {
        assert_eq!(config["machine"]["kubelet"]["nodeIP"]["validSubnets"], json!(["10.0.0.0/20", "2001:db8::/64"]));
        assert_eq!(config["machine"]["network"], json!({}), "no link is chosen by its name");
    }
    assert_eq!(control_plane["cluster"]["etcd"]["advertisedSubnets"], json!(["10.0.0.0/20"]));
}

#[test]
fn pitfall_33_a_link_document_that_ends_dhcp_is_warned_of() {
    let [link, dhcp] =
        ["LinkConfig", "DHCPv4Config"].map(|kind| format!("{{apiVersion: v1alpha1, kind: {kind}, name: a}}"));
    let warnings = demanding().node(Role::Worker, &[&link]).unwrap().warnings();
    assert!(matches!(&warnings[..], [only] if only.starts_with("patch-0.yaml:1:1: a LinkConfig")), "{warnings:?}");
    assert_eq!(demanding().node(Role::Worker, &[&link, &dhcp]).unwrap().warnings(), [""; 0]);
}

#[test]
fn pitfall_34_the_ranges_to_check_are_those_after_patches_with_talos_s_defaults() {
    let cluster = Cluster { pods: ranges(&["10.32.0.0/16"]), ..Cluster::on(V1_12) };
    let config =
        cluster.control_plane(&["cluster: {network: {podSubnets: [], serviceSubnets: [10.0.0.0/20]}}"]).unwrap();
    assert_eq!(config.pod_subnets(), ranges(&["10.244.0.0/16"]));
    assert_eq!(config.service_subnets(), ranges(&["10.0.0.0/20"]));
}

#[test]
fn pitfall_35_the_ipv6_node_mask_fits_the_pod_range() {
    let mask = |range: &str, patch: &str| {
        let ranges = format!("cluster: {{network: {{podSubnets: [10.244.0.0/16, '{range}']}}}}");
        let config = legacy(&Cluster::on(V1_12).control_plane(&[&ranges, patch]).unwrap());
        config["cluster"]["controllerManager"]["extraArgs"]["node-cidr-mask-size-ipv6"].as_str().map(str::to_owned)
    };
    for prefix in 8..=119 {
        let node_mask = mask(&format!("fd00::/{prefix}"), "").map_or(64, |mask| mask.parse().unwrap());
        assert!((prefix + 1..=prefix + 16).contains(&node_mask), "/{node_mask} in /{prefix}");
    }
    let chosen = "cluster: {controllerManager: {extraArgs: {node-cidr-mask-size-ipv6: 72}}}";
    assert_eq!(mask("fd00::/64", chosen).unwrap(), "72");
}

#[test]
fn the_ipv4_node_mask_is_the_one_that_a_patch_chooses() {
    for (arguments, mask, is_warned_of) in [
        ("{bind-address: node-cidr-mask-size}", None, false),
        ("{node-cidr-mask-size-ipv6: 80}", None, false),
        ("{node-cidr-mask-size-ipv4: 26}", Some(26), false),
        ("{node-cidr-mask-size-ipv4: [25, 27]}", Some(27), false),
        // Talos 1.14 passes the argument of each family, and Kubernetes refuses both forms together.
        ("{node-cidr-mask-size: 25}", Some(25), true),
    ] {
        let patch = format!("cluster: {{controllerManager: {{extraArgs: {arguments}}}}}");
        let config = Cluster::on(V1_14).control_plane(&[&patch]).unwrap();
        assert_eq!((config.ipv4_node_mask(), !config.warnings().is_empty()), (mask, is_warned_of), "{arguments}");
    }
}

#[test]
fn pitfall_43_the_node_s_name_is_its_hostname_in_one_form() {
    let config = Cluster::on(V1_14).control_plane(&[]).unwrap();
    let document = json!({"apiVersion": "v1alpha1", "kind": "HostnameConfig", "auto": "off", "hostname": "demo-1"});
    assert_eq!((config.hostname(), &documents(&text(&config))[1]), (Some("demo-1"), &document));

    let error = Cluster::on(V1_14).control_plane(&["machine:\n  network:\n    hostname: old"]).unwrap_err();
    assert_eq!(
        format!("{}: {}", error.place().unwrap(), error.message()),
        "patch-0.yaml:3:5: Talos refuses a HostnameConfig document beside `machine.network.hostname`"
    );
}
