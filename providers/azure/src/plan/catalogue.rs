//! What a region sells to this subscription, and which of that each pool gets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use talos_cloud_core::yaml::nearest;
use talos_cloud_core::{Error, Observed, Problems, Result};

use super::fixed::difference;
use super::quota::Quotas;
use super::sku::{Offer, Sku};
use crate::account::Account;
use crate::arm::Life;
use crate::provider::living;
use crate::resources::machine::Machines;
use crate::resources::scale_set::ScaleSets;
use crate::settings::{PoolSettings, RegionSettings};

#[derive(Default)]
pub struct Stock {
    /// Empty if the region has none, or if no machine is to be made there.
    pub zones: BTreeSet<String>,
    /// By pool name, for the pools that need machines. The chosen size is first, and the others can stand in for it.
    pub offers: BTreeMap<String, Vec<Offer>>,
    pub notes: Vec<String>,
}

pub async fn check_regions(account: &Account) -> Result<()> {
    #[derive(Clone, Deserialize)]
    struct Location {
        name: String,
    }
    let (arm, list) = (&account.arm, account.group.subscription().join("locations"));
    let all = arm.list_together::<Location>(&list, &[]).await?.unwrap_or_default();
    let names = || all.iter().map(|location| location.name.as_str());
    let mut problems = Problems::default();
    for region in account.settings.regions.iter().filter(|region| !names().any(|name| name == region.name.as_str())) {
        let error = Error::input(format!("the subscription has no region {}", region.name)).at(&region.place);
        problems.add(error.with_hint(suggestion(region.name.as_str(), names(), "az account list-locations")));
    }
    problems.finish()
}

/// The list has megabytes, so the region's clusters share one.
async fn sizes(account: &Account, region: &RegionSettings) -> Result<Arc<Vec<Sku>>> {
    let list = account.group.subscription().all("Microsoft.Compute/skus");
    let filter = format!("location eq '{}'", region.name);
    let asking = async {
        let mut skus = account.arm.list::<Sku>(&list, &[("$filter", &filter)]).await?.unwrap_or_default();
        skus.retain(|sku| sku.resource_type == "virtualMachines");
        Ok(Arc::new(skus))
    };
    account.arm.commons.ask(&filter, asking).await
}

fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str>, command: &str) -> String {
    nearest(word, known).map_or_else(|| format!("`{command}` lists them"), |near| format!("did you mean `{near}`?"))
}

impl Stock {
    /// Machines that suit the file are not judged again, so a retired size never blocks a cluster that is complete.
    pub async fn take(account: &Account, region: &RegionSettings, observed: &Observed) -> Result<Self> {
        let needy = |pool: &&PoolSettings| {
            pool.spec.autoscale.is_some() || missing(pool, observed) > 0 || has_outdated(pool, observed)
        };
        let pools: Vec<_> = region.pools.iter().filter(needy).collect();
        if pools.is_empty() {
            return Ok(Self::default());
        }
        let (skus, mut quotas) = futures::try_join!(sizes(account, region), Quotas::read(account, &region.name))?;

        let mut stock = Self { zones: skus.iter().flat_map(Sku::zones).cloned().collect(), ..Self::default() };
        let mut problems = Problems::default();
        for pool in pools {
            problems.check(stock.choose(pool, region, &skus, &mut quotas, observed));
        }
        problems.finish_with(Some(stock))
    }

    fn choose(
        &mut self,
        pool: &PoolSettings,
        region: &RegionSettings,
        skus: &[Sku],
        quotas: &mut Quotas,
        observed: &Observed,
    ) -> Result<()> {
        let name = &region.name;
        if self.zones.is_empty() && !pool.keys.zones.is_empty() {
            // With `regions` a pool's keys serve them all.
            if pool.spec.region.is_none() {
                return Err(Error::input(format!("{name} has no zones"))
                    .at(&pool.place)
                    .with_hint("leave `zones` out"));
            }
            self.notes.push(format!("{name} has no zones, so the pool {} uses none there", pool.spec.name));
        }
        let count = missing(pool, observed);
        // A scale set keeps its size for as long as the file allows it, whatever Azure has restricted since.
        let set = pool.spec.autoscale.as_ref().and_then(|set| observed.get::<ScaleSets>(set.template.name.as_str()));
        let is_present = |size: &str| set.is_some_and(|set| set.record.sku["name"] == size);
        let offer = |size: &String| {
            let sku = skus.iter().find(|sku| sku.name.eq_ignore_ascii_case(size)).ok_or_else(|| {
                let hint =
                    suggestion(size, skus.iter().map(|sku| sku.name.as_str()), &format!("az vm list-skus -l {name}"));
                Error::input("the region has no such size").with_hint(hint)
            });
            let offer = sku.and_then(|sku| {
                let restrictions = if is_present(&sku.name) { &[][..] } else { &sku.restrictions };
                sku.offer(pool, restrictions, !self.zones.is_empty())
            });
            let offer = offer.and_then(|offer| quotas.check(&offer, count, pool.keys.spot).map(|()| offer));
            offer.map_err(|error| error.context(format_args!("{size} in {name}")).at(&pool.spec.type_place))
        };
        let (mut offers, mut problems) = (Vec::new(), Problems::default());
        offers.extend(pool.sizes.iter().filter_map(|size| problems.check(offer(size))));
        offers.sort_by_key(|offer| !is_present(&offer.size));
        let Some(chosen) = offers.first().cloned() else { return problems.finish() };
        if count > 0 && !pool.sizes.first().is_some_and(|first| first.eq_ignore_ascii_case(&chosen.size)) {
            let why = problems.finish().err().map(|error| error.message().to_owned()).unwrap_or_default();
            self.notes.push(format!("the pool {} gets {}, because of {why}", pool.spec.name, chosen.size));
        }
        if count == 0 && pool.spec.autoscale.is_none() {
            // Nothing is made yet: its machines are only outdated.
            if let Err(error) = quotas.check(&chosen, 1, pool.keys.spot) {
                self.notes.push(format!(
                    "{} has no room for a temporary extra node: {}",
                    pool.spec.name,
                    error.message()
                ));
            }
            return Ok(());
        }
        quotas.spend(&chosen, count, pool.keys.spot);
        offers.retain(|offer| offer.architecture == chosen.architecture && offer.disk == chosen.disk);
        self.offers.insert(pool.spec.name.clone(), offers);
        Ok(())
    }
}

fn has_outdated(pool: &PoolSettings, observed: &Observed) -> bool {
    let mut machines = pool.spec.nodes.iter().filter_map(|node| living::<Machines>(observed, node.name.as_str()));
    machines.any(|machine| difference(pool, machine).is_some())
}

/// How many machines this run makes for the pool.
fn missing(pool: &PoolSettings, observed: &Observed) -> usize {
    let is_alive = |name: &str| observed.get::<ScaleSets>(name).is_some_and(|set| set.record.life() != Life::Deleting);
    match &pool.spec.autoscale {
        Some(set) if is_alive(set.template.name.as_str()) => 0,
        Some(set) => set.min,
        None => {
            pool.spec.nodes.iter().filter(|node| living::<Machines>(observed, node.name.as_str()).is_none()).count()
        }
    }
}
