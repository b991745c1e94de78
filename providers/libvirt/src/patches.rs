//! What a node's config needs here.

use serde_json::{Value, json};
use talos_cloud_core::spec::{Pool, Role};

use crate::settings::{DataDisk, Settings};

/// The image for `nocloud` boots with `net.ifnames=0`, and a domain has one interface.
pub const LINK: &str = "eth0";

pub fn of(settings: &Settings, pool: &Pool) -> Vec<Value> {
    let lan = &settings.lan;
    let mut patches: Vec<_> = settings.data_disks_of(pool).map(user_volume).collect();
    if pool.role == Role::ControlPlane {
        patches.push(json!({"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": lan.vip, "link": LINK}));
    }
    if lan.bridge.is_some() && lan.ipv6.is_some() {
        // The LAN's router announces the IPv6 route, and a link that forwards for pods ignores it unless this is 2.
        patches.push(json!({"machine": {"sysctls": {format!("net.ipv6.conf.{LINK}.accept_ra"): "2"}}}));
    }
    patches
}

/// The disk has its name as its serial number, from which udev makes the link. Talos finds the partition of an
/// earlier cluster by its label, and keeps what it holds.
fn user_volume(disk: &DataDisk) -> Value {
    let selector = format!("'/dev/disk/by-id/virtio-{}' in disk.symlinks", disk.name);
    json!({
        "apiVersion": "v1alpha1",
        "kind": "UserVolumeConfig",
        "name": disk.name,
        "provisioning": {"diskSelector": {"match": selector}, "minSize": "512MiB", "grow": true},
    })
}
