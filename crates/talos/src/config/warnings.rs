use talos_cloud_core::spec::{ConfigContract, Role};

use super::MachineConfig;
use crate::compatibility::Release;
use crate::value::{NIL, Value};

impl MachineConfig {
    /// What Talos accepts, but is likely to leave the cluster broken. Each starts with the place of the patch, if any.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |cause: &Value, message: &str| {
            warnings
                .push(cause.origin.as_ref().map_or_else(|| message.to_owned(), |place| format!("{place}: {message}")));
        };
        let documents = || self.documents.values();
        let link =
            documents().find(|document| document.kind.names == Some("link") || document.kind.name == "DHCPv6Config");
        let has_dhcp = documents().any(|document| document.kind.name == "DHCPv4Config");
        if let Some(link) = link.filter(|_| self.needs_dhcp && !has_dhcp) {
            let effect = "switches off default DHCP on every link, so the node loses its private address";
            warn(
                &link.body,
                &format!("a {} document {effect}; add a DHCPv4Config for the private link", link.kind.name),
            );
        }
        let cni = self.legacy("cluster.network.cni");
        if cni.get("name").text() == "custom" && !cni.get("urls").is_set() {
            warn(cni, "the CNI is `custom` but has no `urls`, so Talos installs none");
        }
        let has_network = !self.legacy("cluster.network").is_nil() || !self.body("KubeNetworkConfig").is_nil();
        if self.table.release >= Release::V1_14 && !has_network {
            warn(self.legacy("cluster"), "with no `cluster.network` and no KubeNetworkConfig, Talos starts no kubelet");
        }
        let lacks_proxy = self.body("KubeProxyConfig").is_nil() && self.legacy("cluster.proxy").is_nil();
        if self.contract == ConfigContract::V1_14 && self.role() == Role::ControlPlane && lacks_proxy {
            warn(
                &NIL,
                "with no KubeProxyConfig, Talos runs a kube-proxy of its own choice; set `enabled: false` in it",
            );
        }
        let mask = self.manager_argument("node-cidr-mask-size");
        if mask.is_set() && (self.table.release >= Release::V1_14 || self.pod_subnets().len() > 1) {
            let effect = "stops the controller manager with dual stack, and from Talos 1.14";
            warn(mask, &format!("`node-cidr-mask-size` {effect}; use `node-cidr-mask-size-ipv4` or `-ipv6`"));
        }
        let extensions = self.legacy("machine.install.extensions");
        if extensions.is_set() {
            warn(extensions, "`machine.install.extensions` is deprecated; list them under `talos.extensions`");
        }
        warnings
    }
}
