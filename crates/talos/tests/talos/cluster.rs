//! A cluster to generate configs for. Its defaults are those of `talosctl gen config`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ipnet::IpNet;
use serde_json::Value as Json;
use talos_cloud_core::spec::{ConfigContract, LabelKey, LabelValue, Role, Taint};
use talos_cloud_core::{ClusterName, Layout, NodeName, Result, TalosVersion, yaml};
use talos_cloud_talos::{ClusterConfig, MachineConfig, NodeConfig, Patch, Secrets, compatibility};

/// The version of the pinned talosctl.
pub const V1_12: TalosVersion = TalosVersion::new(1, 12, 6);
pub const V1_13: TalosVersion = TalosVersion::new(1, 13, 9);
pub const V1_14: TalosVersion = TalosVersion::new(1, 14, 0);
pub const ROLES: [Role; 2] = [Role::ControlPlane, Role::Worker];

pub static SECRETS: LazyLock<Secrets> = LazyLock::new(|| Secrets::generate().unwrap());

pub struct Cluster {
    pub talos: TalosVersion,
    pub contract: ConfigContract,
    pub own_patches: Vec<&'static str>,
    pub secrets: Secrets,
    pub layout: Layout,
    pub api_sans: Vec<String>,
    pub pods: Vec<IpNet>,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub taints: Vec<Taint>,
}

impl Cluster {
    pub fn on(talos: TalosVersion) -> Self {
        let mut layout = Layout::new("nocloud");
        layout.install_disk = "/dev/sda".into();
        Self {
            talos,
            contract: ConfigContract::V1_12,
            own_patches: Vec::new(),
            secrets: SECRETS.clone(),
            layout,
            api_sans: Vec::new(),
            pods: ranges(&["10.244.0.0/16"]),
            labels: BTreeMap::new(),
            taints: Vec::new(),
        }
    }

    pub fn control_plane(&self, patches: &[&str]) -> Result<MachineConfig> {
        self.node(Role::ControlPlane, patches)
    }

    pub fn node(&self, role: Role, patches: &[&str]) -> Result<MachineConfig> {
        let patches = patches.iter().enumerate().map(|(index, text)| self.patch(index, text));
        let patches = patches.collect::<Result<Vec<_>>>()?;
        let own_patches = &self.own_patches.iter().map(|text| self.patch(9, text)).collect::<Result<Vec<_>>>()?;
        let cluster = ClusterConfig {
            name: &ClusterName::new("demo")?,
            secrets: &self.secrets,
            talos: &self.talos,
            contract: self.contract,
            kubernetes: &compatibility::default_kubernetes(&self.talos),
            layout: &self.layout,
            installer: "ghcr.io/siderolabs/installer:v1.12.6",
            endpoint: "https://192.0.2.10:6443",
            api_sans: &self.api_sans,
            pod_subnets: &self.pods,
            service_subnets: &ranges(&["10.96.0.0/12"]),
            schedule_on_control_planes: false,
        };
        let name = &NodeName::new("demo-1")?;
        let node =
            NodeConfig { name, role, labels: &self.labels, taints: &self.taints, own_patches, patches: &patches };
        MachineConfig::generate(&cluster, &node)
    }

    pub fn patch(&self, index: usize, text: &str) -> Result<Patch> {
        Patch::new(yaml::parse(&format!("patch-{index}.yaml"), text)?, &self.talos)
    }
}

pub fn ranges(texts: &[&str]) -> Vec<IpNet> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

pub fn text(config: &MachineConfig) -> String {
    config.to_yaml().unwrap().expose().to_owned()
}

/// The documents, read by another YAML library than ours.
pub fn documents(text: &str) -> Vec<Json> {
    serde_saphyr::from_multiple(text).unwrap()
}

/// The v1alpha1 document.
pub fn legacy(config: &MachineConfig) -> Json {
    documents(&text(config)).remove(0)
}
