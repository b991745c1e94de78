//! What `validate` knows without credentials.

use talos_cloud_core::Plugin;
use talos_cloud_oci::Oci;

use crate::lab::{assert_says, spec};

#[test]
fn each_mistake_is_named_at_its_place() {
    for (keys, words) in [
        ("oci: {compartment: abc}", "not an OCID"),
        ("oci: {compartment: ocid1.user.oc1..a}", "of the kind `user`"),
        ("oci: {images: {arm64: 'ocid1.image.oc1.a/../b'}}", "not an OCID"),
        ("oci: {subnets: {private: [ocid1.subnet.oc1.r.a]}}", "needs a `public` one"),
        ("oci: {region: eu-frankfurt}", "did you mean `eu-frankfurt-1`"),
        ("oci: {networkRange: 10.0.0.0/24}", "a /16 to a /20"),
        ("oci: {networkRange: 'fd00::/48'}", "is IPv6"),
        ("oci: {networkRange: 169.254.0.0/16}", "is reserved"),
        ("oci: {freeformTags: {team: a, Team: b}}", "given twice"),
        ("oci: {definedTags: {Billing: {team: a, Team: b}}}", "given twice"),
        ("oci: {loadbalancer: false}", "did you mean `loadBalancer`"),
        ("oci: {pools: {genral: {}}}", "did you mean `general`"),
        ("oci: {pools: {cp: {private: true}}}", "cannot be private"),
        ("oci: {pools: {cp: {bootVolumeGb: 20}}}", "50 to 32768"),
        ("oci: {pools: {cp: {domains: [0]}}}", "numbered from 1"),
        ("oci: {pools: {cp: {domains: [1, 1]}}}", "listed twice"),
        ("oci: {freeformTags: {a.b: c}}", "no period"),
        ("oci: {freeformTags: {Talos-Cloud-Role: c}}", "reserved"),
        ("oci: {freeformTags: {a: x, b: x, c: x, d: x, e: x, f: x}}", "too many"),
        ("oci: {definedTags: {\"a' or 1\": {b: c}}}", "cannot name a tag"),
        ("oci: {imageRoute: vmdk}\ncontrolPlane: {type: VM.Standard.A2.Flex}", "boots by BIOS"),
        ("controlPlane: {type: cpx22}", "not an OCI shape"),
        ("controlPlane: {type: BM.Standard.E5.192}", "bare metal"),
        ("controlPlane: {type: [VM.Standard.A1.Flex, VM.Standard.E5.Flex]}", "first shape is arm64"),
    ] {
        let error = Oci.layout(&spec(keys)).err().unwrap_or_else(|| panic!("accepted: {keys}"));
        assert_says(&error, &["test.yaml:4:", words]);
    }
}

#[test]
fn tags_are_held_to_what_a_resource_takes() {
    let layout = |count: usize, length: usize| {
        let tags: Vec<_> = (0..count).map(|index| format!("k{index}: {}", "x".repeat(length))).collect();
        Oci.layout(&spec(&format!("oci: {{definedTags: {{Billing: {{{}}}}}}}", tags.join(", "))))
    };
    layout(60, 50).unwrap();
    assert_says(&layout(61, 1).err().unwrap(), &["test.yaml:4:", "61 defined tags are past the 60"]);
    assert_says(&layout(20, 250).err().unwrap(), &["test.yaml:4:", "past the 4000"]);
}

#[test]
fn a_control_plane_that_is_too_small_gets_a_warning() {
    for (keys, warnings) in [
        ("controlPlane: {type: VM.Standard.E2.1.Micro}", 1),
        ("oci: {pools: {cp: {memoryGb: 1}}}", 1),
        ("oci: {pools: {general: {memoryGb: 1}}}", 0),
    ] {
        assert_eq!(Oci.layout(&spec(keys)).unwrap().warnings.len(), warnings, "{keys}");
    }
}

#[test]
fn the_template_is_valid_with_every_line_in_use() {
    Oci.layout(&spec(&Oci.template().replace("\n  # ", "\n  "))).unwrap();
}

#[test]
fn nodes_get_device_names_for_volumes_and_their_ipv6_address_for_dual_stack() {
    let patches = |keys| serde_json::to_string(&Oci.layout(&spec(keys)).unwrap().patches).unwrap();
    assert!(patches("").contains(r#"scsi-*:2\", SYMLINK+=\"oracleoci/oraclevdb\""#));
    assert!(patches("").contains(r#"scsi-*:27\", SYMLINK+=\"oracleoci/oraclevdaa\""#));
    assert_eq!(patches("addons: {csi: false}"), "{}");
    let dual = patches("network: {podSubnets: [10.244.0.0/16, 'fd00::/56']}");
    assert!(dual.contains("2000::/3") && dual.contains("ip-family-ipv6"), "{dual}");
}
