//! What a provider tells of a cluster that something else has built, so that it can be taken over.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::spec::{Host, Role};
use crate::{ClusterId, ClusterName, ClusterSpec, Machine, NodeName, Owner, Result};

/// One look at a provider's machines and what is around them, whoever's they are.
pub trait Scout: Send + Sync {
    /// The machines that may be the cluster's nodes, the likeliest control planes first.
    fn candidates(&self) -> Vec<Candidate>;

    /// Keys of the cluster file that describe what exists. The file's own prevail. `notes` get what cannot be kept.
    fn describe(&self, cluster: &RunningCluster, notes: &mut Vec<String>) -> Result<serde_json::Value>;

    /// What makes the resources the owner's. `spec` has the keys from [`Self::describe`].
    fn marks(&self, _spec: &ClusterSpec, _owner: &Owner, _cluster: &RunningCluster) -> Result<Vec<Mark>> {
        Ok(Vec::new())
    }
}

/// A machine that exists. Fields will be added, so end a literal with the default.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub name: String,
    pub machine: Machine,
    pub machine_type: Option<String>,
    /// The network of its private address, since several may have the same range.
    pub network: Option<String>,
    /// The public addresses of load balancers that forward the Kubernetes API to it.
    pub fronts: Vec<IpAddr>,
    /// Its name or its labels point to the cluster. The others are dialled only if none of these speaks Talos.
    pub is_likely: bool,
    /// An autoscaler has made it, so no file counts it.
    pub is_autoscaled: bool,
    /// The cluster that it is marked with.
    pub owner: Option<(ClusterName, ClusterId)>,
}

/// A cluster whose nodes have accepted its keys.
#[derive(Clone, Debug)]
pub struct RunningCluster {
    /// In the order of the file's pools.
    pub nodes: Vec<RunningNode>,
    /// Where the nodes find the Kubernetes API.
    pub endpoint: (Host, u16),
    /// The addresses that Talos moves between the control planes.
    pub moving: Vec<IpAddr>,
}

#[derive(Clone, Debug)]
pub struct RunningNode {
    pub name: NodeName,
    pub role: Role,
    pub pool: String,
    pub machine: Machine,
    /// The path of the disk that has Talos.
    pub system_disk: Option<String>,
}

/// The labels that make one resource a cluster's. It is in the state until it is in the cloud.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// One of the provider's kinds.
    pub kind: String,
    pub id: String,
    pub name: String,
    /// What follows from it, for the person who approves.
    pub detail: String,
    pub labels: BTreeMap<String, String>,
}
