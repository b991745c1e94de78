//! What a cloud controller would learn from its cloud.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use crate::world::lock;
use crate::{MachineId, World};

/// A cloud's answer to its controller. The node emulator asks before it clears a Node's taint.
pub trait CloudController: Send + Sync {
    /// The error says why the controller would leave the Node uninitialised.
    fn describe(&self, inquiry: &Inquiry) -> Result<NodeFacts, String>;

    /// Gives the Node's pods a route in the cloud's network.
    fn route_pods(&self, _inquiry: &Inquiry, _pods: IpNet) -> Result<(), String> {
        Err("this cloud's routes for pods are not modelled".to_owned())
    }
}

/// A controller's settings, and the Node that it asks about. They hold secrets, so there is no `Debug`.
#[derive(Clone, Default)]
pub struct Inquiry {
    /// Of the controller's container, with Secret references resolved.
    pub environment: BTreeMap<String, String>,
    /// What its command line gives as `--NAME=VALUE`.
    pub flags: BTreeMap<String, String>,
    /// The mounted file that its `--cloud-config` names, or else the Secret that it would read in its place.
    pub cloud_config: Option<String>,
    /// Where it runs, or its node manager if the cloud has one.
    pub host: Option<MachineId>,
    pub node_name: String,
    /// Empty if the Node has none.
    pub provider_id: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFacts {
    pub provider_id: String,
    pub addresses: Vec<NodeAddress>,
    pub labels: BTreeMap<String, String>,
}

/// An entry of a Node's `status.addresses`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeAddress {
    Hostname(String),
    Internal(IpAddr),
    External(IpAddr),
}

impl World {
    /// Makes `controller` answer for machines of this Talos platform.
    pub fn register_controller(&self, platform: &str, controller: Arc<dyn CloudController>) {
        lock(&self.0.controllers).insert(platform.to_owned(), controller);
    }

    /// Asks the platform's [`CloudController`].
    pub fn describe_node(&self, platform: &str, inquiry: &Inquiry) -> Result<NodeFacts, String> {
        self.controller(platform)?.describe(inquiry)
    }

    pub fn route_pods(&self, platform: &str, inquiry: &Inquiry, pods: IpNet) -> Result<(), String> {
        self.controller(platform)?.route_pods(inquiry, pods)
    }

    fn controller(&self, platform: &str) -> Result<Arc<dyn CloudController>, String> {
        let controller = lock(&self.0.controllers).get(platform).cloned();
        controller.ok_or_else(|| format!("no cloud answers for platform {platform}"))
    }
}
