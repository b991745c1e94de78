//! The 1.14 form. No talosctl that knows it is pinned, so these facts are from Talos's source.

use serde_json::{Value as Json, json};
use talos_cloud_core::spec::{ConfigContract, Role};
use talos_cloud_talos::{Cni, Component, Effect, MachineConfig, Secrets};

use crate::cluster::{Cluster, ROLES, V1_13, V1_14, documents, legacy, ranges, text};

fn recent(own_patches: &[&'static str]) -> Cluster {
    Cluster { contract: ConfigContract::V1_14, own_patches: own_patches.to_vec(), ..Cluster::on(V1_14) }
}

fn document(fields: &str) -> String {
    format!("{{apiVersion: v1alpha1, kind: {fields}}}")
}

/// `pointer` starts with a kind.
fn at(config: &MachineConfig, pointer: &str) -> Json {
    let by_kind = documents(&text(config)).into_iter().map(|it| (it["kind"].as_str().unwrap_or("").to_owned(), it));
    by_kind.collect::<Json>().pointer(&format!("/{pointer}")).cloned().unwrap_or_default()
}

#[test]
fn both_roles_have_the_documents_of_gen_config_and_read_back_the_same() {
    let shared = "DiscoveryService DiscoveryIdentity UnattendedInstall Resolver Volume FilesystemTrim SecurityProfile \
                  Hostname KubeCluster KubeNode Kubelet KubeNetwork KubeAPIServerCA KubePrism";
    let of_control_plane = " KubeAggregatorCA KubeAdmissionControl KubeAuditPolicy KubeAuthentication KubeAuthorizer \
                            KubeAuthorizer KubeEtcdEncryption KubeServiceAccount KubeAPIServer KubeControllerManager \
                            KubeScheduler KubeProxy KubeFlannelCNI KubeCoreDNS";
    for role in ROLES {
        let config = recent(&[]).node(role, &[]).unwrap();
        let all = documents(&text(&config));
        let kinds: Vec<_> = all[1..].iter().map(|it| it["kind"].as_str().unwrap().trim_end_matches("Config")).collect();
        assert_eq!(kinds.join(" "), shared.to_owned() + if role == Role::Worker { "" } else { of_control_plane });
        assert_eq!(text(&config).contains("PRIVATE KEY"), role == Role::ControlPlane);
        let read = MachineConfig::parse("live", &text(&config), &V1_14).unwrap();
        read.validate().unwrap();
        assert_eq!((read.contract(), read.changed_paths(&config)), (ConfigContract::V1_14, Vec::new()));
        assert_eq!(config.warnings(), [""; 0]);
        Cluster { secrets: Secrets::placeholder(), ..recent(&[]) }.node(role, &[]).unwrap();
    }
    let error = Cluster { talos: V1_13, ..recent(&[]) }.control_plane(&[]).unwrap_err();
    assert_eq!(error.message(), "the 1.14 config form needs Talos 1.14, not v1.13.9");
}

#[test]
fn stored_secrets_keep_their_cipher_and_the_name_of_their_key() {
    let secret = legacy(&Cluster::on(V1_14).control_plane(&[]).unwrap())["cluster"]["secretboxEncryptionSecret"].take();
    let config = recent(&["cluster: {aescbcEncryptionSecret: old}"]).control_plane(&[]).unwrap();
    assert_eq!(
        at(&config, "KubeEtcdEncryptionConfig/config/resources/0/providers"),
        json!([
            {"secretbox": {"keys": [{"name": "key2", "secret": secret}]}},
            {"aescbc": {"keys": [{"name": "key1", "secret": "old"}]}},
        ])
    );
}

#[test]
fn a_provider_s_patches_are_carried_over() {
    const SELECTED: &str =
        r#"disk.size >= 1000u && glob("W\"*", disk.model) && disk.transport != "" && !disk.readonly && !disk.cdrom"#;
    const DISK: &str = "UnattendedInstallConfig/provisioning/diskSelector/match";
    for (patch, pointer, expected) in [
        ("machine: {kubelet: {extraArgs: {a: b}}}", "KubeletConfig/extraArgs", json!({"a": "b"})),
        (
            "machine: {kubelet: {nodeIP: {validSubnets: ['::/0']}}}",
            "KubeNodeConfig/nodeIP/validSubnets/0",
            json!("::/0"),
        ),
        ("machine: {install: {disk: /dev/vda}}", DISK, json!(r#"disk.dev_path == "/dev/vda""#)),
        (
            "machine: {install: {disk: /dev/disk/a}}",
            DISK,
            json!(r#"disk.dev_path == "/dev/disk/a" || "/dev/disk/a" in disk.symlinks"#),
        ),
        (r#"machine: {install: {diskSelector: {size: '>= 1kB', model: 'W"*'}}}"#, DISK, json!(SELECTED)),
        ("machine: {network: {nameservers: [192.0.2.1]}}", "ResolverConfig/nameservers/0/address", json!("192.0.2.1")),
        ("machine: {network: {kubespan: {enabled: true, mtu: 1300}}}", "KubeSpanConfig/mtu", json!(1300)),
        ("machine: {udev: {rules: [a]}}", "UdevRulesConfig/rules", json!(["a"])),
        ("machine: {sysctls: {a: b}}", "/machine/sysctls", json!({"a": "b"})),
        ("machine: {features: {kubePrism: {enabled: false}}}", "KubePrismConfig", Json::Null),
        (
            "machine: {features: {kubernetesTalosAPIAccess: {enabled: true, allowedRoles: ['os:reader']}}}",
            "KubeTalosAPIAccessConfig/allowedRoles/0",
            json!("os:reader"),
        ),
        ("cluster: {apiServer: {certSANs: [a]}}", "KubeAPIServerConfig/certExtraSANs", json!(["a"])),
        ("cluster: {proxy: {disabled: true}}", "KubeProxyConfig/enabled", json!(false)),
        ("cluster: {network: {cni: {name: none}}}", "KubeFlannelCNIConfig", Json::Null),
        ("cluster: {allowSchedulingOnControlPlanes: true}", "KubeNodeConfig/taints", Json::Null),
        ("cluster: {inlineManifests: [{name: a, contents: b}]}", "/cluster/inlineManifests/0/contents", json!("b")),
        ("{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL}", "VolumeConfig/mount/secure", json!(true)),
    ] {
        assert_eq!(at(&recent(&[patch]).control_plane(&[]).unwrap(), pointer), expected, "{patch}");
    }
    let custom = "cluster: {network: {cni: {name: custom, urls: ['https://example.com/a']}}}";
    let config = recent(&[custom]).control_plane(&[]).unwrap();
    assert_eq!((config.cni(), config.warnings()), (Cni::Custom, Vec::new()));
    let error = recent(&["machine: {kubelet: {extraMounts: [{destination: /a}]}}"]).control_plane(&[]).unwrap_err();
    assert!(error.message().contains("`machine.kubelet.extraMounts`, which the 1.14 config form has no place"));
}

#[test]
fn what_follows_the_user_s_patches_goes_into_documents() {
    let mut cluster = Cluster { pods: ranges(&["fd00::/96"]), ..recent(&[]) };
    cluster.layout.flannel_args = vec!["--iface=a".to_owned()];
    for role in ROLES {
        assert_eq!(at(&cluster.node(role, &[]).unwrap(), "KubeNetworkConfig/nodeCIDRMaskSizeIPv6"), 112);
    }
    assert_eq!(at(&cluster.control_plane(&[]).unwrap(), "KubeFlannelCNIConfig/extraArgs"), json!(["--iface=a"]));
    let bare = cluster.control_plane(&[&document("KubeFlannelCNIConfig, $patch: delete")]).unwrap();
    assert_eq!((bare.cni(), text(&bare).contains("--iface")), (Cni::None, false));
}

#[test]
fn a_default_that_a_patch_loses_is_warned_of() {
    let warnings = |patches: &[&str]| {
        let patches: Vec<_> = patches.iter().map(|fields| document(fields)).collect();
        recent(&[]).control_plane(&Vec::from_iter(patches.iter().map(String::as_str))).unwrap().warnings()
    };
    let closed = "KubeAuthenticationConfig, configuration: {anonymous: {enabled: false}}";
    let narrow = "KubeAuthenticationConfig, configuration: {anonymous: {enabled: true, conditions: [{path: /livez}]}}";
    for (fields, expected) in [
        ("KubeAuthenticationConfig, configuration: {jwt: [{issuer: {url: a}}]}", "no login on every path"),
        ("KubeAuthenticationConfig, $patch: delete", "does not start"),
        (closed, "`startupProbes: false`"),
        (narrow, "`startupProbes: false`"),
        ("KubeAuthorizerConfig, name: rbac, $patch: delete", "of the type RBAC"),
        ("KubeNodeConfig, labels: {$patch: delete}", "node-role.kubernetes.io/control-plane"),
        ("KubeletConfig, $patch: delete", "a kubelet of its own version"),
        ("KubeAPIServerConfig, $patch: delete", "a kube-apiserver of its own version"),
        ("KubeProxyConfig, $patch: delete", "set `enabled: false`"),
    ] {
        let told = warnings(&[fields]);
        assert!(told.len() == 1 && told[0].contains(expected), "{fields}: {told:?}");
    }
    assert_eq!(warnings(&[closed, "KubeAPIServerConfig, startupProbes: false"]), [""; 0]);
    assert_eq!(warnings(&["KubeProxyConfig, enabled: false"]), [""; 0]);
}

#[test]
fn the_patch_that_admits_workloads_holds_where_they_are_admitted_already() {
    let patch = document(
        "KubeNodeConfig, taints: {node-role.kubernetes.io/control-plane: {$patch: delete}}, \
         labels: {node.kubernetes.io/exclude-from-external-load-balancers: {$patch: delete}}",
    );
    for role in ROLES {
        let written = text(&recent(&[]).node(role, &[&patch, &patch]).unwrap());
        assert!(!written.contains("NoSchedule") && !written.contains("load-balancers"));
    }
    let error = recent(&[]).control_plane(&[&document("KubeNodeConfig, taints: {a: {$patch: delete}}")]).unwrap_err();
    assert!(error.message().contains("it is not in the config"), "{error}");
}

#[test]
fn a_patch_that_names_no_install_disk_keeps_the_last_one() {
    let wipe = document("UnattendedInstallConfig, provisioning: {wipe: true}");
    let other = document("UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.rotational}}");
    for (patches, disk) in [(&[&*wipe][..], r#"disk.dev_path == "/dev/sda""#), (&[&*other, &*wipe], "disk.rotational")]
    {
        let provisioning = at(&recent(&[]).control_plane(patches).unwrap(), "UnattendedInstallConfig/provisioning");
        assert_eq!(provisioning, json!({"diskSelector": {"match": disk}, "wipe": true}));
    }
}

#[test]
fn a_patch_for_the_other_form_is_told_where_its_setting_is() {
    let old = [
        ("machine: {kubelet: {extraArgs: {a: b}}}", "patch `extraArgs` in the KubeletConfig document"),
        ("machine: {kubelet: {nodeIP: {validSubnets: ['::/0']}}}", "patch `nodeIP` in the KubeNodeConfig"),
        ("machine: {kubelet: {extraMounts: [{destination: /a}]}}", "the 1.14 form has no such setting"),
        ("machine: {install: {image: a}}", "`installer.image` in the UnattendedInstallConfig"),
        ("machine: {network: {nameservers: [192.0.2.1]}}", "`nameservers` in the ResolverConfig"),
        ("machine: {nodeLabels: {a: {$patch: delete}}}", "`labels` in the KubeNodeConfig"),
        ("machine: {features: {kubePrism: {$patch: delete}}}", "patch the KubePrismConfig document"),
        ("cluster: {discovery: {enabled: false}}", "delete it to do without discovery"),
        ("machine: {udev: {rules: [b]}}", "`rules` in the UdevRulesConfig"),
        ("cluster: {network: {cni: {name: none}}}", "delete the KubeFlannelCNIConfig document"),
        ("cluster: {proxy: {disabled: true}}", "`enabled` to the opposite in the KubeProxyConfig"),
        ("cluster: {allowSchedulingOnControlPlanes: true}", "from `taints` in the KubeNodeConfig"),
        ("cluster: {acceptedCAs: [{crt: eA==}]}", "`acceptedCAs` in the KubeAPIServerCAConfig"),
    ];
    let new = [
        ("KubeletConfig, extraArgs: {a: b}", "patch `machine.kubelet.extraArgs` instead"),
        ("KubeNodeConfig, labels: {a: b}", "patch `machine.nodeLabels` instead"),
        ("KubeNodeConfig, taints: {$patch: delete}", "`cluster.allowSchedulingOnControlPlanes`"),
        ("KubeProxyConfig, enabled: false", "patch `cluster.proxy.disabled` instead"),
        ("KubeFlannelCNIConfig, $patch: delete", "patch `cluster.network.cni.name` instead"),
        ("KubeAuthenticationConfig, configuration: {jwt: []}", "patch `cluster.apiServer.extraArgs` instead"),
        ("ResolverConfig, hostDNS: {enabled: true}", "patch `machine.features.hostDNS` instead"),
        ("UdevRulesConfig, rules: [b]", "patch `machine.udev.rules` instead"),
    ];
    let old = old.map(|(patch, hint)| (ConfigContract::V1_14, patch.to_owned(), hint));
    let new = new.map(|(fields, hint)| (ConfigContract::V1_12, document(fields), hint));
    for (contract, patch, hint) in old.into_iter().chain(new) {
        let cluster = Cluster { contract, ..recent(&["machine: {udev: {rules: [a]}}"]) };
        let error = cluster.control_plane(&[&format!("\n{patch}")]).unwrap_err();
        assert!(error.message().contains(&format!("this cluster has the {contract} form")), "{patch}: {error}");
        assert!(error.place().unwrap().to_string().starts_with("patch-0.yaml:2:"), "{patch}");
        assert_eq!(error.problems().count(), 1, "{patch}");
        let told = error.hint().unwrap();
        assert!(told.contains(hint) && told.contains("`talos.configContract`"), "{patch}: {told}");
    }
    let error = Cluster::on(V1_13).control_plane(&[&document("KubeletConfig, config: {a: b}")]).unwrap_err();
    assert!(error.hint().unwrap().contains("`machine.kubelet.extraConfig`"), "{error}");
}

#[test]
fn what_talos_accepts_of_the_other_form_stays_accepted() {
    let deprecated = "machine: {sysctls: {a: b}, time: {servers: [a]}, udev: {rules: [a]}, network: {kubespan: {}}}";
    let mounts = "machine: {kubelet: {image: 'a:v1.36.0', extraMounts: [{destination: /a}]}}";
    recent(&[]).control_plane(&[deprecated, &document("KubeletConfig, $patch: delete"), mounts]).unwrap();
    recent(&[]).node(Role::Worker, &[&document("KubeFlannelCNIConfig, $patch: delete")]).unwrap();
    for fields in [
        "KubeInlineManifestConfig, name: a, manifest: b",
        "KubeCoreDNSConfig, enabled: false",
        "KubeTalosAPIAccessConfig, allowedRoles: ['os:reader']",
        "SecurityProfileConfig, $patch: delete",
        "ResolverConfig, $patch: delete",
    ] {
        Cluster::on(V1_14).control_plane(&[&document(fields)]).unwrap();
    }
    let servers = document("ResolverConfig, nameservers: [{address: 192.0.2.1}]");
    let twice = Cluster::on(V1_14).control_plane(&[&servers, "machine: {network: {nameservers: [192.0.2.1]}}"]);
    assert!(twice.unwrap_err().message().starts_with("Talos refuses a ResolverConfig document beside"));
}

#[test]
fn a_change_means_what_it_does_in_the_1_12_form() {
    let before = recent(&[]).control_plane(&[]).unwrap();
    let change = |fields| {
        let after = recent(&[]).control_plane(&[&document(fields)]).unwrap();
        let change = before.changes_to(&after).remove(0);
        (change.to_string(), after.effect_of(&change), change.alters_manifests())
    };
    let in_place = |line: &str, alters_manifests| (line.to_owned(), Effect::InPlace, alters_manifests);
    assert_eq!(change("KubeNodeConfig, labels: {a: b}"), in_place("KubeNodeConfig.labels.a: (unset) -> b", false));
    assert_eq!(
        change("KubeAPIServerConfig, env: {A: b}"),
        in_place("KubeAPIServerConfig.env.A: (unset) -> (hidden)", false)
    );
    assert!(change("KubeTalosAPIAccessConfig, allowedRoles: ['os:reader']").2);
    assert!(change("KubeSpanConfig, enabled: true").2);
    assert_eq!(change("SecurityProfileConfig, workloadIsolation: false").1, Effect::Reboot);
    let disk = "UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.rotational}}";
    assert!(matches!(change(disk).1, Effect::NewMachine(_)));
    for fields in [
        "DiscoveryIdentityConfig, clusterID: other",
        "KubeClusterConfig, endpoint: 'https://other:6443'",
        "KubeNetworkConfig, podSubnets: [10.8.0.0/16]",
        "KubeServiceAccountConfig, issuer: {issuerURL: 'https://other'}",
        "KubeEtcdEncryptionConfig, config: {resources: [{providers: [{identity: {}}]}]}",
        "KubeAggregatorCAConfig, $patch: delete",
    ] {
        let (line, effect, _) = change(fields);
        assert!(matches!(effect, Effect::Forbidden(_)) && !line.contains("BEGIN") && !line.contains("key2"), "{line}");
    }
}

#[test]
fn upgrades_and_detours_edit_the_documents() {
    let wanted = recent(&[]).control_plane(&[]).unwrap();
    let mut config = wanted.clone();
    config.begin_detour("https://192.0.2.11:6443");
    let changed = ["KubeClusterConfig.endpoint", r#"KubeNodeConfig.annotations["talos-cloud/detour"]"#];
    assert_eq!((config.is_on_a_detour(), wanted.changed_paths(&config)), (true, changed.map(String::from).to_vec()));
    config.end_detour(&wanted);
    assert_eq!(text(&config), text(&wanted));

    config.hold_at(&"1.35.0".parse().unwrap());
    config.set_installer("other");
    config.validate().unwrap();
    assert_eq!((config.installer(), wanted.changed_paths(&config).len()), ("other", Component::ALL.len() + 1));
}
