//! What to launch for each missing node, checked against the catalogue and the capacity report.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use futures::future::join_all;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, NodeName, Problems, Result};

use super::catalogue::{Shape, domain_number, is_sold_out};
use super::outdated::difference;
use super::placement::{self, Spot};
use super::sites::{BALANCER_HOST, Origin, Site, balancer_address};
use super::{Planner, living};
use crate::pools::PoolSettings;
use crate::resources::instance::EndpointKind;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::{Subnet, addresses_in};
use crate::resources::part::Parts;
use crate::resources::{Offer, Size, fixed_for_good};

pub struct Orders<'a> {
    /// For each missing node, in order of preference.
    pub offers: BTreeMap<&'a NodeName, Vec<(Offer, &'a Site)>>,
    /// The node subnets that are in use or may come to be, by name.
    pub sites: BTreeMap<&'a str, &'a Site>,
    /// Where nodes reach the Kubernetes API.
    pub endpoint: Ipv4Addr,
}

struct Newcomer<'a> {
    name: &'a NodeName,
    pool: &'a PoolSettings,
    shapes: Vec<(&'a Shape, Option<Size>)>,
    spots: Vec<Spot<'a>>,
}

impl<'a> Planner<'a> {
    pub(super) async fn orders(&self, notes: &mut Vec<String>) -> Result<Orders<'a>> {
        let (newcomers, sites) = self.newcomers()?;
        let mut taken = self.taken_addresses(&newcomers).await?;
        let mut endpoint = self.known_endpoint();
        taken.extend(endpoint);
        let in_use = taken.clone();
        taken.extend(self.request.addresses.keys().filter_map(|node| self.former_address(node)));
        if self.settings.load_balancer && endpoint.is_none() {
            endpoint = self.sites.balancer.addresses_from(BALANCER_HOST).find(|address| taken.insert(*address));
        }

        // Every node gets its own spot before any gets one to move to.
        let mut offers = BTreeMap::<_, Vec<_>>::new();
        let own = newcomers.iter().flat_map(|node| node.spots.iter().take(1).map(move |spot| (node, spot, true)));
        let others = newcomers.iter().flat_map(|node| node.spots.iter().skip(1).map(move |spot| (node, spot, false)));
        for (node, spot, is_own) in own.chain(others) {
            let former = self.former_address(node.name);
            let kept = endpoint.filter(|_| self.is_endpoint(node.name)).or(former.filter(|own| !in_use.contains(own)));
            let kept = kept.filter(|address| spot.site.range.contains(address));
            match kept.or_else(|| spot.take_address(node.pool.role, &mut taken)) {
                Some(address) => {
                    if let Some(former) = former.filter(|former| is_own && *former != address) {
                        notes.push(format!("{} gets {address}, as {former} is taken or in another subnet.", node.name));
                    }
                    endpoint = endpoint.or(self.is_endpoint(node.name).then_some(address));
                    offers.entry(node.name).or_default().extend(self.offers(node, spot, address));
                }
                None if is_own => return Err(full(spot.site).at(&node.pool.place)),
                None => {}
            }
        }
        self.check_capacity(&newcomers, &offers).await?;
        Ok(Orders { offers, sites, endpoint: endpoint.ok_or_else(|| full(&self.sites.balancer))? })
    }

    fn newcomers(&self) -> Result<(Vec<Newcomer<'a>>, BTreeMap<&'a str, &'a Site>)> {
        let (mut newcomers, mut sites, mut problems) = (Vec::new(), Vec::new(), Problems::default());
        for instance in self.running().map(|(_, node)| &node.instance) {
            let (kind, domain) = (instance.metadata.subnet_kind, domain_number(&instance.availability_domain));
            sites.extend(self.sites.nodes.iter().find(|site| domain.is_some_and(|each| site.serves(kind, each))));
        }
        for (pool, settings) in self.spec.pools.iter().zip(&self.settings.pools) {
            let running: Vec<_> = pool.nodes.iter().filter_map(|node| living(self.observed, &node.name)).collect();
            // A subnet to move to stays, so that the plan after a launch is empty.
            let listed = |site: &&Site| settings.domains.iter().any(|each| site.serves(settings.subnet_kind, *each));
            sites.extend(self.sites.nodes.iter().filter(listed));
            let suitable = running.iter().filter(|node| difference(settings, &node.instance).is_none());
            if suitable.count() == pool.nodes.len() {
                continue;
            }

            let shape = running.first().map(|node| node.instance.shape.as_str());
            let Some(shapes) = problems.check(self.catalogue.shapes_for(settings, shape)) else { continue };
            let offering = self.catalogue.domains.iter().filter(|(_, each)| shapes.iter().any(|(s, _)| each.offers(s)));
            let available: Vec<_> = offering.map(|(number, _)| *number).collect();
            let Some(domains) = problems.check(placement::domains(settings, &available, &self.sites.nodes)) else {
                continue;
            };
            for node in &pool.nodes {
                let endpoint = self.known_endpoint().filter(|_| self.is_endpoint(&node.name));
                if let Some(endpoint) = endpoint.filter(|at| domains.iter().all(|(_, site)| !site.range.contains(at))) {
                    let message =
                        format!("nodes reach the API at {endpoint}, so {} cannot leave its domain", node.name);
                    problems.add(fixed_for_good(&settings.place, message));
                }
                if living(self.observed, &node.name).is_some() {
                    continue;
                }
                let former = endpoint.or(self.former_address(&node.name));
                let mut spots = placement::spots(settings, &domains, node.number - 1, former);
                if self.is_endpoint(&node.name) {
                    // Other nodes' configs name its address before it is launched.
                    spots.truncate(1);
                }
                sites.extend(spots.iter().map(|spot| spot.site));
                newcomers.push(Newcomer { name: &node.name, pool: settings, shapes: shapes.clone(), spots });
            }
        }
        problems.finish()?;
        Ok((newcomers, sites.into_iter().map(|site| (site.name.as_str(), site)).collect()))
    }

    async fn taken_addresses(&self, newcomers: &[Newcomer<'a>]) -> Result<BTreeSet<Ipv4Addr>> {
        let mut taken: BTreeSet<_> = self.running().filter_map(|(_, node)| node.private_address()).collect();
        // A killed run's instance can hold its address before lists show it, and must be ordered the same again.
        let names: BTreeSet<_> = newcomers.iter().map(|node| node.name.as_str()).collect();
        let balancer = self.known_endpoint().is_none().then_some(&self.sites.balancer);
        let sites = newcomers.iter().flat_map(|node| &node.spots).map(|spot| spot.site).chain(balancer);
        let subnet = |site: &Site| match &site.origin {
            Origin::Existing(id) => Some(id.clone()),
            Origin::Ours(_) => self.observed.get::<Parts<Subnet>>(&site.name).map(|subnet| subnet.id.clone()),
        };
        for id in sites.filter_map(subnet).collect::<BTreeSet<_>>() {
            let others = addresses_in(self.account, &id).await?.into_iter();
            taken.extend(others.filter(|each| !names.contains(&*each.display_name)).filter_map(|each| each.ip_address));
        }
        Ok(taken)
    }

    /// The nodes' endpoint, unless it is still to be chosen.
    fn known_endpoint(&self) -> Option<Ipv4Addr> {
        let of_balancer = || {
            let balancer = self.observed.get::<LoadBalancers>(&self.spec.name.prefix())?;
            balancer.addresses(false).find_map(|address| if let IpAddr::V4(ipv4) = address { Some(ipv4) } else { None })
        };
        let by_rule = || balancer_address(self.settings.range).filter(|_| self.sites.existing.is_none());
        let recorded = super::birth(self.observed).and_then(|birth| birth.endpoint);
        match self.endpoint_kind() {
            EndpointKind::LoadBalancer => recorded.or_else(of_balancer).or_else(by_rule),
            EndpointKind::ControlPlane => recorded,
        }
    }

    fn former_address(&self, node: &NodeName) -> Option<Ipv4Addr> {
        if let IpAddr::V4(address) = self.request.addresses.get(node)? { Some(*address) } else { None }
    }

    fn is_endpoint(&self, node: &NodeName) -> bool {
        !self.settings.load_balancer && self.spec.control_planes().next() == Some(node)
    }

    /// A worker's fault domain is OCI's to choose, which spreads them and knows where there is room.
    fn offers(&self, node: &Newcomer<'a>, spot: &Spot<'a>, address: Ipv4Addr) -> Vec<(Offer, &'a Site)> {
        let Some(domain) = self.catalogue.domains.get(&spot.domain) else { return Vec::new() };
        let own = (node.pool.role == Role::ControlPlane).then_some(Some(spot.fault_domain()));
        let mut offers = Vec::new();
        for (shape, size) in node.shapes.iter().filter(|(shape, _)| domain.offers(shape)) {
            for fault_domain in own.into_iter().chain([None]) {
                let offer = Offer {
                    shape: shape.name.clone(),
                    size: *size,
                    migrates_live: shape.is_live_migration_supported != Some(false),
                    domain: domain.name.clone(),
                    fault_domain,
                    address,
                    // NAT is IPv4 only, so on a private node an address that pods do not need would lead nowhere.
                    has_ipv6: spot.site.has_ipv6 && (!node.pool.is_private() || self.spec.has_ipv6_pods()),
                };
                offers.push((offer, spot.site));
            }
        }
        offers
    }

    async fn check_capacity(
        &self,
        newcomers: &[Newcomer<'a>],
        offers: &BTreeMap<&NodeName, Vec<(Offer, &Site)>>,
    ) -> Result<()> {
        let key = |offer: &Offer| format!("{offer} {:?}", offer.size);
        let distinct: BTreeMap<_, _> = offers.values().flatten().map(|(offer, _)| (key(offer), offer)).collect();
        let verdicts = join_all(distinct.values().map(|offer| is_sold_out(self.account, offer))).await;
        let sold_out: BTreeSet<_> = distinct.keys().zip(verdicts).filter_map(|(key, is)| is.then_some(key)).collect();
        let mut problems = Problems::default();
        for node in newcomers {
            let offers = || offers.get(node.name).into_iter().flatten().map(|(offer, _)| offer);
            if offers().all(|offer| sold_out.contains(&key(offer))) {
                problems.add(Offer::none_in_stock(offers(), node.pool).at(&node.pool.type_place));
            }
        }
        problems.finish()
    }
}

fn full(site: &Site) -> Error {
    Error::refused(format!("the subnet {} has no address left", site.range))
}
