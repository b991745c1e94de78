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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    ControlPlane,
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
    pub name: String,
    pub role: Role,
    pub region: Option<String>,
    /// The chosen provider's machine types in order of preference. None means its default.
    pub types: Vec<String>,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub taints: Vec<Taint>,
    pub patches: Vec<Node>,
    pub delivery: Option<Delivery>,
    pub kubelet_version: Option<KubernetesVersion>,
    pub max_unavailable: Option<MaxUnavailable>,
    /// Empty if the pool is autoscaled.
    pub nodes: Vec<NodeSpec>,
    pub autoscale: Option<Autoscale>,
    /// Where the pool stands in the file.
    pub place: Place,
    pub type_place: Place,
    /// What stands before the number in a counted node's name.
    pub(super) stem: Option<String>,
    /// The names that the file gives its first nodes.
    pub(super) given_names: Vec<NodeName>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeSpec {
    pub name: NodeName,
    /// Its number in the pool, from 1.
    pub number: usize,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub patches: Vec<Node>,
}

/// A pool whose machines the cluster autoscaler makes, and the cloud names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Autoscale {
    pub min: usize,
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
