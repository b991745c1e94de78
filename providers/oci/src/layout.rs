//! What Talos needs on OCI.

use std::net::Ipv6Addr;

use ipnet::{IpNet, Ipv6Net};
use serde_json::{Value, json};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{ClusterSpec, Front, Layout};

use crate::plan::balancer_address;
use crate::pools::PoolSettings;
use crate::settings::Settings;

/// Metadata holds 32,000 bytes: the config in base64, and a few keys of ours.
const USER_DATA_LIMIT: usize = (32_000 - 400) / 4 * 3;
/// Oracle picks a VCN's IPv6 range from the global addresses.
const GLOBAL: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);

pub fn layout(spec: &ClusterSpec, settings: &Settings) -> Layout {
    let mut patches = Vec::new();
    if settings.csi {
        patches.push(device_names());
    }
    if spec.has_ipv6_pods() {
        // Without the label the controller reports no IPv6 address, and the node stays tainted.
        let labels =
            json!({"oci.oraclecloud.com/ip-family-ipv4": "true", "oci.oraclecloud.com/ip-family-ipv6": "true"});
        patches.push(json!({"machine": {"nodeLabels": labels, "kubelet": {"nodeIP": {"validSubnets": [GLOBAL]}}}}));
    }
    let has_images = settings.pools.iter().all(|pool| settings.images.contains_key(&pool.architecture()));
    let is_known = settings.load_balancer && settings.subnets.is_none();
    let mut warnings = Vec::new();
    if !settings.load_balancer && spec.control_planes().count() > 1 {
        warnings.push("with no load balancer, new nodes and the kubeconfig depend on the first control plane".into());
    }
    let is_tiny =
        |pool: &PoolSettings| pool.memory_gb == Some(1) || pool.shapes.iter().any(|shape| shape.ends_with(".Micro"));
    if settings.pools.iter().any(|pool| pool.role == Role::ControlPlane && is_tiny(pool)) {
        warnings.push("a control plane with 1 GB of memory cannot run Kubernetes: Talos needs at least 2 GB".into());
    }
    let mut layout = Layout::new("oracle");
    layout.install_disk = "/dev/sda".to_owned();
    layout.node_subnets = vec![IpNet::V4(settings.range)];
    layout.external_cloud_provider = true;
    layout.node_endpoint = balancer_address(settings.range).filter(|_| is_known).map(Into::into);
    layout.front = if settings.load_balancer { Front::Shared } else { Front::OneMachine };
    layout.user_data_limit = USER_DATA_LIMIT;
    layout.has_firewall = true;
    layout.patches =
        spec.nodes().filter(|_| !patches.is_empty()).map(|(_, node)| (node.name.clone(), patches.clone())).collect();
    layout.has_own_image = has_images && spec.has_plain_image();
    layout.warnings = warnings;
    layout
}

/// The CSI driver waits for a volume at /dev/oracleoci/oraclevdX, a link that only Oracle's own images make.
/// The letters count the SCSI unit, and the boot volume is the first of 33.
fn device_names() -> Value {
    let letters = ('b'..='z').map(String::from).chain(('a'..='g').map(|letter| format!("a{letter}")));
    let rule = |(letters, unit)| {
        format!(r#"KERNEL=="sd*[a-z]", ENV{{ID_PATH}}=="pci-*-scsi-*:{unit}", SYMLINK+="oracleoci/oraclevd{letters}""#)
    };
    json!({"machine": {"udev": {"rules": letters.zip(2..).map(rule).collect::<Vec<_>>()}}})
}
