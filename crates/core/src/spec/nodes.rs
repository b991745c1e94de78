use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Serialize;

use super::file::{ClusterFile, PoolKeys};
use super::{Delivery, LabelKey, LabelValue, Taint};
use crate::name::is_dns_label;
use crate::yaml::{Node, Value, nearest};
use crate::{ClusterName, Error, NodeName, Place, Problems, Result};

const MAX_NODES: usize = 5_000;
const DEFAULT_COUNT: usize = 3;
const CONTROL_PLANE_POOL: &str = "cp";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    /// The chosen provider's machine types in order of preference. None means its default.
    pub types: Vec<String>,
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub taints: Vec<Taint>,
    pub patches: Vec<Node>,
    pub delivery: Option<Delivery>,
    pub nodes: Vec<NodeSpec>,
    /// Where the pool stands in the file.
    pub place: Place,
    pub type_place: Place,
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

pub(super) fn pools(
    file: &ClusterFile,
    cluster: &ClusterName,
    provider: &str,
    providers: &[&str],
    root: &Node,
    problems: &mut Problems,
) -> Vec<Pool> {
    if root.get("workers").is_some_and(Node::is_null) {
        let error = Error::input("`workers` has no value").at(root.place_of(&["workers"]));
        problems.add(error.with_hint("write `workers: {}` for a cluster without workers"));
    }
    let default_workers = BTreeMap::from([("general".to_owned(), PoolKeys::default())]);
    let workers = file.workers.as_ref().unwrap_or(&default_workers);
    let mut written = vec![(CONTROL_PLANE_POOL, Role::ControlPlane, &file.control_plane, vec!["controlPlane"])];
    written.extend(workers.iter().map(|(name, keys)| (name.as_str(), Role::Worker, keys, vec!["workers", name])));

    let count_of = |keys: &PoolKeys| keys.count.unwrap_or(DEFAULT_COUNT);
    let total = written.iter().fold(0, |total: usize, (_, _, keys, _)| total.saturating_add(count_of(keys)));
    if total > MAX_NODES || written.len() > MAX_NODES {
        let largest = written.iter().max_by_key(|(_, _, keys, _)| count_of(keys)).map(|(.., path)| &path[..]);
        let error = Error::input(format!("{total} nodes in {} pools are past the limit of 5,000", written.len()));
        problems.add(error.at(root.place_of(largest.unwrap_or_default())));
        return Vec::new();
    }

    let mut pools = Vec::new();
    for (name, role, keys, path) in written {
        let place = root.place_of(&path).clone();
        let nodes = check_pool(name, role, count_of(keys)).and_then(|()| nodes(file, cluster, name, count_of(keys)));
        let types = keys.machine_type.as_ref().map(|node| machine_types(node, provider, providers));
        pools.push(Pool {
            name: name.to_owned(),
            role,
            types: types.and_then(|types| problems.check(types)).unwrap_or_default(),
            labels: keys.labels.clone(),
            taints: keys.taints.clone(),
            patches: keys.patches.clone(),
            delivery: keys.config_delivery,
            nodes: problems.check(nodes.map_err(|error| error.at(&place))).unwrap_or_default(),
            type_place: keys.machine_type.as_ref().map_or(&place, |node| &node.place).clone(),
            place,
        });
    }
    let names: HashSet<&NodeName> = pools.iter().flat_map(|pool| &pool.nodes).map(|node| &node.name).collect();
    if let Some(unknown) = file.nodes.keys().find(|name| !names.contains(name)) {
        let error = Error::input(format!("no pool has a node `{unknown}`"));
        let hint = format!("nodes are named {}-POOL-NUMBER, and the control planes' pool is `cp`", cluster.prefix());
        problems.add(error.at(root.place_of(&["nodes", unknown.as_str()])).with_hint(hint));
    }
    pools
}

fn check_pool(name: &str, role: Role, count: usize) -> Result<()> {
    match role {
        Role::ControlPlane if count == 0 => Err(Error::input("a cluster needs at least one control plane")),
        Role::Worker if name == CONTROL_PLANE_POOL => {
            Err(Error::input("the pool name `cp` belongs to the control planes"))
        }
        _ if !is_dns_label(name) => {
            Err(Error::input(format!("`{name}` is not a pool name: use lower-case letters, digits and hyphens")))
        }
        _ => Ok(()),
    }
}

fn nodes(file: &ClusterFile, cluster: &ClusterName, pool: &str, count: usize) -> Result<Vec<NodeSpec>> {
    let node = |number| {
        let name = NodeName::new(format!("{}-{pool}-{number}", cluster.prefix()))
            .map_err(|error| error.with_hint("shorten the name of the cluster or of the pool"))?;
        let keys = file.nodes.get(&name);
        Ok(NodeSpec {
            labels: keys.map(|keys| keys.labels.clone()).unwrap_or_default(),
            patches: keys.map(|keys| keys.patches.clone()).unwrap_or_default(),
            name,
            number,
        })
    };
    (1..=count).map(node).collect()
}

fn machine_types(node: &Node, provider: &str, providers: &[&str]) -> Result<Vec<String>> {
    let mut chosen = Some(node);
    if let Value::Mapping(_) = node.value {
        if let Some(entry) = node.entries().into_iter().find(|entry| !providers.contains(&entry.key.text.as_str())) {
            let hint = match nearest(&entry.key.text, providers.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("expected one of: {}", providers.join(", ")),
            };
            let error = Error::input(format!("unknown provider `{}`", entry.key.text));
            return Err(error.at(&entry.key_place).with_hint(hint));
        }
        chosen = node.get(provider);
    }
    match chosen {
        Some(node) => node.text().map_or_else(|| node.read(), |single| Ok(vec![single.to_owned()])),
        None => Ok(Vec::new()),
    }
}
