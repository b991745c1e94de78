use std::collections::{BTreeMap, HashSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::file::{ClusterFile, PoolKeys};
use super::{Delivery, LabelKey, LabelValue, MaxUnavailable, Taint};
use crate::yaml::Node;
use crate::{Error, KubernetesVersion, NodeName, Place, Result};

pub(super) const MAX_NODES: usize = 5_000;
pub(super) const DEFAULT_POOL: &str = "general";
pub(super) const CONTROL_PLANE_POOL: &str = "cp";

/// What a node is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It runs etcd and the Kubernetes API.
    ControlPlane,
    /// It runs workloads only.
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ControlPlane => "controlplane",
            Self::Worker => "worker",
        })
    }
}

/// Nodes that are alike. The control planes are the pool `cp`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pool {
    /// Its key under `workers`, or `cp`.
    pub name: String,
    /// That of all its nodes.
    pub role: Role,
    /// Where it is, if the cluster is spread over regions.
    pub region: Option<String>,
    /// The chosen provider's machine types in order of preference. None means its default.
    pub types: Vec<String>,
    /// The Kubernetes labels of each node.
    pub labels: BTreeMap<LabelKey, LabelValue>,
    /// The Kubernetes taints of each node.
    pub taints: Vec<Taint>,
    #[doc(hidden)]
    pub patches: Vec<Node>,
    /// The way that the file asks for, if it does.
    pub delivery: Option<Delivery>,
    #[doc(hidden)]
    pub kubelet_version: Option<KubernetesVersion>,
    #[doc(hidden)]
    pub max_unavailable: Option<MaxUnavailable>,
    /// Empty if the pool is autoscaled.
    pub nodes: Vec<NodeSpec>,
    /// Its bounds, if the autoscaler decides its size.
    pub autoscale: Option<Autoscale>,
    /// Where the pool stands in the file.
    pub place: Place,
    /// Where its `type` stands in the file, or else the pool.
    pub type_place: Place,
    /// What stands before the number in a counted node's name.
    pub(super) stem: Option<String>,
    /// The names that the file gives its first nodes.
    pub(super) given_names: Vec<NodeName>,
}

/// One node of a pool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeSpec {
    /// Also its machine's name and its hostname.
    pub name: NodeName,
    /// Its number in the pool, from 1.
    pub number: usize,
    /// Its own Kubernetes labels, over the pool's.
    pub labels: BTreeMap<LabelKey, LabelValue>,
    #[doc(hidden)]
    pub patches: Vec<Node>,
}

/// A pool whose machines the cluster autoscaler makes, and the cloud names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Autoscale {
    /// The fewest nodes.
    pub min: usize,
    /// The most nodes.
    pub max: usize,
    /// Stands for all of them. It has the group's name, and its config has no hostname.
    pub template: NodeSpec,
}

impl Pool {
    /// Whatever has a machine config of its own: each node, or the template.
    pub fn configured(&self) -> &[NodeSpec] {
        self.autoscale.as_ref().map_or(&self.nodes, |autoscale| std::slice::from_ref(&autoscale.template))
    }

    /// Adds the node that a `count` of one more would give, and returns its name.
    #[doc(hidden)]
    pub fn grow(&mut self) -> Result<NodeName> {
        let (number, next) = (self.nodes.len() + 1, self.names().nth(self.nodes.len()));
        let name = next.ok_or_else(|| Error::refused(format!("the pool {} has no numbered nodes", self.name)))?;
        let name = NodeName::new(name)?;
        self.nodes.push(NodeSpec { name: name.clone(), number, labels: BTreeMap::new(), patches: Vec::new() });
        Ok(name)
    }

    /// The name of each node that it has or could have, in order.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let numbered = (self.given_names.len() + 1..).map_while(|number| self.usual_name(number));
        let free = numbered.filter(|name| self.given_names.iter().all(|given| given.as_str() != name));
        self.given_names.iter().map(NodeName::to_string).chain(free)
    }

    /// What a node is called unless the file names it. Its entry under `nodes` may have either name.
    pub(super) fn usual_name(&self, number: usize) -> Option<String> {
        self.stem.as_ref().map(|stem| format!("{stem}-{number}"))
    }

    pub(super) fn empty(name: &str, role: Role, keys: &PoolKeys, place: Place) -> Self {
        Self {
            name: name.to_owned(),
            role,
            region: None,
            types: Vec::new(),
            labels: keys.labels.clone(),
            taints: keys.taints.clone(),
            patches: keys.patches.clone(),
            delivery: keys.config_delivery,
            kubelet_version: keys.kubelet_version.clone(),
            max_unavailable: keys.max_unavailable,
            nodes: Vec::new(),
            autoscale: None,
            stem: None,
            given_names: Vec::new(),
            type_place: keys.machine_type.as_ref().map_or(&place, |node| &node.place).clone(),
            place,
        }
    }
}

pub(super) fn check_node_keys(file: &ClusterFile, pools: &[Pool], root: &Node) -> Result<()> {
    let nodes = pools.iter().flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node)));
    let names = nodes.flat_map(|(pool, node)| [Some(node.name.to_string()), pool.usual_name(node.number)]);
    let names: HashSet<_> = names.flatten().collect();
    file.nodes.keys().find(|name| !names.contains(name.as_str())).map_or(Ok(()), |unknown| {
        Err(Error::input(format!("no pool has a node `{unknown}`")).at(root.place_of(&["nodes", unknown.as_str()])))
    })
}

pub(super) fn check_distinct_names(pools: &[Pool]) -> Result<()> {
    let mut seen = HashSet::new();
    for pool in pools {
        if let Some(twin) = pool.nodes.iter().find(|node| !seen.insert(&node.name)) {
            return Err(Error::input(format!("two nodes have the name {}", twin.name)).at(&pool.place));
        }
    }
    Ok(())
}
