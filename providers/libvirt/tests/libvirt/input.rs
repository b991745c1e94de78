use talos_cloud_libvirt::Libvirt;
use talos_cloud_sdk::provider::Plugin;
use talos_cloud_sdk::{Environment, ErrorClass, Result};

use crate::{Project, assert_says};

const LAN: &str = "subnets: [192.168.1.0/24]";

fn warnings(keys: &str) -> Result<Vec<String>> {
    Ok(Project::new().cluster(keys, Environment::default())?.validate()?.warnings)
}

#[test]
fn the_template_is_valid_with_and_without_its_comments() {
    for keys in ["", "libvirt:", Libvirt.template(), &Libvirt.template().replace("\n  # ", "\n  ")] {
        assert_eq!(warnings(keys).unwrap(), [""; 0], "{keys}");
    }
}

#[test]
fn each_mistake_in_the_block_has_its_place_and_cause() {
    let bridge = |keys: &str| format!("{LAN}, bridge: {{name: br0, {keys}}}");
    for (keys, words) in [
        ("uri: 'xen:///system'", "expected a URI such as"),
        ("uri: '--help'", "expected a URI such as"),
        ("uri: 'qemu:///session'", "cannot make networks"),
        ("uri: 'qemu+ssh://me@server.test/system'", "ssh -N -D 1080 server.test"),
        ("accelerator: xen", "kvm"),
        ("acelerator: tcg", "did you mean `accelerator`"),
        ("pool: a/b", "not the name of a storage pool"),
        ("pool: \"a\\u0000b\"", "not the name of a storage pool"),
        ("diskGb: 4", "from 10 to"),
        ("diskGb: 18446744073709551615", "from 10 to"),
        ("subnets: []", "one IPv4 range"),
        ("subnets: ['fd00::/64']", "one IPv4 range"),
        ("subnets: [10.1.0.0/24, 'fd00::/48']", "not a /64"),
        ("subnets: [10.1.0.0/24, 'fe80::/64']", "neither a global range"),
        ("subnets: [127.1.0.0/24]", "cannot have addresses"),
        ("subnets: [10.1.0.0/32]", "between a /8 and a /29"),
        ("subnets: [10.1.0.0/29]", "addresses for 4 nodes, not 6"),
        ("subnets: [10.1.0.0/24], vip: 10.1.0.1", "the gateway's address"),
        ("subnets: [10.1.0.0/24], vip: 10.1.0.255", "not a host's address"),
        ("bridge: {name: br0, range: 10.1.0.5-10.1.0.20}", "needs the subnet of its LAN"),
        (&bridge("gateway: 192.168.1.1"), "range"),
        (&bridge("range: 192.168.1.20-192.168.1.10"), "not a range such as"),
        (&bridge("range: 192.168.1.250-192.168.2.10"), "192.168.2.10 is not a host's address"),
        (&bridge("range: 192.168.1.10-192.168.1.12"), "widen `bridge.range`"),
        (&bridge("range: 192.168.1.10-192.168.1.20, gateway: 10.0.0.1"), "10.0.0.1 is not a host's address"),
        (&format!("{LAN}, bridge: {{name: 'br 0', range: 192.168.1.10-192.168.1.20}}"), "not the name of a bridge"),
        ("dataDisks: [{name: \"it's\", sizeGb: 1}]", "not a disk's name"),
        ("dataDisks: [{name: a, sizeGb: 0}]", "from 1 to"),
        ("dataDisks: [{name: a, sizeGb: 1, pools: [storage]}]", "its pools are: cp, general"),
        ("dataDisks: [{name: a, sizeGb: 1}, {name: a, sizeGb: 2, pools: [cp]}]", "two data disks named a"),
    ] {
        let error = warnings(&format!("libvirt: {{{keys}}}")).expect_err(keys);
        assert_says(&error, &[words, "talos-cloud.yaml:4:"]);
        assert_eq!(error.class(), ErrorClass::Input, "{keys}");
    }
}

#[test]
fn a_password_in_the_uri_is_refused_and_not_repeated() {
    let error = warnings("libvirt: {uri: 'qemu+ssh://me:hunter2@localhost/system'}").unwrap_err();
    assert_says(&error, &["SSH key"]);
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
}

#[test]
fn a_remote_host_needs_a_bridge_or_a_tunnel() {
    for keys in [
        "uri: 'qemu+ssh://server.test/system', tunnel: true".to_owned(),
        format!(
            "uri: 'qemu+tls://server.test/system', {LAN}, bridge: {{name: br0, range: 192.168.1.9 - 192.168.1.20}}"
        ),
        "uri: 'qemu+ssh://root@localhost/system'".to_owned(),
        "uri: 'qemu+tcp://[::1]/system'".to_owned(),
        "uri: 'qemu+unix:///system?socket=/run/other-sock'".to_owned(),
    ] {
        warnings(&format!("libvirt: {{{keys}}}")).expect(&keys);
    }
}

#[test]
fn a_machine_type_is_cpus_and_memory() {
    let with_type = |text: &str| warnings(&format!("controlPlane: {{type: {text}}}"));
    assert_eq!(with_type("[4CPU-8GB, 1cpu-2048mb]").unwrap(), [""; 0]);
    assert_eq!(
        with_type("1cpu-1536mb").unwrap(),
        ["the pool cp is 1cpu-1536mb, and Talos needs 2048mb on a controlplane"]
    );
    for wrong in ["cpx22", "2cpu", "2cpu-1.5gb", "2cpu-99999999999999gb"] {
        assert_says(&with_type(wrong).unwrap_err(), &["2cpu-4gb", ":4:"]);
    }
    assert_says(&with_type("0cpu-4gb").unwrap_err(), &["1 to 255 CPUs"]);
}

#[test]
fn the_rest_of_the_file_must_suit_the_block() {
    let dual_stack =
        "network: {podSubnets: [10.244.0.0/16, 'fd00:1::/56'], serviceSubnets: [10.96.0.0/12, 'fd00:2::/112']}";
    for (keys, words) in [
        ("libvirt: {subnets: [10.100.0.0/24]}".to_owned(), "overlaps the node subnet"),
        (format!("{dual_stack}\nlibvirt: {{{LAN}}}"), "has no IPv6 range"),
        ("talos: {kernelArgs: [net.ifnames=1]}".to_owned(), "renames eth0"),
        ("workers: {general: {count: 300}}".to_owned(), "widen `subnets`"),
    ] {
        assert_says(&warnings(&keys).unwrap_err(), &[words]);
    }
    let doubts = warnings("talos: {extensions: [siderolabs/iscsi-tools]}\nlibvirt: {image: talos.qcow2}").unwrap();
    assert!(matches!(&doubts[..], [doubt] if doubt.contains("must hold the extensions")), "{doubts:?}");
}
