//! Each region's settings, and the names of what is made there.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use talos_cloud_core::spec::{Role, overlap};
use talos_cloud_core::{Error, Place};

use super::block::SubnetsBlock;
use super::{Block, Guard, PoolSettings, Reader, RegionName, Tier};
use crate::arm::Id;

pub struct RegionSettings {
    pub name: RegionName,
    /// Starts the names of its resources.
    pub stem: String,
    pub range: Option<Ipv4Net>,
    /// Existing ones. Without them the region gets a network of its own.
    pub subnets: Option<BTreeMap<Tier, Id>>,
    /// Those that have machines here.
    pub pools: Vec<PoolSettings>,
    pub place: Place,
    pub subnets_place: Place,
}

/// One of a region's load balancers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Front {
    Api,
    Ingress,
}

impl RegionSettings {
    pub fn has(&self, role: Role) -> bool {
        self.pools.iter().any(|pool| pool.spec.role == role)
    }

    pub fn fronts(&self) -> BTreeSet<Front> {
        self.pools.iter().filter_map(PoolSettings::front).collect()
    }

    /// The cloud controller needs the workers' group, even where there are none.
    pub fn guards(&self, home: &RegionName) -> BTreeSet<Guard> {
        self.pools.iter().map(PoolSettings::guard).chain((self.name == *home).then_some(Guard::Workers)).collect()
    }

    pub fn network(&self) -> Option<String> {
        self.subnets.is_none().then(|| format!("{}-net", self.stem))
    }

    /// The name of the NAT gateway and of its address. Control planes leave by their own addresses.
    pub fn nat_gateway(&self) -> Option<String> {
        (self.subnets.is_none() && self.has(Role::Worker)).then(|| self.nat_name())
    }

    pub fn nat_name(&self) -> String {
        format!("{}-nat", self.stem)
    }

    pub fn security_group(&self, guard: Guard) -> String {
        let suffix = match guard {
            Guard::ControlPlanes => "control-planes",
            Guard::Workers => "workers",
            Guard::Ingress => "ingress",
        };
        format!("{}-{suffix}", self.stem)
    }

    pub fn availability_set(&self) -> String {
        format!("{}-control-planes", self.stem)
    }

    /// The cloud controller names its own after the cluster, with or without `-internal`.
    pub fn balancer(&self, front: Front) -> String {
        format!("{}-{}", self.stem, if front == Front::Api { "api" } else { "ingress" })
    }

    /// The names of a load balancer's IPv4 and IPv6 addresses.
    pub fn front_addresses(&self, front: Front) -> [String; 2] {
        ["v4", "v6"].map(|family| format!("{}-{family}", self.balancer(front)))
    }

    /// A machine, its interface and its public address all have the node's name.
    pub fn nodes(&self, keep: impl Fn(&PoolSettings) -> bool) -> Vec<String> {
        let pools = self.pools.iter().filter(|pool| keep(pool));
        pools.flat_map(|pool| &pool.spec.nodes).map(|node| node.name.to_string()).collect()
    }
}

impl Reader<'_> {
    pub(super) fn regions(&mut self, block: &Block, home: &RegionName, whole: Ipv4Net) -> Vec<RegionSettings> {
        if block.regions.is_empty() {
            return vec![self.region(block, home, None, &block.subnets)];
        }
        if block.subnets.is_some() {
            self.refuse(&["subnets"], Error::input("with `regions`, each region names its own `subnets`"));
        }
        let mut regions: Vec<RegionSettings> = Vec::new();
        for (name, keys) in &block.regions {
            let path = ["regions", name.as_str(), "range"];
            let mut region = self.region(block, name, Some(name.as_str()), &keys.subnets);
            region.range = self.range(keys.range, 24, &path);
            if let Some(problem) = range_problem(&region, &regions, whole) {
                self.refuse(&path, Error::input(problem));
            }
            if regions.first().is_some_and(|first| first.subnets.is_some() != region.subnets.is_some()) {
                let error = Error::input("either every region has `subnets`, or none has");
                self.refuse(&path[..2], error.with_hint("existing networks are never changed, so peer them yourself"));
            }
            regions.push(region);
        }
        regions
    }

    /// `key` is its key under `regions`, if it is there.
    fn region(
        &mut self,
        block: &Block,
        name: &RegionName,
        key: Option<&str>,
        subnets: &Option<SubnetsBlock>,
    ) -> RegionSettings {
        let spec = self.spec;
        let pools = spec.pools.iter().filter(|pool| pool.region.as_deref() == key && !pool.configured().is_empty());
        let pools: Vec<_> = pools.map(|pool| self.pool(block, pool)).collect();
        let path = key.map_or(vec!["subnets"], |key| vec!["regions", key, "subnets"]);
        let prefix = spec.name.prefix();
        let subnets = subnets.as_ref().map(|subnets| self.subnets(subnets, &pools, &path));
        let own = block.subscription.as_ref().map(|guid| Id::subscriptions().join(guid));
        if own.is_some_and(|own| subnets.iter().flatten().any(|(_, id)| !id.is_within(&own))) {
            self.refuse(&path, Error::input("a machine can join only a subnet of its own subscription"));
        }
        RegionSettings {
            name: name.clone(),
            stem: key.map_or_else(|| prefix.clone(), |key| format!("{prefix}-{key}")),
            range: None,
            subnets,
            pools,
            place: spec.place_in_block(&key.map_or(vec!["region"], |key| vec!["regions", key])).clone(),
            subnets_place: spec.place_in_block(&path).clone(),
        }
    }

    fn subnets(&mut self, block: &SubnetsBlock, pools: &[PoolSettings], path: &[&str]) -> BTreeMap<Tier, Id> {
        let mut subnets = BTreeMap::<Tier, Id>::new();
        for (tier, key, text) in [
            (Tier::ControlPlane, "controlPlane", &block.control_plane),
            (Tier::Public, "public", &block.public),
            (Tier::Private, "private", &block.private),
        ] {
            let path = [path, &[key]].concat();
            if let (None, Some(pool)) = (text, pools.iter().find(|pool| pool.tier() == tier)) {
                self.refuse(&path, Error::input(format!("the pool {} needs a `{key}` subnet", pool.spec.name)));
            }
            let Some(id) = self.id(text, "Microsoft.Network/virtualNetworks/NETWORK/subnets/NAME", &path) else {
                continue;
            };
            if subnets.values().any(|other| other.parent() != id.parent()) {
                self.refuse(&path, Error::input("a region's subnets must all be in one network"));
            }
            subnets.insert(tier, id);
        }
        subnets
    }
}

fn range_problem(region: &RegionSettings, earlier: &[RegionSettings], whole: Ipv4Net) -> Option<String> {
    let range = region.range?;
    if region.subnets.is_some() {
        return Some("existing `subnets` have their ranges already".to_owned());
    }
    if !whole.contains(&range) {
        return Some(format!("{range} lies outside `networkRange`, which is {whole}"));
    }
    earlier.iter().find_map(|other| {
        let clash = other.range.filter(|other| overlap(*other, range))?;
        Some(format!("the range {range} of {} overlaps {clash} of {}", region.name, other.name))
    })
}
