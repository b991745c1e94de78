//! What an edit means for a running node, how the plan shows it, and which upgrades are one step.

use talos_cloud_talos::{Component, Effect, compatibility};

use crate::cluster::{Cluster, V1_12, V1_14, legacy};

fn changes(cluster: &Cluster, patch: &str) -> Vec<(String, Effect)> {
    let (old, new) = (cluster.control_plane(&[]).unwrap(), cluster.control_plane(&[patch]).unwrap());
    old.changes_to(&new).iter().map(|change| (change.to_string(), new.effect_of(change))).collect()
}

const LOGIN: &str = "{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: a, username: me, password: '1234'}";
const BLOCK: &str = "{apiVersion: v1alpha1, kind: NetworkDefaultActionConfig, ingress: block}";

#[test]
fn each_changed_field_is_shown_and_only_harmless_values_are() {
    let patch = "
machine:
  sysctls: {vm.swappiness: '10'}
  env: {PIN: '1234'}
  files: [{path: /var/a, op: create, permissions: 0o600, content: hunter2}]
  kubelet: {extraArgs: {max-pods: '200', some-flag: hunter2}}
cluster: {allowSchedulingOnControlPlanes: true, inlineManifests: [{name: a, contents: hunter2}]}";
    let lines: Vec<_> = changes(&Cluster::on(V1_14), patch).into_iter().map(|(line, _)| line).collect();
    assert_eq!(
        lines,
        [
            "cluster.allowSchedulingOnControlPlanes: (unset) -> true",
            "cluster.inlineManifests: (unset) -> (hidden)",
            "machine.env.PIN: (unset) -> (hidden)",
            "machine.files: (unset) -> (hidden)",
            "machine.kubelet.extraArgs.max-pods: (unset) -> 200",
            "machine.kubelet.extraArgs.some-flag: (unset) -> (hidden)",
            "machine.sysctls[\"vm.swappiness\"]: (unset) -> 10",
        ]
    );
    assert_eq!(changes(&Cluster::on(V1_14), LOGIN)[0].0, "RegistryAuthConfig/a.password: (unset) -> (hidden)");
}

#[test]
fn a_login_in_a_key_is_hidden() {
    let lines = changes(&Cluster::on(V1_14), "machine: {sysfs: {'https://me:hunter2@example.com': '4'}}");
    assert_eq!(lines[0].0, r#"machine.sysfs["https://(hidden)@example.com"]: (unset) -> 4"#);
}

#[test]
fn a_colon_in_a_devices_path_is_not_taken_for_a_typo() {
    let keys = ["03", "04"].map(|bus| format!("bus/pci/devices/0000:{bus}:00.0/sriov_numvfs"));
    let patch = format!("machine: {{sysfs: {{'{}': '4', '{}': '8'}}}}", keys[0], keys[1]);
    let lines: Vec<_> = changes(&Cluster::on(V1_14), &patch).into_iter().map(|(line, _)| line).collect();
    let line = |key: &str, value: u8| format!("machine.sysfs[{key:?}]: (unset) -> {value}");
    assert_eq!(lines, [line(&keys[0], 4), line(&keys[1], 8)]);
}

#[test]
fn a_change_is_made_in_place_with_a_reboot_on_a_new_machine_or_never() {
    let rule = |ports: &str| {
        format!(
            "{BLOCK}\n---\n{{apiVersion: v1alpha1, kind: NetworkRuleConfig, name: a, \
             portSelector: {{ports: [{ports}], protocol: tcp}}, ingress: [{{subnet: 192.0.2.0/24}}]}}"
        )
    };
    let encrypted = "{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, \
                     encryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}}";
    for (talos, patch, expected) in [
        (V1_14, "machine: {certSANs: [a.example.com]}", "Names"),
        (V1_14, "machine: {nodeLabels: {a: b}, features: {kubePrism: {port: 7446}}}", "InPlace"),
        (V1_14, "machine: {udev: {rules: [a]}}", "Reboot"),
        (V1_14, "cluster: {etcd: {extraArgs: {election-timeout: '5000'}}}", "Reboot"),
        (V1_12, LOGIN, "Reboot"),
        (V1_14, LOGIN, "InPlace"),
        (V1_14, "machine: {install: {disk: /dev/sdb}}", "NewMachine"),
        (V1_14, encrypted, "NewMachine"),
        (V1_14, "machine: {kernel: {modules: [{name: kvm}]}}", "InPlace"),
        (V1_14, "cluster: {controlPlane: {endpoint: 'https://192.0.2.11:6443'}}", "Forbidden"),
        (V1_14, "cluster: {network: {serviceSubnets: [10.112.0.0/12]}}", "Forbidden"),
        (V1_14, "cluster: {secretboxEncryptionSecret: b3RoZXJvdGhlcm90aGVyb3RoZXJvdGhlcm90aGVyISE=}", "Forbidden"),
        (V1_14, BLOCK, "Forbidden"),
        (V1_14, &rule("6443"), "Forbidden"),
        (V1_14, &rule("50000"), "InPlace"),
        (V1_14, &rule("6443, 49000-50001"), "InPlace"),
    ] {
        let gravest = changes(&Cluster::on(talos), patch).into_iter().map(|(_, effect)| effect).max().unwrap();
        assert!(format!("{gravest:?}").starts_with(expected), "{patch} gives {gravest:?}");
    }
}

#[test]
fn a_system_volume_keeps_its_backing_and_a_loaded_module_its_parameters() {
    let cluster = Cluster::on(V1_14);
    let gravest = |from: &str, to: &str| {
        let [old, new] = [from, to].map(|patch| cluster.control_plane(&[patch]).unwrap());
        old.changes_to(&new).iter().map(|change| new.effect_of(change)).max().unwrap()
    };
    let etcd =
        |size| format!("{{apiVersion: v1alpha1, kind: VolumeConfig, name: ETCD, provisioning: {{maxSize: {size}}}}}");
    assert!(matches!(gravest("machine: {}", &etcd("2GB")), Effect::NewMachine(_)));
    assert!(matches!(gravest(&etcd("2GB"), "machine: {}"), Effect::NewMachine(_)));
    assert_eq!(gravest(&etcd("2GB"), &etcd("3GB")), Effect::InPlace);
    for module in [
        "machine: {kernel: {modules: [{name: kvm, parameters: [nested=0]}]}}",
        "{apiVersion: v1alpha1, kind: KernelModuleConfig, name: kvm, parameters: [nested=0]}",
    ] {
        assert_eq!(gravest(module, &module.replace("=0", "=1")), Effect::Reboot, "{module}");
    }
}

#[test]
fn a_joining_node_is_held_at_the_api_servers_version_and_keeps_its_kind_of_kubelet() {
    let patch = "machine: {kubelet: {image: 'mirror.example.com:5000/kubelet:v1.36.3-fat'}}";
    let mut config = Cluster::on(V1_14).control_plane(&[patch]).unwrap();
    config.hold_at(&"1.35.2".parse().unwrap());
    assert_eq!(config.image(Component::Kubelet), Some("mirror.example.com:5000/kubelet:v1.35.2-fat"));
    assert_eq!(config.image(Component::Proxy), Some("registry.k8s.io/kube-proxy:v1.35.2"));
}

#[test]
fn an_upgrade_is_one_step_or_is_refused_with_the_path() {
    let hint = |from: [&str; 2], to: [&str; 2]| {
        let [from, to] = [from, to].map(|[talos, kubernetes]| (talos.parse().unwrap(), kubernetes.parse().unwrap()));
        let checked = compatibility::check_upgrade((&from.0, &from.1), (&to.0, &to.1));
        checked.err().map(|error| error.hint().unwrap().rsplit(": ").next().unwrap().to_owned()).unwrap_or_default()
    };
    assert_eq!(hint(["1.12.6", "1.35.2"], ["1.13.9", "1.36.3"]), "");
    assert_eq!(hint(["1.13.9", "1.35.2"], ["1.13.2", "1.35.0"]), "");
    assert_eq!(hint(["1.12.6", "1.35.2"], ["1.14.0", "1.35.2"]), "Talos 1.13; Talos 1.14");
    assert_eq!(hint(["1.14.0", "1.34.1"], ["1.14.0", "1.36.3"]), "Kubernetes 1.35; Kubernetes 1.36");
    // Talos 1.13 does not run Kubernetes 1.30, so here Kubernetes must go first.
    assert_eq!(hint(["1.12.6", "1.30.0"], ["1.13.9", "1.31.0"]), "Kubernetes 1.31; Talos 1.13");
    assert_eq!(hint(["1.14.0", "1.36.3"], ["1.13.9", "1.36.3"]), "choose 1.14 or later");
    assert_eq!(hint(["1.14.0", "1.36.3"], ["1.14.0", "1.35.2"]), "choose 1.36 or later");
}

#[test]
fn a_detour_keeps_the_issuer_of_tokens_and_ends_without_a_trace() {
    let wanted = Cluster::on(V1_14).control_plane(&[]).unwrap();
    let mut config = wanted.clone();
    config.begin_detour("https://192.0.2.11:6443");
    config.validate().unwrap();
    let cluster = &legacy(&config)["cluster"];
    assert_eq!(cluster["controlPlane"]["endpoint"], "https://192.0.2.11:6443");
    assert_eq!(cluster["apiServer"]["extraArgs"]["service-account-issuer"], "https://192.0.2.10:6443");
    assert!(config.is_on_a_detour());
    config.end_detour(&wanted);
    assert_eq!(config.changes_to(&wanted), []);
}
