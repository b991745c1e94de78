//! The subnets that a region's machines go into: our own, or existing ones, which are checked and never changed.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use talos_cloud_core::{ClusterSpec, Error, Observed, Result};

use super::ranges::{self, Ranges};
use crate::account::Account;
use crate::arm::{Id, Record, types};
use crate::settings::{PoolSettings, RegionName, RegionSettings, Tier};

/// Azure keeps the first four addresses of a subnet, and the last.
const RESERVED_ADDRESSES: usize = 5;

#[derive(Default)]
pub struct Ground {
    pub subnets: BTreeMap<Tier, Subnet>,
    /// Of a network of our own.
    pub ranges: Option<Ranges>,
    /// The addresses of existing NAT gateways.
    pub egress: Vec<IpAddr>,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Subnet {
    pub id: Id,
    pub prefixes: Vec<IpNet>,
}

impl Subnet {
    /// 1 for IPv4 alone, and 2 with IPv6.
    pub fn families(&self) -> usize {
        1 + usize::from(self.prefixes.iter().any(|range| range.addr().is_ipv6()))
    }
}

impl Ground {
    pub async fn of_each(
        account: &Account,
        spec: &ClusterSpec,
        observed: &Observed,
    ) -> Result<BTreeMap<RegionName, Self>> {
        let ranges = ranges::allocate(&account.settings, observed)?;
        let mut all = BTreeMap::new();
        for region in &account.settings.regions {
            let ground = match region.network().zip(ranges.get(&region.name)) {
                Some((network, ranges)) => Self::own(&account.id(types::NETWORK, &network), *ranges),
                None => Self::existing(account, spec, region).await.map_err(|error| error.at(&region.subnets_place))?,
            };
            ground.check_room(region)?;
            all.insert(region.name.clone(), ground);
        }
        Ok(all)
    }

    fn own(network: &Id, ranges: Ranges) -> Self {
        let subnets = [(Tier::ControlPlane, "control-plane"), (Tier::Public, "public"), (Tier::Private, "private")]
            .map(|(tier, name)| (tier, Subnet { id: network.child("subnets", name), prefixes: ranges.of(tier) }));
        Self { subnets: subnets.into(), ranges: Some(ranges), ..Self::default() }
    }

    async fn existing(account: &Account, spec: &ClusterSpec, region: &RegionSettings) -> Result<Self> {
        let mut ground = Self::default();
        for (tier, id) in region.subnets.iter().flatten() {
            let (network, record) = (must_exist(account, &id.parent()).await?, must_exist(account, id).await?);
            if network.location != region.name.as_str() {
                let name = network.name();
                return Err(Error::input(format!(
                    "the network {name} is in {}, not in {}",
                    network.location, region.name
                )));
            }
            let all = record.items("/addressPrefixes").iter().chain(record.properties.get("addressPrefix"));
            let subnet = Subnet { id: id.clone(), prefixes: all.filter_map(|it| it.as_str()?.parse().ok()).collect() };
            check_ranges(account, spec, &subnet)?;
            let pools = || region.pools.iter().filter(|pool| pool.tier() == *tier);
            ground.find_egress(account, &record, pools().any(|pool| !pool.has_public_addresses())).await?;
            let is_dialled = pools().any(PoolSettings::has_public_addresses);
            if let Some(group) = Id::referred_by(&record.properties["networkSecurityGroup"]).filter(|_| is_dialled) {
                ground.notes.push(format!(
                    "the security group {} of the subnet {} applies on top of the cluster's: it must admit \
                     `adminCidrs` to TCP 6443 and 50000, and the nodes' public addresses to 6443",
                    group.name(),
                    id.name()
                ));
            }
            ground.subnets.insert(*tier, subnet);
        }
        Ok(ground)
    }

    async fn find_egress(&mut self, account: &Account, subnet: &Record, has_private_nodes: bool) -> Result<()> {
        let name = subnet.name();
        let mut is_unknown = !subnet.properties["routeTable"].is_null();
        if let Some(gateway) = Id::referred_by(&subnet.properties["natGateway"]) {
            let gateway = must_exist(account, &gateway).await?;
            for address in gateway.items("/publicIpAddresses").iter().filter_map(Id::referred_by) {
                self.egress.extend(must_exist(account, &address).await?.address());
            }
            is_unknown |= !gateway.items("/publicIpPrefixes").is_empty();
        } else if has_private_nodes && !is_unknown {
            let error =
                Error::input(format!("the subnet {name} has no way out, so its nodes would get no time or images"));
            return Err(error.with_hint("give it a NAT gateway or a route to a firewall, or make its pools `public`"));
        }
        if is_unknown {
            self.notes.push(format!(
                "nodes in the subnet {name} may leave by addresses that cannot be seen from here: \
                 they reach the Kubernetes API only if `adminCidrs` holds those"
            ));
        }
        Ok(())
    }

    fn check_room(&self, region: &RegionSettings) -> Result<()> {
        for subnet in self.subnets.values() {
            let pools =
                region.pools.iter().filter(|pool| self.subnets.get(&pool.tier()).is_some_and(|it| it.id == subnet.id));
            let nodes: usize =
                pools.map(|pool| pool.spec.autoscale.as_ref().map_or(pool.spec.nodes.len(), |it| it.max)).sum();
            let sizes = subnet
                .prefixes
                .iter()
                .filter(|range| range.addr().is_ipv4())
                .map(|it| 1_usize << (32 - it.prefix_len()));
            let room: usize = sizes.map(|size| size.saturating_sub(RESERVED_ADDRESSES)).sum();
            if nodes > room {
                let (name, region_name) = (subnet.id.name(), &region.name);
                let error =
                    Error::input(format!("the subnet {name} in {region_name} has room for {room} of {nodes} nodes"));
                return Err(error.at(&region.place).with_hint("choose a wider `networkRange`, `range` or subnet"));
            }
        }
        Ok(())
    }
}

/// Kubelets and etcd are pinned to the ranges in the file, before any subnet has been seen.
fn check_ranges(account: &Account, spec: &ClusterSpec, subnet: &Subnet) -> Result<()> {
    let (settings, name) = (&account.settings, subnet.id.name());
    if spec.has_ipv6_pods() && subnet.families() == 1 {
        return Err(Error::input(format!("dual-stack pods need an IPv6 range in the subnet {name}")));
    }
    for range in subnet.prefixes.iter().filter(|range| range.addr().is_ipv4() || spec.has_ipv6_pods()) {
        let (key, whole) = match range {
            IpNet::V4(_) => ("networkRange", IpNet::V4(settings.range)),
            IpNet::V6(_) => ("networkRangeV6", IpNet::V6(settings.range_v6)),
        };
        if !whole.contains(range) {
            let error = Error::input(format!("the subnet {name} has {range}, which is outside {whole}"));
            return Err(error.with_hint(format!("set `azure.{key}` to a range that holds every subnet")));
        }
    }
    Ok(())
}

pub async fn must_exist(account: &Account, id: &Id) -> Result<Record> {
    account.arm.get(id).await?.ok_or_else(|| Error::input(format!("there is no {id}")))
}
