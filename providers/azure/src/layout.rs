//! What Talos needs on Azure.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use talos_cloud_core::{ClusterSpec, Layout};

use crate::settings::{PoolSettings, RegionSettings, Settings};

const USER_DATA_LIMIT: usize = 65_535;

pub fn layout(spec: &ClusterSpec, settings: &Settings) -> Layout {
    let mut by_node = BTreeMap::new();
    for region in &settings.regions {
        for pool in &region.pools {
            let patches = patches(spec, settings, region, pool);
            by_node.extend(pool.spec.configured().iter().map(|node| (node.name.clone(), patches.clone())));
        }
    }
    let mut layout = Layout::new("azure");
    layout.install_disk = "/dev/sda".to_owned();
    // The whole range, so that a new region changes no node's config.
    layout.node_subnets = vec![settings.range.into()];
    layout.reserved_subnets = vec![("the nodes' IPv6 range".to_owned(), settings.range_v6.into())];
    layout.external_cloud_provider = true;
    layout.user_data_limit = USER_DATA_LIMIT;
    layout.has_firewall = true;
    layout.can_autoscale = true;
    layout.patches = by_node;
    layout.has_own_image = !settings.images.is_empty() && spec.has_plain_image();
    layout
}

fn patches(spec: &ClusterSpec, settings: &Settings, region: &RegionSettings, pool: &PoolSettings) -> Vec<Value> {
    let mut patches = vec![nvme_device_names()];
    if spec.has_ipv6_pods() {
        patches.push(json!({"machine": {"kubelet": {"nodeIP": {"validSubnets": [settings.range_v6]}}}}));
    }
    if pool.is_control_plane() && pool.spec.region.is_some() {
        // Members must agree on these, so they are set before a second region needs them.
        let patience = json!({"heartbeat-interval": "500", "election-timeout": "5000"});
        patches.push(json!({"cluster": {"etcd": {"extraArgs": patience}}}));
    }
    // A load balancer serves one network, and an interface can be behind only one public load balancer. A single
    // node that the cloud controller cannot add would stop every Service from getting an address.
    if !pool.is_control_plane() && (region.name != settings.home || pool.keys.ingress) {
        let label = json!({"node.kubernetes.io/exclude-from-external-load-balancers": ""});
        patches.push(json!({"machine": {"nodeLabels": label}}));
    }
    patches
}

/// On NVMe sizes the disk driver waits for a volume at a link that only Microsoft's udev rules make. The boot disk is
/// namespace 1, and the 64 LUNs follow it. Azure's hosts may pause a disk for longer than Linux waits by default.
fn nvme_device_names() -> Value {
    let remote_disk = r#"SUBSYSTEM=="block", ENV{DEVTYPE}=="disk", ATTRS{model}=="MSFT NVMe Accelerator v1.0""#;
    let mark = format!(r#"{remote_disk}, ENV{{AZURE_NSID}}="$attr{{nsid}}", ATTR{{queue/io_timeout}}="240000""#);
    let link = |lun: u8| format!(r#"ENV{{AZURE_NSID}}=="{}", SYMLINK+="disk/azure/data/by-lun/{lun}""#, lun + 2);
    let rules: Vec<_> = [mark].into_iter().chain((0..64).map(link)).collect();
    json!({"machine": {"udev": {"rules": rules}}})
}
