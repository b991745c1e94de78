//! What the file no longer asks for, but a machine that is still to be removed or rebuilt depends on.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;
use talos_cloud_core::Resource;

use super::Planner;
use super::existing::Ground;
use crate::arm::{Id, Life, Record};
use crate::resources::balancer::Balancer;
use crate::resources::interface::Interface;
use crate::resources::machine::{AvailabilitySet, Machines};
use crate::resources::network::{NatGateway, Network, PublicIp};
use crate::resources::part::Parts;
use crate::resources::security::SecurityGroup;
use crate::settings::RegionName;

/// Each uses only those after it. Azure also lists a resource's users in it, and in this order those are never followed.
const KINDS: [&str; 7] = [
    Parts::<Interface>::KIND,
    Parts::<Balancer>::KIND,
    Parts::<AvailabilitySet>::KIND,
    Parts::<SecurityGroup>::KIND,
    Parts::<Network>::KIND,
    Parts::<NatGateway>::KIND,
    Parts::<PublicIp>::KIND,
];

impl Planner<'_> {
    /// Spares all that such machines refer to, directly or not.
    pub(super) fn spare_for_leaving(&mut self, grounds: &BTreeMap<RegionName, Ground>) {
        let observed = self.request.observed;
        let mut staying = BTreeSet::new();
        for region in &self.account.settings.regions {
            for pool in &region.pools {
                let moves = |node| grounds.get(&region.name).and_then(|ground| self.new_subnet(node, pool, ground));
                let names = pool.spec.nodes.iter().map(|node| &node.name);
                staying.extend(names.filter(|name| moves(name).is_none()).map(|name| name.as_str()));
            }
        }
        let leaving =
            observed.all::<Machines>().filter(|(name, it)| it.life() != Life::Deleting && !staying.contains(name));
        let mut used: HashSet<_> = leaving.flat_map(|(_, machine)| references(&machine.properties)).collect();
        for kind in KINDS {
            let records = observed.of_kind(kind).iter().filter_map(|found| found.state.downcast_ref::<Record>());
            let needed: Vec<_> = records.filter(|record| used.contains(&record.id)).collect();
            for record in needed {
                self.graph.spare(kind, record.name());
                self.spared.push(record.id.clone());
                used.extend(references(&record.properties));
            }
        }
    }
}

/// The resources that it refers to, or to whose children.
fn references(value: &Value) -> Vec<Id> {
    match value {
        Value::Object(members) => {
            members.values().flat_map(references).chain(Id::referred_by(value).map(|id| id.outermost())).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}
