//! A pool in one region, with what the block adds to it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use talos_cloud_core::spec::{Delivery, Pool, Role};
use talos_cloud_core::yaml::suggest;
use talos_cloud_core::{Error, Place};

use super::block::PoolBlock;
use super::{Block, Front, Reader};

const DEFAULT_SIZE: &str = "Standard_D2as_v5";
const DEFAULT_DISK_GB: u32 = 50;
/// The image alone takes 11.
const DISK_GB: RangeInclusive<u32> = 16..=4095;
/// An instance's hostname is the set's name, a hyphen and six digits, and must be a DNS label.
const LONGEST_SET_NAME: usize = 56;
const LARGEST_SET: usize = 1000;

pub struct PoolSettings {
    pub spec: Pool,
    pub keys: PoolBlock,
    /// In order of preference.
    pub sizes: Vec<String>,
    /// Of its entry in the block.
    pub place: Place,
}

/// One of a region's three subnets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    ControlPlane,
    Public,
    Private,
}

/// One of a region's security groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    ControlPlanes,
    Workers,
    Ingress,
}

impl PoolSettings {
    pub fn is_control_plane(&self) -> bool {
        self.spec.role == Role::ControlPlane
    }

    pub fn has_public_addresses(&self) -> bool {
        self.is_control_plane() || self.keys.public
    }

    pub fn disk_gb(&self) -> u32 {
        self.keys.disk_gb.unwrap_or(DEFAULT_DISK_GB)
    }

    pub fn tier(&self) -> Tier {
        match self.spec.role {
            Role::ControlPlane => Tier::ControlPlane,
            Role::Worker if self.keys.public || self.keys.ingress => Tier::Public,
            Role::Worker => Tier::Private,
        }
    }

    pub fn front(&self) -> Option<Front> {
        if self.is_control_plane() { Some(Front::Api) } else { self.keys.ingress.then_some(Front::Ingress) }
    }

    pub fn guard(&self) -> Guard {
        match self.front() {
            Some(Front::Api) => Guard::ControlPlanes,
            Some(Front::Ingress) => Guard::Ingress,
            None => Guard::Workers,
        }
    }

    fn mistakes(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let (keys, holds_etcd, set) = (&self.keys, self.is_control_plane(), self.spec.autoscale.as_ref());
        let has_repeats = keys.zones.iter().collect::<BTreeSet<_>>().len() < keys.zones.len();
        let is_dialled = !holds_etcd && set.is_none() && self.spec.delivery == Some(Delivery::Api);
        [
            ("zones", keys.zones.contains(&0), "zones are numbered from 1"),
            ("zones", has_repeats, "a zone is listed twice"),
            ("diskGb", !DISK_GB.contains(&self.disk_gb()), "a system disk has 16 to 4095 GB"),
            ("diskType", keys.ephemeral_disk && keys.disk_type.is_some(), "an ephemeral disk has no `diskType`"),
            (
                "spot",
                holds_etcd && keys.spot,
                "Azure can evict every Spot machine at once, so etcd cannot live on them",
            ),
            (
                "ephemeralDisk",
                holds_etcd && keys.ephemeral_disk,
                "etcd cannot live on a disk that is lost with its host",
            ),
            ("ingress", holds_etcd && keys.ingress, "control planes are behind the API's load balancer already"),
            (
                "public",
                set.is_some() && keys.public,
                "an autoscaled pool has no public addresses; it can have `ingress`",
            ),
            (
                "public",
                is_dialled && !keys.public,
                "workers need `public: true` to be dialled for `configDelivery: api`",
            ),
            ("", set.is_some_and(|set| set.max > LARGEST_SET), "a scale set holds at most 1,000 machines"),
            (
                "",
                set.is_some_and(|set| set.template.name.as_str().len() > LONGEST_SET_NAME),
                "the names of the cluster, an autoscaled pool and its region may have 56 characters together",
            ),
        ]
        .into_iter()
        .filter_map(|(key, is_wrong, problem)| is_wrong.then_some((key, problem)))
    }
}

impl Reader<'_> {
    pub(super) fn pool(&mut self, block: &Block, spec: &Pool) -> PoolSettings {
        let pool = PoolSettings {
            spec: spec.clone(),
            keys: block.pools.get(&spec.name).cloned().unwrap_or_default(),
            sizes: if spec.types.is_empty() { vec![DEFAULT_SIZE.to_owned()] } else { spec.types.clone() },
            place: self.spec.place_in_block(&["pools", &spec.name]).clone(),
        };
        for (key, problem) in pool.mistakes() {
            let place =
                if key.is_empty() { &spec.place } else { self.spec.place_in_block(&["pools", &spec.name, key]) };
            self.problems.add(Error::input(problem).at(place));
        }
        for size in pool.sizes.iter().filter(|size| !size.to_ascii_lowercase().starts_with("standard_")) {
            let error = Error::input(format!("`{size}` is not an Azure size, such as {DEFAULT_SIZE}"));
            self.problems.add(error.at(&spec.type_place));
        }
        pool
    }

    pub(super) fn check_pool_names(&mut self, block: &Block) {
        let names: BTreeSet<_> = self.spec.pools.iter().map(|pool| pool.name.as_str()).collect();
        for unknown in block.pools.keys().filter(|name| !names.contains(name.as_str())) {
            let hint = suggest(unknown, names.iter().copied(), "the pools are");
            self.refuse(&["pools", unknown], Error::input(format!("there is no pool `{unknown}`")).with_hint(hint));
        }
    }
}
