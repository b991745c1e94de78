//! One region's network, rules and load balancers, and what joins the regions.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use serde_json::{Value, json};
use talos_cloud_core::{Error, Handle, Result};

use super::catalogue::Stock;
use super::existing::Ground;
use super::{Need, Planner, after};
use crate::arm::{Id, Life, types};
use crate::provider::{address, living};
use crate::resources::balancer::Balancer;
use crate::resources::network::{NatGateway, Network, Peerings, PublicIp};
use crate::resources::part::Parts;
use crate::resources::security::{NodeRule, SecurityGroup};
use crate::settings::{Front, Guard, PoolSettings, RegionName, RegionSettings, Tier};

pub struct Site<'a> {
    pub region: &'a RegionSettings,
    pub ground: &'a Ground,
    pub stock: &'a Stock,
    pub network: Need,
    pub guards: BTreeMap<Guard, Need>,
    pub balancers: BTreeMap<Front, Need>,
}

/// A region's own network.
struct Peer<'a> {
    region: &'a str,
    name: String,
    need: Need,
    may_change: bool,
}

impl Planner<'_> {
    pub(super) fn site<'a>(&mut self, region: &'a RegionSettings, ground: &'a Ground, stock: &'a Stock) -> Site<'a> {
        let (guards, balancers) = Default::default();
        let mut site = Site { region, ground, stock, network: Handle::known(()), guards, balancers };
        self.notes.extend(ground.notes.iter().chain(&stock.notes).cloned());
        site.network = self.network(&site);
        for guard in region.guards(&self.account.settings.home) {
            let is_dialled = region.pools.iter().any(|pool| pool.guard() == guard && pool.has_public_addresses());
            let body = SecurityGroup::body(guard, is_dialled.then_some(self.request.admins));
            let group = self.part::<SecurityGroup>(&region.name, &region.security_group(guard), body, &[]);
            site.guards.insert(guard, group.map(drop));
        }
        for front in region.fronts() {
            let balancer = self.balancer(&site, front);
            site.balancers.insert(front, balancer);
        }
        for node in region.nodes(PoolSettings::has_public_addresses) {
            self.public_address(&site, &node, "IPv4");
        }
        site
    }

    /// Peers the networks, and admits every region's nodes to their endpoint. A run for one region does its share.
    pub(super) fn join(&mut self, sites: &[Site<'_>], grounds: &BTreeMap<RegionName, Ground>) -> Result<()> {
        let (account, observed) = (self.account, self.request.observed);
        let settings = &account.settings;
        let site = |region: &RegionSettings| sites.iter().find(|site| site.region.name == region.name);
        let mut egress: Vec<_> =
            grounds.values().flat_map(|ground| &ground.egress).copied().map(Handle::known).collect();
        let mut networks = Vec::new();
        for region in &settings.regions {
            let mut leaving_by = region.nodes(PoolSettings::has_public_addresses);
            leaving_by.extend(region.nat_gateway());
            if site(region).is_none() {
                let names = leaving_by.iter().cloned().chain(region.front_addresses(Front::Api));
                let known = names.filter_map(|name| Some((name.clone(), Handle::known(address(observed, &name)?))));
                self.addresses.extend(known);
            }
            egress.extend(leaving_by.iter().filter_map(|name| self.addresses.get(name).cloned()));
            let network = region.network().and_then(|name| match site(region) {
                Some(site) => Some((name, site.network.clone())),
                None => living::<Parts<Network>>(observed, &name).map(|_| (name, Handle::known(()))),
            });
            let may_change = site(region).is_some();
            networks.extend(network.map(|(name, need)| Peer { region: region.name.as_str(), name, need, may_change }));
        }
        for (name, network) in observed.all::<Parts<Network>>().filter(|(_, it)| self.spared.contains(&it.id)) {
            if networks.iter().all(|peer| peer.name != name) {
                let (region, need) = (network.location.as_str(), Handle::known(()));
                networks.push(Peer {
                    region,
                    name: name.to_owned(),
                    need,
                    may_change: self.spec.only_region.is_none(),
                });
            }
        }
        // The file no longer says by which addresses the leaving nodes come.
        if let Some(rule) = observed.get::<NodeRule>(NodeRule::NAME).filter(|_| !self.spared.is_empty()) {
            egress.extend(NodeRule::admitted(rule).map(Handle::known));
        }

        let peerings = Peerings::new(account);
        for here in &networks {
            for there in
                networks.iter().filter(|there| there.name != here.name && (here.may_change || there.may_change))
            {
                let spec = after([here.need.clone(), there.need.clone()], account.id(types::NETWORK, &there.name));
                self.graph.declare(&peerings, Peerings::name(&here.name, there.region), spec);
            }
        }
        let group = site(settings.home()?).and_then(|home| home.guards.get(&Guard::ControlPlanes).cloned());
        let egress = Handle::all(egress).zip(&Handle::all(group)).map(|(egress, _)| egress);
        self.graph.declare(&Arc::new(NodeRule(account.clone())), NodeRule::NAME, egress);
        Ok(())
    }

    fn network(&mut self, site: &Site<'_>) -> Need {
        let (region, ground) = (site.region, site.ground);
        let Some((name, ranges)) = region.network().zip(ground.ranges) else { return Handle::known(()) };
        let is_spared = self.spared.contains(&self.account.id(types::NAT_GATEWAY, &region.nat_name()));
        let gateway = region.nat_gateway().or(is_spared.then(|| region.nat_name())).map(|name| {
            let (address, need) = self.public_address(site, &name, "IPv4");
            let body = json!({"sku": {"name": "Standard"}, "properties": {"publicIpAddresses": [address.reference()]}});
            (self.account.id(types::NAT_GATEWAY, &name), self.part::<NatGateway>(&region.name, &name, body, &[need]))
        });
        let subnets = ground.subnets.iter().map(|(tier, subnet)| {
            // Every way out is explicit, whatever Azure's default is this year.
            let mut properties = json!({"addressPrefixes": subnet.prefixes, "defaultOutboundAccess": false});
            if let Some((id, _)) = gateway.as_ref().filter(|_| *tier != Tier::ControlPlane) {
                properties["natGateway"] = id.reference();
            }
            json!({"name": subnet.id.name(), "properties": properties})
        });
        let subnets: Vec<Value> = subnets.collect();
        let body =
            json!({"properties": {"addressSpace": {"addressPrefixes": [ranges.v4, ranges.v6]}, "subnets": subnets}});
        let needs = Vec::from_iter(gateway.map(|(_, gateway)| gateway.map(drop)));
        self.part::<Network>(&region.name, &name, body, &needs).map(drop)
    }

    fn balancer(&mut self, site: &Site<'_>, front: Front) -> Need {
        let (region, tier) = (site.region, if front == Front::Api { Tier::ControlPlane } else { Tier::Public });
        let families = site.ground.subnets.get(&tier).map_or(1, |subnet| subnet.families());
        let names = region.front_addresses(front).into_iter().zip(["IPv4", "IPv6"]).take(families);
        let (addresses, needs): (Vec<_>, Vec<_>) = names.map(|(name, it)| self.public_address(site, &name, it)).unzip();
        let name = region.balancer(front);
        let body = Balancer::body(&self.account.id(types::BALANCER, &name), front, &addresses);
        self.part::<Balancer>(&region.name, &name, body, &needs).map(drop)
    }

    fn public_address(&mut self, site: &Site<'_>, name: &str, family: &str) -> (Id, Need) {
        let properties = json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": family});
        let mut body = json!({"sku": {"name": "Standard"}, "properties": properties});
        if !site.stock.zones.is_empty() {
            body["zones"] = json!(site.stock.zones);
        }
        let record = self.part::<PublicIp>(&site.region.name, name, body, &[]);
        // A plan reads this from an address that Azure is still choosing, too. `up` waits until it is chosen.
        let address: Handle<IpAddr> = record.try_map(|record| match record.address() {
            None if record.life() != Life::Ready => Ok(Ipv4Addr::UNSPECIFIED.into()),
            chosen => chosen.ok_or_else(|| Error::permanent(format!("{} has no address", record.name()))),
        });
        self.addresses.insert(name.to_owned(), address);
        (self.account.id(types::PUBLIC_IP, name), record.map(drop))
    }
}
