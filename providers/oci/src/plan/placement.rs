//! Where each node goes: its domain, fault domain and private address. No I/O.
//!
//! Every node gets its address from us, since one that OCI picked at random could be a later control plane's.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, Result};

use super::sites::{CONTROL_PLANE_HOST, Site, WORKER_HOST};
use crate::pools::PoolSettings;

const FAULT_DOMAINS: usize = 3;

/// A domain that a node may go to.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    pub domain: u8,
    pub site: &'a Site,
    /// How many nodes of its pool come before it in its own domain.
    round: usize,
}

impl Spot<'_> {
    pub fn fault_domain(&self) -> usize {
        self.round % FAULT_DOMAINS + 1
    }

    /// Takes the address that the spot has by rule, or else the next that is free.
    pub fn take_address(&self, role: Role, taken: &mut BTreeSet<Ipv4Addr>) -> Option<Ipv4Addr> {
        let host = match role {
            Role::ControlPlane => CONTROL_PLANE_HOST + self.round as u32,
            Role::Worker => WORKER_HOST,
        };
        self.site.addresses_from(host).find(|address| taken.insert(*address))
    }
}

/// The domains of a pool, each with its subnet. `available` are those that it could use.
pub fn domains<'a>(pool: &PoolSettings, available: &[u8], sites: &'a [Site]) -> Result<Vec<(u8, &'a Site)>> {
    let with_site = |domain: &u8| {
        let site = sites.iter().find(|site| site.serves(pool.subnet_kind, *domain));
        Some((*domain, site.filter(|_| available.contains(domain))?))
    };
    let usable: Vec<_> = available.iter().filter_map(with_site).collect();
    if pool.domains.is_empty() && !usable.is_empty() {
        return Ok(usable);
    }
    let chosen: Option<Vec<_>> = pool.domains.iter().map(with_site).collect();
    chosen.filter(|chosen| !chosen.is_empty()).ok_or_else(|| {
        let usable: Vec<_> = usable.iter().map(|(domain, _)| domain).collect();
        let message = format!(
            "the pool {} can use only the availability domains {usable:?}: others do not exist, or lack its shape or \
             a subnet",
            pool.name
        );
        Error::input(message).at(&pool.place)
    })
}

/// The node's own spot, and then those that it may move to. `index` counts from 0. A node that has had an address
/// goes where it can have that again.
pub fn spots<'a>(
    pool: &PoolSettings,
    domains: &[(u8, &'a Site)],
    index: usize,
    former: Option<Ipv4Addr>,
) -> Vec<Spot<'a>> {
    let count = domains.len().max(1);
    let spot = |&(domain, site): &(u8, &'a Site)| Spot { domain, site, round: index / count };
    let mut spots: Vec<_> = domains.iter().cycle().skip(index % count).take(count).map(spot).collect();
    spots.sort_by_key(|spot| !former.is_some_and(|address| spot.site.range.contains(&address)));
    spots.truncate(if pool.domains.is_empty() { 1 } else { count });
    spots
}
