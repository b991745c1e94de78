use talos_cloud_core::spec::{ConfigContract, Role};

use super::{Component, MachineConfig};
use crate::compatibility::Release;
use crate::form::CONTROL_PLANE_ROLE;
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
        if self.contract == ConfigContract::V1_14 {
            self.warn_of_images(&mut warn);
        }
        if self.role() == Role::ControlPlane {
            self.warn_of_role(&mut warn);
            self.warn_of_api_access(&mut warn);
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

    fn warn_of_images(&self, warn: &mut impl FnMut(&Value, &str)) {
        let is_here = |component: &Component| self.role() == Role::ControlPlane || *component == Component::Kubelet;
        for component in Component::ALL.into_iter().filter(is_here) {
            if self.is_enabled(component) && self.image(component).is_none() {
                let (kind, _, switch) = component.places();
                let effect = format!("Talos runs a {} of its own version", component.name());
                let advice = switch.map_or("", |_| "; to do without, set `enabled: false` in that document");
                warn(&NIL, &format!("with no {kind}, {effect}, whatever `kubernetes.version` says{advice}"));
            }
        }
    }

    /// Talos adds the label by itself only where there is no such document.
    fn warn_of_role(&self, warn: &mut impl FnMut(&Value, &str)) {
        let node = self.body("KubeNodeConfig");
        if !node.is_nil() && node.get("labels").get(CONTROL_PLANE_ROLE).is_nil() {
            warn(node, &format!("without the label `{CONTROL_PLANE_ROLE}`, pods that need a control plane find none"));
        }
    }

    /// An API server that has a document of its own gets none of Talos's earlier defaults.
    fn warn_of_api_access(&self, warn: &mut impl FnMut(&Value, &str)) {
        let server = self.body("KubeAPIServerConfig");
        if server.is_nil() {
            return;
        }
        let authorizers = || self.documents.values().filter(|document| document.kind.name == "KubeAuthorizerConfig");
        for needed in ["Node", "RBAC"] {
            if authorizers().all(|document| document.body.get("type").text() != needed) {
                warn(
                    &NIL,
                    &format!(
                        "with no KubeAuthorizerConfig of the type {needed}, the API refuses the cluster's own parts"
                    ),
                );
            }
        }

        let settings = self.body("KubeAuthenticationConfig").get("configuration");
        let (anonymous, paths) = (settings.get("anonymous"), settings.at("anonymous.conditions").items());
        let admits = |path: &str| {
            anonymous.get("enabled").is_set()
                && (paths.is_empty() || paths.iter().any(|condition| condition.get("path").text() == path))
        };
        let is_probed = server.get("startupProbes").to_json() != false;
        if settings.is_nil() {
            warn(&NIL, "with no KubeAuthenticationConfig, the API server does not start");
        } else if anonymous.is_nil() {
            let effect = "so the API takes requests with no login on every path";
            warn(settings, &format!("this `configuration` replaces the whole, {effect}; repeat its `anonymous`"));
        } else if is_probed && !(admits("/livez") && admits("/readyz")) {
            let effect = "so the kubelet's probes of the API server fail";
            let advice = "set `startupProbes: false` in the KubeAPIServerConfig";
            warn(settings, &format!("`anonymous` shuts /livez or /readyz, {effect}; {advice}"));
        }
    }
}
