use talos_cloud_sdk::{ErrorClass, Stage};

use crate::{CP, cluster, load_text, registry};

/// Each problem's line and message.
fn problems(keys: &str) -> Vec<(usize, String)> {
    let error = cluster(keys).and_then(|cluster| cluster.validate()).expect_err(keys);
    assert_eq!(error.class(), ErrorClass::Input, "{error}");
    error.problems().map(|problem| (problem.place().expect(keys).line, problem.message().to_owned())).collect()
}

#[track_caller]
fn assert_only(keys: &str, line: usize, words: &str) {
    let found = problems(keys);
    assert!(matches!(&found[..], [only] if only.0 == line && only.1.contains(words)), "{keys}\n{found:#?}");
}

fn warnings(keys: &str) -> Vec<String> {
    cluster(keys).unwrap().validate().unwrap().warnings
}

#[test]
fn a_mistake_in_a_node_is_reported_on_its_line() {
    for (node, words) in [
        ("name: a, ip: 192.0.2.12, role: worker", "the name a is used on line 2 too"),
        ("name: b, ip: 192.0.2.11, role: worker", "the address 192.0.2.11 is used on line 2 too"),
        ("name: b, ip: '::ffff:192.0.2.11', role: worker", "the address 192.0.2.11 is used"),
        ("name: b, ip: 192.0.2.12, role: master", "unknown value `master`"),
        ("name: b, ip: 192.0.2.12", "the key `role` is required"),
        ("name: b, role: worker", "the key `ip` is required"),
        ("ip: 192.0.2.12, role: worker", "the key `name` is required"),
        ("name: B_1, ip: 192.0.2.12, role: worker", "`B_1`"),
        ("name: b, ip: 192.0.2.12/24, role: worker", "without a prefix length"),
        ("name: b, ip: nas.lan, role: worker", "is not an IP address"),
        ("name: b, ip: 127.0.0.1, role: worker", "cannot use 127.0.0.1"),
        ("name: b, ip: 'fe80::1', role: worker", "cannot use fe80::1"),
        ("name: b, ip: '2001:db8::12', role: worker", "different families"),
        ("name: b, ip: 192.0.2.12, role: worker, bootstrap: true", "only a control plane can be marked"),
        ("name: b, ip: 192.0.2.12, role: worker, pool: gpu", "names an entry of `workers`"),
        ("name: b, ip: 192.0.2.12, role: worker, instalDisk: /dev/sda", "unknown key `instalDisk`"),
        ("name: b, ip: 192.0.2.12, role: worker, interface: 'eth0 eth1'", "is not a link's name"),
        ("name: b, ip: 192.0.2.12, role: worker, patches: [{machine: {sysctl: {}}}]", "sysctl"),
        ("name: b, ip: 192.0.2.12, role: worker, dataDisks: [{name: d, disk: /dev/vda}]", "this node's install disk"),
    ] {
        assert_only(&format!("metal: {{nodes: [{CP},\n{{{node}}}]}}"), 3, words);
    }
}

#[test]
fn a_mistake_in_the_block_is_reported_on_its_line() {
    for (keys, words) in [
        ("vip: 192.0.2.11", "the address 192.0.2.11 is used on line 2 too"),
        ("vip: '2001:db8::10'", "different families"),
        ("vip: 192.0.2.10, endpoint: 'https://kube.example.com'", "not both"),
        ("endpoint: 'http://kube.example.com:6443'", "expected an HTTPS URL"),
        ("endpoint: 'kube.example.com:6443'", "expected an HTTPS URL"),
        ("endpoint: 'https://[::1]:6443'", "means that node itself"),
        ("endpoint: 'https://kube.example.com:6443/api'", "with no path or user"),
        ("endpoint: 'https://me@kube.example.com:6443'", "with no path or user"),
        ("installDisk: sda", "a path such as /dev/sda"),
        ("installDisk: {}", "needs one of serial"),
        ("installDisk: {serial: ''}", "not empty"),
        ("installDisk: {minSize: 500}", "not a size such as 500GB"),
        ("installDisk: {minSize: 2TB, maxSize: 1TB}", "`minSize` is above `maxSize`"),
        ("installDisk: {size: 1TB}", "unknown key `size`"),
        ("dataDisks: [{name: a/b, disk: /dev/vdb}]", "is not a volume's name"),
        ("dataDisks: [{name: a}]", "the key `disk` is required"),
        ("dataDisks: [{name: a, disk: /dev/vdb}, {name: a, disk: /dev/vdc}]", "the name a is used"),
        ("dataDisks: [{name: a, disk: /dev/vdb}, {name: b, disk: /dev/vdb}]", "the disk /dev/vdb is used"),
        ("installerImage: 'example.com/installer:v1.13.9'", "has the tag v1.13.9, but `talos.version` is v1.14.0"),
        ("installerImage: 'example.com:5000/installer'", "needs the tag v1.14.0"),
    ] {
        assert_only(&format!("metal: {{nodes: [{CP}],\n{keys}}}"), 3, words);
    }
}

#[test]
fn a_cluster_needs_a_control_plane_and_one_bootstrap_node() {
    let worker = "metal: {nodes: [{name: a, ip: 192.0.2.11, role: worker}]}";
    for keys in [worker, "metal: {nodes: []}", "metal: {}", "metal: null"] {
        assert_only(keys, 2, "at least one control plane");
    }
    assert_only("", 1, "at least one control plane");
    let marked = |number| format!("{{name: cp-{number}, ip: 192.0.2.{number}, role: controlplane, bootstrap: true}}");
    assert_only(&format!("metal: {{nodes: [{},\n{}]}}", marked(1), marked(2)), 3, "only one node can be marked");
}

#[test]
fn the_block_must_agree_with_the_rest_of_the_file() {
    let extensions = "talos: {extensions: [siderolabs/iscsi-tools]}";
    let installer = "installerImage: 'example.com/installer:v1.14.0'";
    assert_only(&format!("{extensions},\nmetal: {{nodes: [{CP}], {installer}}}"), 3, "give it or them");
    let inside = "metal: {nodes: [{name: a, ip: 10.100.0.5, role: controlplane}]}";
    assert_only(inside, 1, "the service range 10.96.0.0/12 overlaps a's address");
}

#[test]
fn one_mistake_hides_no_other() {
    let nodes = "{name: a, ip: 192.0.2.300, role: boss},\n{name: a, ip: 192.0.2.12, role: worker, bootstrap: true}";
    let lines = problems(&format!("metal: {{installDisk: sda,\nnodes: [{nodes}]}}")).into_iter().map(|(line, _)| line);
    assert_eq!(lines.collect::<Vec<_>>(), [2, 3, 3, 4, 4]);
}

#[tokio::test]
async fn a_patch_cannot_move_the_install_to_a_disk_that_was_not_checked() {
    let keys = format!("talos: {{patches: [{{machine: {{install: {{disk: /dev/sdb}}}}}}]}}, metal: {{nodes: [{CP}]}}");
    assert_eq!(warnings(&keys), ["`up` will refuse this: a patch changes `machine.install.disk` of a"]);
    let error = cluster(&keys).unwrap().plan(Stage::Talos).await.unwrap_err();
    assert!(error.message().contains("machine.install.disk"), "{error}");
}

#[test]
fn several_control_planes_behind_one_machines_address_get_a_warning() {
    let others = "{name: b, ip: 192.0.2.12, role: controlplane}, {name: c, ip: 192.0.2.13, role: controlplane}";
    let found = warnings(&format!("metal: {{nodes: [{CP}, {others}]}}"));
    assert!(matches!(&found[..], [only] if only.starts_with("with no `vip` or `endpoint`")), "{found:?}");
    assert_eq!(warnings(&format!("metal: {{vip: 192.0.2.10, nodes: [{CP}, {others}]}}")), [""; 0]);
    assert_eq!(warnings(&format!("metal: {{nodes: [{CP}]}}")), [""; 0]);
}

#[test]
fn the_starter_file_is_valid() {
    let text = registry().starter_file("metal", &"lab".to_owned().try_into().unwrap()).unwrap();
    let validated = load_text(&text).unwrap().validate().unwrap();
    assert_eq!((validated.nodes, validated.warnings), (4, Vec::new()));
}
