//! The images that a config names, which upgrades change one at a time.

use talos_cloud_core::KubernetesVersion;

use super::MachineConfig;
use crate::table::LEGACY;

pub(super) const INSTALL: &str = "UnattendedInstallConfig";

/// A part of Kubernetes, in the order in which they are upgraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    ApiServer,
    ControllerManager,
    Scheduler,
    Proxy,
    Kubelet,
}

impl Component {
    pub const ALL: [Self; 5] = [Self::ApiServer, Self::ControllerManager, Self::Scheduler, Self::Proxy, Self::Kubelet];

    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Proxy => "kube-proxy",
            Self::Kubelet => "kubelet",
        }
    }

    /// Its own kind of document, its legacy section, and the legacy field that switches it off.
    pub(super) fn places(self) -> (&'static str, &'static str, Option<&'static str>) {
        match self {
            Self::ApiServer => ("KubeAPIServerConfig", "cluster.apiServer", None),
            Self::ControllerManager => (
                "KubeControllerManagerConfig",
                "cluster.controllerManager",
                Some("machine.controlPlane.controllerManager.disabled"),
            ),
            Self::Scheduler => {
                ("KubeSchedulerConfig", "cluster.scheduler", Some("machine.controlPlane.scheduler.disabled"))
            }
            Self::Proxy => ("KubeProxyConfig", "cluster.proxy", Some("cluster.proxy.disabled")),
            Self::Kubelet => ("KubeletConfig", "machine.kubelet", None),
        }
    }
}

impl MachineConfig {
    pub fn image(&self, component: Component) -> Option<&str> {
        let (kind, section, _) = component.places();
        self.either(kind, "image", &format!("{section}.image"))
    }

    pub fn set_image(&mut self, component: Component, image: &str) {
        let (kind, section, _) = component.places();
        if let Some(document) = self.body_mut(kind) {
            *document.slot("image") = image.into();
        } else if let Some(legacy) = self.body_mut(LEGACY) {
            *legacy.slot_at(section).slot("image") = image.into();
        }
    }

    /// Whether the node runs it.
    pub fn runs(&self, component: Component) -> bool {
        self.image(component).is_some() && self.is_enabled(component)
    }

    pub(super) fn is_enabled(&self, component: Component) -> bool {
        let (kind, _, switch) = component.places();
        let enabled = self.body(kind).get("enabled");
        (enabled.is_nil() || enabled.is_set()) && switch.is_none_or(|disabled| !self.legacy(disabled).is_set())
    }

    /// The version in its image's tag.
    pub fn version_of(&self, component: Component) -> Option<KubernetesVersion> {
        split_image(self.image(component)?)?.1.parse().ok()
    }

    /// Lowers each component that is newer to this version.
    pub fn hold_at(&mut self, version: &KubernetesVersion) {
        for component in Component::ALL {
            if self.version_of(component).is_some_and(|own| own > *version)
                && let Some((repository, _, flavour)) = self.image(component).and_then(split_image)
            {
                let image = format!("{repository}:{version}{flavour}");
                self.set_image(component, &image);
            }
        }
    }

    pub fn installer(&self) -> &str {
        self.either(INSTALL, "installer.image", "machine.install.image").unwrap_or_default()
    }

    /// A config that says nothing of installing stays so.
    pub fn set_installer(&mut self, image: &str) {
        if let Some(document) = self.body_mut(INSTALL) {
            *document.slot_at("installer.image") = image.into();
        } else if let Some(legacy) = self.body_mut(LEGACY).filter(|legacy| !legacy.at("machine.install").is_nil()) {
            *legacy.slot_at("machine.install.image") = image.into();
        }
    }
}

/// The repository, the version, and the kubelet's `-fat` or `-slim`. A digest is dropped.
fn split_image(image: &str) -> Option<(&str, &str, &str)> {
    let (repository, tag) = image.split('@').next()?.rsplit_once(':')?;
    let version = ["-fat", "-slim"].iter().find_map(|flavour| tag.strip_suffix(flavour)).unwrap_or(tag);
    Some((repository, version, tag.strip_prefix(version)?))
}
