//! The patches that `tailscale`, `network.kubeSpan` and `talos.diskEncryption` stand for.

use serde_json::{Value, json};
use talos_cloud_core::Secret;
use talos_cloud_core::spec::{DiskEncryption, Role};

use super::Blueprint;
use crate::secrets::PLACEHOLDER;

const WIREGUARD_OVERHEAD: u16 = 80;

impl Blueprint {
    pub(super) fn feature_patches(&self, role: Role) -> impl Iterator<Item = Value> {
        self.tailscale(role).into_iter().chain(self.kube_span()).chain(encryption(&self.spec.disk_encryption))
    }

    /// Every node has the extension, since all boot one image, and a node never finishes booting without its config.
    fn tailscale(&self, role: Role) -> Option<Value> {
        let environment = match self.spec.tailscale.as_ref()?.is_for(role) {
            // Logging in at each start would fail once the key has expired.
            true => {
                let key = self.references.tailscale_key.as_ref().map_or(PLACEHOLDER, Secret::expose);
                json!([format!("TS_AUTHKEY={}", key.trim()), "TS_AUTH_ONCE=true"])
            }
            false => json!([
                "TS_EXTRA_ARGS=--login-server=https://tailscale.invalid",
                "TS_TAILSCALED_EXTRA_ARGS=--no-logs-no-support",
            ]),
        };
        Some(json!({
            "apiVersion": "v1alpha1", "kind": "ExtensionServiceConfig", "name": "tailscale", "environment": environment,
        }))
    }

    fn kube_span(&self) -> Option<Value> {
        let mut kube_span = self.spec.network.kube_span.then(|| json!({"enabled": true}))?;
        if let Some(mtu) = self.layout.link_mtu {
            kube_span["mtu"] = json!(mtu.saturating_sub(WIREGUARD_OVERHEAD));
        }
        // Peers would spend half a minute on each public address, which the firewall closes.
        if self.layout.has_firewall {
            let private: Vec<_> = self.layout.node_subnets.iter().filter(|range| range.addr().is_ipv4()).collect();
            kube_span["filters"] = json!({"endpoints": private});
        }
        Some(json!({"machine": {"network": {"kubespan": kube_span}}}))
    }
}

fn encryption(wanted: &DiskEncryption) -> Vec<Value> {
    let key = match wanted {
        DiskEncryption::Off => return Vec::new(),
        DiskEncryption::NodeId => json!({"slot": 0, "nodeID": {}}),
        DiskEncryption::Kms(url) => json!({"slot": 0, "kms": {"endpoint": url.as_str().trim_end_matches('/')}}),
    };
    let volume = |name| {
        let encryption = json!({"provider": "luks2", "keys": [key]});
        json!({"apiVersion": "v1alpha1", "kind": "VolumeConfig", "name": name, "encryption": encryption})
    };
    ["STATE", "EPHEMERAL"].map(volume).into()
}
