//! What differs between releases. No talosctl later than 1.12 is pinned, so these facts are from Talos's source.

use talos_cloud_core::{KubernetesVersion, TalosVersion};
use talos_cloud_talos::{Schematic, compatibility};

use crate::cluster::{Cluster, V1_12, V1_13, V1_14};

#[test]
fn each_talos_runs_six_minor_versions_of_kubernetes() {
    for (talos, minors) in [(V1_12, 30..=35), (V1_13, 31..=36), (V1_14, 32..=37)] {
        let runs = |minor: &u64| compatibility::check(&talos, &KubernetesVersion::new(1, *minor, 1)).is_ok();
        assert_eq!(Vec::from_iter((0..50).filter(runs)), Vec::from_iter(minors));
        compatibility::check(&talos, &compatibility::default_kubernetes(&talos)).unwrap();
    }
    let refusal = |minor| compatibility::check(&TalosVersion::new(1, minor, 0), &KubernetesVersion::new(1, 36, 3));
    assert_eq!(refusal(12).unwrap_err().message(), "Talos 1.12 runs Kubernetes 1.30 to 1.35, not v1.36.3");
    assert_eq!(refusal(11).unwrap_err().message(), "Talos v1.11.0 is not supported");
    assert_eq!(refusal(15).unwrap_err().message(), "Talos v1.15.0 is not supported");
}

#[test]
fn a_patched_image_needs_a_tag_that_the_node_runs() {
    let accepts =
        |tag| Cluster::on(V1_12).control_plane(&[&format!("machine: {{kubelet: {{image: 'a:{tag}'}}}}")]).is_ok();
    assert_eq!(["v1.35.0", "v1.35", "v1.30.2-fat", "v1.35.2@sha256:00"].map(accepts), [true; 4]);
    assert_eq!(["v1.36.0", "v1.20.0", "1.35.0", "latest"].map(accepts), [false; 4]);
}

#[test]
fn a_kind_or_field_of_a_later_release_says_which() {
    for (patch, expected) in [
        ("{apiVersion: v1alpha1, kind: SysctlConfig, params: {a: b}}", "the kind `SysctlConfig` needs Talos 1.14"),
        ("{apiVersion: v1alpha1, kind: ResolverConfig, hostDNS: {}}", "`ResolverConfig.hostDNS` needs Talos 1.14"),
    ] {
        let error = Cluster::on(V1_13).control_plane(&[patch]).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
        Cluster::on(V1_14).control_plane(&[patch]).unwrap();
    }
}

#[test]
fn what_came_with_a_patch_version_needs_that_version() {
    for (patch, firsts) in [
        ("{apiVersion: v1alpha1, kind: OOMConfig, strictCgroupClassOrdering: true}", &[(12, 9), (13, 4)][..]),
        ("{apiVersion: v1alpha1, kind: HostnameConfig, hostname: {$patch: delete}}", &[(12, 9), (13, 3)]),
        ("machine: {network: {kubespan: {filters: {excludeAdvertisedNetworks: [10.0.0.0/8]}}}}", &[(12, 4)]),
    ] {
        for (minor, first) in firsts {
            let accepts = |number| Cluster::on(TalosVersion::new(1, *minor, number)).control_plane(&[patch]).is_ok();
            assert_eq!([first - 1, *first].map(accepts), [false, true], "{patch}");
        }
        Cluster::on(V1_14).control_plane(&[patch]).unwrap();
    }
}

#[test]
fn talos_1_14_takes_patches_that_1_12_refuses() {
    let twice = "machine: {env: {A: a}}\n---\nmachine: {env: {B: b}}";
    let absent = "{apiVersion: v1alpha1, kind: LinkConfig, name: a, $patch: delete}";
    for patch in [twice, absent, "machine: {kubelet: {extraArgs: {a: [b, c]}}}"] {
        assert!(Cluster::on(V1_12).control_plane(&[patch]).is_err(), "{patch}");
        Cluster::on(V1_14).control_plane(&[patch]).unwrap();
    }
}

#[test]
fn a_document_of_1_14_needs_its_legacy_field_deleted() {
    let (cluster, document) = (Cluster::on(V1_14), "{apiVersion: v1alpha1, kind: KubePrismConfig, port: 7446}");
    let error = cluster.control_plane(&[document]).unwrap_err();
    assert!(error.hint().unwrap().starts_with("patch `machine.features.kubePrism` instead"), "{error}");
    cluster.control_plane(&[document, "machine: {features: {kubePrism: {$patch: delete}}}"]).unwrap();
}

#[test]
fn schematic_ids_are_the_image_factory_s() {
    let plain = Schematic::new(&[], &[]);
    assert_eq!(plain.id(), "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba");
    let longhorn = Schematic::new(&["siderolabs/iscsi-tools".into(), "siderolabs/util-linux-tools".into()], &[]);
    assert_eq!(longhorn.id(), "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245");
    assert_eq!(
        longhorn.installer("factory.example.com", "hcloud", &V1_14),
        format!("factory.example.com/hcloud-installer/{}:v1.14.0", longhorn.id())
    );
}

#[test]
fn a_schematic_has_its_kernel_arguments_first_and_as_text() {
    let schematic = Schematic::new(&["a/b".into()], &["-quiet".into(), "1".into(), "a: b".into()]);
    let expected = "\
customization:
    extraKernelArgs:
        - -quiet
        - \"1\"
        - 'a: b'
    systemExtensions:
        officialExtensions:
            - a/b
";
    assert_eq!(schematic.to_yaml(), expected);
}
