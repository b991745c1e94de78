//! Each region's address ranges. A network that exists keeps its own, so no other region can move them.

use std::collections::BTreeMap;

use ipnet::IpNet;
use talos_cloud_core::spec::overlap;
use talos_cloud_core::{Error, Observed, Result};

use crate::arm::Record;
use crate::provider::living;
use crate::resources::network::Network;
use crate::resources::part::Parts;
use crate::settings::{RegionName, RegionSettings, Settings, Tier};

const REGION_PREFIX_V6: u8 = 56;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranges {
    pub v4: IpNet,
    pub v6: IpNet,
}

impl Ranges {
    /// Control planes get the first sixteenth, public workers the second quarter and private ones the second half.
    /// The rest is the user's.
    pub fn of(self, tier: Tier) -> Vec<IpNet> {
        let (bits, index, index_v6) = match tier {
            Tier::ControlPlane => (4, 0, 0),
            Tier::Public => (2, 1, 1),
            Tier::Private => (1, 1, 2),
        };
        let piece = |range: IpNet, prefix, index| range.subnets(prefix).ok()?.nth(index);
        [piece(self.v4, self.v4.prefix_len() + bits, index), piece(self.v6, 64, index_v6)]
            .into_iter()
            .flatten()
            .collect()
    }
}

/// For the regions that get a network of their own.
pub fn allocate(settings: &Settings, observed: &Observed) -> Result<BTreeMap<RegionName, Ranges>> {
    let networks = || observed.all::<Parts<Network>>().map(|(_, network)| network);
    let mut taken: Vec<_> = networks().flat_map(prefixes).collect();
    let mut all = BTreeMap::new();
    let mut regions: Vec<_> = settings.regions.iter().filter_map(|region| Some((region, region.network()?))).collect();
    regions.sort_by_key(|(region, _)| (region.range.is_none(), region.name != settings.home));
    for (region, name) in regions {
        let ranges = match living::<Parts<Network>>(observed, &name) {
            Some(network) => kept(settings, region, network),
            None => free(settings, region, &taken),
        };
        let ranges = ranges.map_err(|error| error.at(&region.place))?;
        taken.extend([ranges.v4, ranges.v6]);
        all.insert(region.name.clone(), ranges);
    }
    Ok(all)
}

fn kept(settings: &Settings, region: &RegionSettings, network: &Record) -> Result<Ranges> {
    let within = |whole: IpNet| prefixes(network).find(|range| whole.contains(range));
    let v4 = within(settings.range.into()).filter(|v4| region.range.is_none_or(|wanted| *v4 == wanted.into()));
    v4.zip(within(settings.range_v6.into())).map(|(v4, v6)| Ranges { v4, v6 }).ok_or_else(|| {
        let ranges: Vec<_> = prefixes(network).map(|range| range.to_string()).collect();
        Error::refused(format!("the network of {} has {}, and ranges cannot change", region.name, ranges.join(" and ")))
            .with_hint("put `networkRange`, `networkRangeV6` and the region's `range` back")
    })
}

fn free(settings: &Settings, region: &RegionSettings, taken: &[IpNet]) -> Result<Ranges> {
    let clash = |range: &IpNet| taken.iter().find(|other| overlap(**other, *range));
    let first_free = |whole: IpNet, prefix| {
        let free = whole.subnets(prefix).ok().and_then(|mut all| all.find(|range| clash(range).is_none()));
        free.ok_or_else(|| Error::input(format!("{whole} has no /{prefix} left for {}", region.name)))
    };
    let v4 = match region.range.map(IpNet::V4) {
        Some(range) => clash(&range).map_or(Ok(range), |other| {
            Err(Error::input(format!(
                "the range {range} of {} overlaps {other}, which another region has",
                region.name
            )))
        }),
        None => first_free(settings.range.into(), settings.range.prefix_len() + 4),
    };
    Ok(Ranges { v4: v4?, v6: first_free(settings.range_v6.into(), REGION_PREFIX_V6)? })
}

fn prefixes(network: &Record) -> impl Iterator<Item = IpNet> {
    network.items("/addressSpace/addressPrefixes").iter().filter_map(|range| range.as_str()?.parse().ok())
}
