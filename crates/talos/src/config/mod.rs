//! A node's machine config.

mod as_found;
mod detour;
mod diff;
mod edits;
mod effect;
mod generate;
mod images;
mod keys;
mod warnings;

use std::fmt;

pub use as_found::KUBERNETES_VERSION;
pub use diff::FieldChange;
pub use edits::{Edit, to_yaml};
pub use effect::Effect;
pub use generate::{ClusterConfig, NodeConfig};
pub use images::Component;
use indexmap::IndexMap;
use ipnet::IpNet;
use talos_cloud_core::spec::{ConfigContract, Role};
use talos_cloud_core::{Error, Result, Secret, TalosVersion, yaml};

use crate::compatibility::Release;
use crate::document::{Decoder, Document, Identity};
use crate::table::{LEGACY, Table};
use crate::value::{NIL, Value};
use crate::{Patch, emit, form, go, validate};

/// All the documents of one node's config. It holds the cluster's keys, so `Debug` shows only their kinds.
#[derive(Clone)]
pub struct MachineConfig {
    talos: TalosVersion,
    table: &'static Table,
    contract: ConfigContract,
    documents: Documents,
    /// Whether the platform gives the node its private address by default DHCP.
    needs_dhcp: bool,
    /// Whether the node validates in Talos's `metal` mode, which checks `machine.install`.
    installs_itself: bool,
}

pub(crate) type Documents = IndexMap<Identity, Document>;

/// The pod network that Talos installs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cni {
    Flannel,
    /// From the manifests that the config lists.
    Custom,
    None,
}

impl MachineConfig {
    /// Reads a whole config, such as the one that a node runs. It is not validated.
    pub fn parse(file: &str, text: &str, talos: &TalosVersion) -> Result<Self> {
        let table = Table::of(talos)?;
        let (mut decoder, mut documents) = (Decoder::new(table), Documents::new());
        for node in yaml::parse_generated(file, text)? {
            let Some(document) = decoder.document(&node) else { continue };
            if let Some(earlier) = documents.insert(document.identity(), document) {
                decoder.report(
                    Error::input(format!("this {} document is given twice", earlier.kind.name)).at(&node.place),
                );
            }
        }
        decoder.finish()?;
        if documents.is_empty() {
            return Err(Error::input(format!("{file} holds no machine config")));
        }
        let is_recent = documents.keys().any(|identity| identity.kind == "KubeClusterConfig");
        let contract = if is_recent { ConfigContract::V1_14 } else { ConfigContract::V1_12 };
        Ok(Self { talos: talos.clone(), table, contract, documents, needs_dhcp: false, installs_itself: false })
    }

    /// The form that it was generated in. One that was read has the 1.14 form if a document names its cluster.
    pub fn contract(&self) -> ConfigContract {
        self.contract
    }

    /// Applies a patch as Talos would, without validating the result. After an error the config is unchanged.
    pub fn patch(&mut self, patch: &Patch) -> Result<()> {
        let mut documents = self.documents.clone();
        patch.apply(&mut documents, self.table, self.contract)?;
        validate::names_are_distinct(&documents)?;
        self.documents = documents;
        Ok(())
    }

    /// Reports everything for which a node would refuse the config, each at the patch that last set the field.
    pub fn validate(&self) -> Result<()> {
        validate::config(&self.documents, &self.talos, self.contract, self.role(), self.installs_itself)
    }

    pub fn to_yaml(&self) -> Result<Secret> {
        let (legacy, others): (Vec<_>, Vec<_>) =
            self.documents.values().partition(|document| document.kind.is_legacy());
        let texts: Vec<_> = legacy.iter().chain(&others).map(|document| emit::document(&document.written())).collect();
        Ok(Secret::new(texts.join("---\n")))
    }

    pub fn role(&self) -> Role {
        match self.legacy("machine.type").text() {
            "controlplane" | "init" => Role::ControlPlane,
            _ => Role::Worker,
        }
    }

    /// Only a control plane's config decides this.
    pub fn cni(&self) -> Cni {
        if self.table.release >= Release::V1_14 && self.legacy("cluster.network").is_nil() {
            let is_custom = |identity: &Identity| identity.name.as_deref() == Some(form::CUSTOM_CNI);
            return match self.body("KubeFlannelCNIConfig").is_nil() {
                false => Cni::Flannel,
                true if self.documents.keys().any(is_custom) => Cni::Custom,
                true => Cni::None,
            };
        }
        match self.legacy("cluster.network.cni.name").text() {
            "custom" => Cni::Custom,
            "none" => Cni::None,
            _ => Cni::Flannel,
        }
    }

    /// Whether the kubelet leaves its Node to a cloud controller.
    pub fn has_cloud_provider(&self) -> bool {
        self.legacy("cluster.externalCloudProvider.enabled").to_json() == true
    }

    /// Where every node serves the Kubernetes API on loopback, if it does.
    pub fn kube_prism_port(&self) -> Option<u16> {
        let legacy = self.legacy("machine.features.kubePrism");
        let port = match self.body("KubePrismConfig").get("port").int() {
            0 => (legacy.get("enabled").to_json() == true).then(|| legacy.get("port").int())?,
            port => port,
        };
        Some(u16::try_from(port).ok().filter(|port| *port > 0).unwrap_or(7445))
    }

    /// The MTU inside KubeSpan, if that is on.
    pub fn kube_span_mtu(&self) -> Option<u16> {
        let forms = [self.body("KubeSpanConfig"), self.legacy("machine.network.kubespan")];
        let settings = forms.into_iter().find(|settings| settings.get("enabled").to_json() == true)?;
        Some(u16::try_from(settings.get("mtu").int()).ok().filter(|mtu| *mtu > 0).unwrap_or(1420))
    }

    pub fn pod_subnets(&self) -> Vec<IpNet> {
        self.subnets("podSubnets", "10.244.0.0/16")
    }

    pub fn service_subnets(&self) -> Vec<IpNet> {
        self.subnets("serviceSubnets", "10.96.0.0/12")
    }

    /// The prefix length of each node's share of the IPv4 pod range, if the config chooses one.
    pub fn ipv4_node_mask(&self) -> Option<u8> {
        let argument = ["node-cidr-mask-size-ipv4", "node-cidr-mask-size"].map(|key| self.manager_argument(key));
        let field = u8::try_from(self.body("KubeNetworkConfig").get("nodeCIDRMaskSizeIPv4").int()).ok();
        argument.iter().find_map(|mask| mask.text().parse().ok()).or(field.filter(|mask| *mask > 0))
    }

    /// The cluster's DNS domain.
    pub fn domain(&self) -> &str {
        self.either("KubeNetworkConfig", "dnsDomain", "cluster.network.dnsDomain").unwrap_or("cluster.local")
    }

    /// The fixed hostname, if there is one.
    pub fn hostname(&self) -> Option<&str> {
        self.either("HostnameConfig", "hostname", "machine.network.hostname")
    }

    /// The URL at which the node reaches the Kubernetes API.
    pub fn endpoint(&self) -> Option<&str> {
        self.either("KubeClusterConfig", "endpoint", "cluster.controlPlane.endpoint")
    }

    fn subnets(&self, key: &str, default: &str) -> Vec<IpNet> {
        let lists = [self.body("KubeNetworkConfig").get(key), self.legacy("cluster.network").get(key)];
        match lists.into_iter().find(|list| list.is_set()) {
            Some(list) => list.items().iter().filter_map(|item| go::parse_prefix(item.text())).collect(),
            None => go::parse_prefix(default).into_iter().collect(),
        }
    }

    /// An extra argument of the controller manager. Of a list, the last item counts.
    fn manager_argument(&self, key: &str) -> &Value {
        let managers = [self.body("KubeControllerManagerConfig"), self.legacy("cluster.controllerManager")];
        let argument = managers.into_iter().map(|manager| manager.get("extraArgs").get(key)).find(|arg| arg.is_set());
        argument.map_or(&NIL, |argument| argument.items().last().unwrap_or(argument))
    }

    /// A setting that has both a document and a legacy field.
    fn either(&self, kind: &'static str, key: &str, legacy: &str) -> Option<&str> {
        [self.body(kind).at(key), self.legacy(legacy)].into_iter().map(Value::text).find(|text| !text.is_empty())
    }

    fn legacy(&self, path: &str) -> &Value {
        self.body(LEGACY).at(path)
    }

    /// The document of a kind that has no names.
    fn body(&self, kind: &'static str) -> &Value {
        self.documents.get(&Identity { kind, name: None }).map_or(&NIL, |document| &document.body)
    }

    fn body_mut(&mut self, kind: &'static str) -> Option<&mut Value> {
        self.documents.get_mut(&Identity { kind, name: None }).map(|document| &mut document.body)
    }
}

impl fmt::Debug for MachineConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds: Vec<_> = self.documents.keys().map(|identity| identity.kind).collect();
        f.debug_struct("MachineConfig").field("role", &self.role()).field("kinds", &kinds).finish_non_exhaustive()
    }
}
