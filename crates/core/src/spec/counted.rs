//! Pools whose nodes are counted, in one place or in each of several regions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::file::{ClusterFile, PoolKeys, machine_type};
use super::nodes::{CONTROL_PLANE_POOL, DEFAULT_POOL, MAX_NODES, check_distinct_names, check_node_keys};
use super::{Autoscale, NodeSpec, Pool, Role};
use crate::name::is_dns_label;
use crate::yaml::{Node, Value, suggest};
use crate::{ClusterName, Error, NodeName, Place, Problems, Result};

const DEFAULT_COUNT: usize = 3;
const MAX_REGIONS: usize = 32;

/// One of the places that a cluster is spread over. Each has every pool of the file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Region {
    /// It becomes part of its nodes' names.
    pub name: String,
    /// What it changes of the control planes.
    pub control_plane: RegionalPool,
    /// What it changes of each worker pool, by name.
    pub workers: BTreeMap<String, RegionalPool>,
    /// Where it stands in the file.
    pub place: Place,
}

impl Region {
    /// One that changes nothing of any pool.
    pub fn new(name: impl Into<String>, place: Place) -> Self {
        Self { name: name.into(), control_plane: RegionalPool::default(), workers: BTreeMap::new(), place }
    }
}

/// What one region changes of a pool.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RegionalPool {
    /// The number of its nodes in this region.
    count: Option<usize>,
    /// A machine type, or a list of types in order of preference.
    #[serde(rename = "type")]
    #[schemars(schema_with = "machine_type")]
    machine_type: Option<Node>,
    autoscale: Option<Bounds>,
}

/// The fewest and the most nodes that the autoscaler may keep.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[doc(hidden)]
pub struct Bounds {
    min: usize,
    max: usize,
}

pub(super) struct Source<'a> {
    pub file: &'a ClusterFile,
    pub root: &'a Node,
    pub cluster: &'a ClusterName,
    pub provider: &'a str,
    pub providers: &'a [&'a str],
}

/// A pool as the file has it, in one region.
struct Written<'a> {
    name: &'a str,
    role: Role,
    keys: &'a PoolKeys,
    region: Option<&'a Region>,
    place: &'a Place,
}

impl Source<'_> {
    pub fn pools(&self, regions: &[Region], problems: &mut Problems) -> Vec<Pool> {
        let Self { file, root, .. } = self;
        if root.get("workers").is_some_and(Node::is_null) {
            let error = Error::input("`workers` has no value").at(root.place_of(&["workers"]));
            problems.add(error.with_hint("write `workers: {}` for a cluster without workers"));
        }
        if let Some(extra) = regions.get(MAX_REGIONS) {
            let error = Error::input(format!("{} regions are past the limit of {MAX_REGIONS}", regions.len()));
            problems.add(error.at(&extra.place));
            return Vec::new();
        }
        let default_workers = BTreeMap::from([(DEFAULT_POOL.to_owned(), PoolKeys::default())]);
        let workers = file.workers.as_ref().unwrap_or(&default_workers);
        for region in regions {
            if let Some(unknown) = region.workers.keys().find(|name| !workers.contains_key(*name)) {
                let error = Error::input(format!("{} names a pool `{unknown}` that `workers` lacks", region.name));
                problems.add(error.at(&region.place));
            }
        }

        let control_plane =
            (CONTROL_PLANE_POOL, Role::ControlPlane, &file.control_plane, root.place_of(&["controlPlane"]));
        let workers =
            workers.iter().map(|(name, keys)| (name.as_str(), Role::Worker, keys, root.place_of(&["workers", name])));
        let places: Vec<_> = regions.iter().map(Some).chain(regions.is_empty().then_some(None)).collect();
        let written = [control_plane].into_iter().chain(workers).flat_map(|(name, role, keys, place)| {
            places.iter().map(move |&region| Written { name, role, keys, region, place })
        });
        let written: Vec<_> = written.take(MAX_NODES + 1).collect();
        if problems.check(check_totals(&written)).is_none() {
            return Vec::new();
        }

        let pools: Vec<_> = written.iter().map(|written| self.pool(written, problems)).collect();
        let region = if regions.is_empty() { "" } else { "-REGION" };
        let prefix = self.cluster.prefix();
        let hint = format!("nodes are named {prefix}-POOL{region}-NUMBER, and the control planes' pool is `cp`");
        problems.check(check_node_keys(file, &pools, root).map_err(|error| error.with_hint(hint)));
        if problems.is_empty() {
            problems.check(check_distinct_names(&pools));
        }
        pools
    }

    fn pool(&self, written: &Written<'_>, problems: &mut Problems) -> Pool {
        let mut pool = Pool::empty(written.name, written.role, written.keys, written.place.clone());
        pool.region = written.region.map(|region| region.name.clone());
        let regional_type = written.regional().and_then(|regional| regional.machine_type.as_ref());
        if let Some(node) = regional_type.or(written.keys.machine_type.as_ref()) {
            pool.types = problems.check(machine_types(node, self.provider, self.providers)).unwrap_or_default();
            pool.type_place = node.place.clone();
        }
        let filled = written.check().and_then(|()| self.fill(&mut pool, written));
        problems.check(filled.map_err(|error| error.at(written.place)));
        pool
    }

    fn fill(&self, pool: &mut Pool, written: &Written<'_>) -> Result<()> {
        let stem = [Some(&self.cluster.prefix()), Some(&pool.name), pool.region.as_ref()];
        let stem = stem.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("-");
        let node = |name: String, number| {
            let name = NodeName::new(name)
                .map_err(|error| error.with_hint("shorten the name of the cluster or of the pool"))?;
            let by_usual_name = || self.file.nodes.get(&NodeName::new(format!("{stem}-{number}")).ok()?);
            let keys = self.file.nodes.get(&name).or_else(by_usual_name);
            Ok(NodeSpec {
                labels: keys.map(|keys| keys.labels.clone()).unwrap_or_default(),
                patches: keys.map(|keys| keys.patches.clone()).unwrap_or_default(),
                name,
                number,
            })
        };
        match written.size() {
            Size::Fixed(count) => {
                (pool.stem, pool.given_names) = (Some(stem.clone()), written.keys.names.clone());
                let nodes = (1..=count).zip(pool.names()).map(|(number, name)| node(name, number));
                pool.nodes = nodes.collect::<Result<_>>()?;
            }
            Size::Autoscaled(Bounds { min, max }) => {
                pool.autoscale = Some(Autoscale { min, max, template: node(stem.clone(), 0)? })
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Size {
    Fixed(usize),
    Autoscaled(Bounds),
}

impl Written<'_> {
    fn regional(&self) -> Option<&RegionalPool> {
        match self.role {
            Role::ControlPlane => self.region.map(|region| &region.control_plane),
            Role::Worker => self.region?.workers.get(self.name),
        }
    }

    /// The region's `count` and `autoscale`, then the pool's own.
    fn sizes(&self) -> impl Iterator<Item = (Option<usize>, Option<Bounds>)> {
        let regional = self.regional().map(|regional| (regional.count, regional.autoscale));
        regional.into_iter().chain([(self.keys.count, self.keys.autoscale)])
    }

    fn size(&self) -> Size {
        let given = self.sizes().find_map(|(count, bounds)| bounds.map(Size::Autoscaled).or(count.map(Size::Fixed)));
        given.unwrap_or(Size::Fixed(DEFAULT_COUNT))
    }

    fn most_nodes(&self) -> usize {
        match self.size() {
            Size::Fixed(most) | Size::Autoscaled(Bounds { max: most, .. }) => most,
        }
    }

    fn check(&self) -> Result<()> {
        let name = self.name;
        let mistake = match (self.role, self.size()) {
            (Role::Worker, _) if name == CONTROL_PLANE_POOL => "the pool name `cp` belongs to the control planes",
            _ if !is_dns_label(name) => {
                &format!("`{name}` is not a pool name: use lower-case letters, digits and hyphens")
            }
            _ if self.sizes().any(|(count, bounds)| count.is_some() && bounds.is_some()) => {
                "a pool has `count` or `autoscale`, not both"
            }
            (Role::ControlPlane, Size::Autoscaled(_)) => "control planes cannot be autoscaled",
            (_, Size::Autoscaled(Bounds { min, max })) if max < min.max(1) => {
                "`autoscale` needs a `max` of at least 1, and no less than `min`"
            }
            _ => return Ok(()),
        };
        Err(Error::input(mistake))
    }
}

fn check_totals(written: &[Written<'_>]) -> Result<()> {
    let total = written.iter().map(Written::most_nodes).fold(0, usize::saturating_add);
    if let Some(largest) = written.iter().max_by_key(|pool| pool.most_nodes())
        && total.max(written.len()) > MAX_NODES
    {
        let message = match total > MAX_NODES {
            true => format!("{total} nodes are past the limit of 5,000"),
            false => "the pools are past the limit of 5,000".to_owned(),
        };
        return Err(Error::input(message).at(largest.place));
    }
    match written.first() {
        Some(first) if written.iter().all(|pool| pool.role == Role::Worker || pool.most_nodes() == 0) => {
            Err(Error::input("a cluster needs at least one control plane").at(first.place))
        }
        _ => Ok(()),
    }
}

fn machine_types(node: &Node, provider: &str, providers: &[&str]) -> Result<Vec<String>> {
    let mut chosen = Some(node);
    if let Value::Mapping(_) = node.value {
        if let Some(entry) = node.entries().into_iter().find(|entry| !providers.contains(&entry.key.text.as_str())) {
            let hint = suggest(&entry.key.text, providers.iter().copied(), "expected one of");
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
