//! The keys of a pool that Azure reads only when it makes a machine or a scale set.

use serde_json::{Value, json};
use talos_cloud_core::{Error, Result};

use super::Planner;
use crate::arm::{Life, covers, text};
use crate::provider::living;
use crate::resources::machine::Machines;
use crate::resources::scale_set::ScaleSets;
use crate::settings::PoolSettings;

impl Planner<'_> {
    /// A scale set would go on making the old kind of machine for ever, so there a change is refused.
    pub(super) fn check_fixed_keys(&mut self, pool: &PoolSettings) -> Result<()> {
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
        let outdated = pool.spec.nodes.iter().find_map(|node| {
            let machine = living::<Machines>(observed, node.name.as_str())?;
            Some((&node.name, changed_key(pool, &machine.properties, &machine.zones)?))
        });
        self.notes.extend(
            outdated
                .map(|(name, key)| format!("{name} was made with another `{key}`: only new machines get the file's")),
        );
        Ok(())
    }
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
