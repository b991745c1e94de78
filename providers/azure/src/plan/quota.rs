//! A region's quotas of cores, counted down as the pools choose their sizes.

use serde::Deserialize;
use talos_cloud_core::{Error, Result};

use super::sku::Offer;
use crate::account::Account;
use crate::settings::RegionName;

pub struct Quotas(Vec<Usage>);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    name: Name,
    current_value: i64,
    limit: i64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Name {
    value: String,
    localized_value: Option<String>,
}

impl Quotas {
    /// There are none to read before the subscription has first used Compute.
    pub async fn read(account: &Account, region: &RegionName) -> Result<Self> {
        let list = account.group.subscription().all("Microsoft.Compute/locations").join(region).join("usages");
        Ok(Self(account.arm.list_together(&list, &[]).await?.unwrap_or_default()))
    }

    pub fn check(&self, offer: &Offer, machines: usize, is_spot: bool) -> Result<()> {
        let needed = cores(offer, machines);
        let is_short =
            |usage: &&Usage| needed > 0 && usage.counts(offer, is_spot) && needed > usage.limit - usage.current_value;
        let Some(Usage { name, current_value, limit }) = self.0.iter().find(is_short) else { return Ok(()) };
        let (name, left) = (name.localized_value.as_ref().unwrap_or(&name.value), (limit - current_value).max(0));
        Err(Error::refused(format!(
            "the pool needs {needed} more cores, and the quota `{name}` leaves it {left} of {limit}"
        ))
        .with_hint("ask for more under Quotas in the Azure portal, or choose another size or region"))
    }

    pub fn spend(&mut self, offer: &Offer, machines: usize, is_spot: bool) {
        for usage in self.0.iter_mut().filter(|usage| usage.counts(offer, is_spot)) {
            usage.current_value = usage.current_value.saturating_add(cores(offer, machines));
        }
    }
}

impl Usage {
    /// Spot machines have one quota to themselves.
    fn counts(&self, offer: &Offer, is_spot: bool) -> bool {
        let names = if is_spot { &["lowPriorityCores"][..] } else { &["cores", &offer.family] };
        names.iter().any(|name| name.eq_ignore_ascii_case(&self.name.value))
    }
}

fn cores(offer: &Offer, machines: usize) -> i64 {
    offer.cores.saturating_mul(machines).try_into().unwrap_or(i64::MAX)
}
