//! What Azure reads only when it makes a machine or a scale set.

use serde_json::{Value, json};
use talos_cloud_core::spec::NodeSpec;
use talos_cloud_core::{Error, NodeName, Result};

use super::Planner;
use super::existing::Ground;
use super::site::Site;
use crate::arm::{Id, Life, Record, covers, text};
use crate::provider::living;
use crate::resources::interface::Interface;
use crate::resources::machine::{Machines, size};
use crate::resources::part::Parts;
use crate::resources::scale_set::ScaleSets;
use crate::settings::PoolSettings;

impl Planner<'_> {
    /// A scale set would go on making the old kind of machine for ever, so there a change is refused.
    pub(super) fn check_fixed_keys(&self, pool: &PoolSettings) -> Result<()> {
        let observed = self.request.observed;
        let set = pool.spec.autoscale.as_ref().and_then(|set| observed.get::<ScaleSets>(set.template.name.as_str()));
        if let Some(set) = set.map(|set| &set.record).filter(|set| set.life() != Life::Deleting) {
            let has_zones =
                set.zones.is_empty() || pool.keys.zones.is_empty() || set.zones.len() == pool.keys.zones.len();
            let key = changed_key(pool, &set.properties["virtualMachineProfile"], &set.zones);
            if let Some(key) = key.or((!has_zones).then_some("zones")) {
                let error = Error::refused(format!("`{key}` cannot change on the scale set {}", set.name()));
                return Err(error.at(&pool.place).with_hint("put it back, and add a new pool"));
            }
        }
        Ok(())
    }

    pub(super) fn outdated(&self, site: &Site<'_>) -> Vec<(NodeName, String)> {
        let observed = self.request.observed;
        let nodes = site.region.pools.iter().flat_map(|pool| pool.spec.nodes.iter().map(move |node| (pool, node)));
        let differences = nodes.filter_map(|(pool, NodeSpec { name, .. })| {
            let machine = living::<Machines>(observed, name.as_str())?;
            let subnet =
                self.new_subnet(name, pool, site.ground).map(|id| format!("it moves to the subnet {}", id.name()));
            Some((name.clone(), difference(pool, machine).or(subnet)?))
        });
        differences.collect()
    }

    /// Another subnet of its network, in which the file wants a node that has a machine.
    pub(super) fn new_subnet<'g>(&self, node: &NodeName, pool: &PoolSettings, ground: &'g Ground) -> Option<&'g Id> {
        let (observed, wanted) = (self.request.observed, &ground.subnets.get(&pool.tier())?.id);
        living::<Machines>(observed, node.as_str())?;
        let present = Interface::subnet(observed.get::<Parts<Interface>>(node.as_str())?)?;
        (present != *wanted && present.parent() == wanted.parent()).then_some(wanted)
    }
}

/// How a machine differs from those that its pool would get now.
pub fn difference(pool: &PoolSettings, machine: &Record) -> Option<String> {
    if !pool.sizes.iter().any(|wanted| wanted.eq_ignore_ascii_case(size(machine))) {
        return Some(format!("its size is {}, not {}", size(machine), pool.sizes.join(" or ")));
    }
    changed_key(pool, &machine.properties, &machine.zones).map(|key| format!("it was made with another `{key}`"))
}

fn changed_key(pool: &PoolSettings, profile: &Value, zones: &[String]) -> Option<&'static str> {
    let (keys, disk) = (&pool.keys, &profile["storageProfile"]["osDisk"]);
    // Azure leaves the disk's size and type out while a machine is deallocated.
    let differs = |have: &Value, wanted: Value| !have.is_null() && !wanted.is_null() && !covers(have, &wanted);
    let is_listed = |zone: &String| keys.zones.iter().any(|listed| listed.to_string() == *zone);
    [
        ("spot", keys.spot != text(profile, "/priority").eq_ignore_ascii_case("Spot")),
        ("ephemeralDisk", keys.ephemeral_disk == disk["diffDiskSettings"].is_null()),
        ("diskGb", differs(&disk["diskSizeGB"], json!(pool.disk_gb()))),
        ("diskType", differs(&disk["managedDisk"]["storageAccountType"], json!(keys.disk_type))),
        ("zones", !keys.zones.is_empty() && !zones.iter().all(is_listed)),
    ]
    .into_iter()
    .find_map(|(key, has_changed)| has_changed.then_some(key))
}
