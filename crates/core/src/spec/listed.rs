//! Pools whose machines the provider's block lists one by one.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::file::{ClusterFile, PoolKeys};
use super::nodes::{CONTROL_PLANE_POOL, DEFAULT_POOL, MAX_NODES, check_node_keys};
use super::{LabelKey, LabelValue, NodeSpec, Pool, Role};
use crate::yaml::Node;
use crate::{Error, NodeName, Place, Problems};

/// A machine that a provider's block lists. Its pool's `count` and `type` are then not used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedNode {
    /// Its hostname.
    pub name: NodeName,
    /// What it is for.
    pub role: Role,
    /// Where it answers.
    pub address: IpAddr,
    /// The entry of `workers` whose labels, taints and patches a worker takes. Default: `general`, if there is one.
    pub pool: Option<String>,
    /// Kubernetes labels, over its pool's.
    pub labels: BTreeMap<LabelKey, LabelValue>,
    /// Machine config patches, applied after its pool's.
    pub patches: Vec<Node>,
    /// Where it stands in the file.
    pub place: Place,
}

impl ListedNode {
    /// One in the default pool, with no labels or patches of its own.
    pub fn new(name: NodeName, role: Role, address: IpAddr, place: Place) -> Self {
        Self { name, role, address, pool: None, labels: BTreeMap::new(), patches: Vec::new(), place }
    }
}

pub(super) fn pools(file: &ClusterFile, listed: Vec<ListedNode>, root: &Node, problems: &mut Problems) -> Vec<Pool> {
    if let Some(extra) = listed.get(MAX_NODES) {
        problems.add(Error::input(format!("{} nodes are past the limit of 5,000", listed.len())).at(&extra.place));
        return Vec::new();
    }
    let (mut pools, no_keys) = (BTreeMap::new(), PoolKeys::default());
    for ListedNode { name, role, pool, mut labels, mut patches, place, .. } in listed {
        let pool_name = pool.as_deref().unwrap_or(DEFAULT_POOL);
        let (pool_name, keys) = match role {
            Role::ControlPlane => (CONTROL_PLANE_POOL, Some(&file.control_plane)),
            Role::Worker => (pool_name, file.workers.as_ref().and_then(|workers| workers.get(pool_name))),
        };
        if pool.is_some() && (keys.is_none() || role == Role::ControlPlane) {
            problems.add(Error::input("`pool` belongs to a worker, and names an entry of `workers`").at(&place));
        }
        if keys.is_some_and(|keys| keys.autoscale.is_some()) {
            problems.add(
                Error::input(format!("the machines of `{pool_name}` are listed, so it cannot autoscale")).at(&place),
            );
        }
        if let Some(own) = file.nodes.get(&name) {
            labels.extend(own.labels.clone());
            patches.extend(own.patches.iter().cloned());
        }
        let pool = pools.entry((role, pool_name.to_owned()));
        let pool = pool.or_insert_with(|| Pool::empty(pool_name, role, keys.unwrap_or(&no_keys), place));
        pool.nodes.push(NodeSpec { name, number: pool.nodes.len() + 1, labels, patches });
    }
    let pools: Vec<_> = pools.into_values().collect();
    problems.check(check_node_keys(file, &pools, root));
    pools
}
