//! From the file and what exists to the resources that the cluster needs. Everything is checked before any write.

mod bodies;
mod catalogue;
mod controllers;
mod existing;
mod fixed;
mod images;
mod leaving;
mod nodes;
mod quota;
mod ranges;
mod scale_set;
mod site;
mod sku;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;
use talos_cloud_core::{ClusterSpec, Declared, Endpoints, Error, Graph, Handle, Problems, Request, Resource, Result};

use self::catalogue::Stock;
use self::existing::Ground;
use crate::account::{Account, name_taken};
use crate::addons::Addons;
use crate::arm::{Id, Record};
use crate::image::Galleries;
use crate::provider::address;
use crate::resources::balancer::Balancer;
use crate::resources::group::Groups;
use crate::resources::machine::Machines;
use crate::resources::part::{Part, Parts, Wanted};
use crate::resources::scale_set::ScaleSets;
use crate::resources::workloads::{ServiceBalancer, Workloads};
use crate::settings::{Front, RegionName, RegionSettings, Settings, Tier};

/// Something that must exist first. Ids follow from names, so most bodies need nothing else of it.
type Need = Handle<()>;

struct Planner<'a> {
    account: &'a Arc<Account>,
    spec: &'a ClusterSpec,
    request: &'a Request<'a>,
    graph: &'a mut Graph,
    group: Need,
    /// Each public address that is declared, or that exists in a region which this run leaves alone.
    addresses: BTreeMap<String, Handle<IpAddr>>,
    /// What stays for the sake of machines that are leaving.
    spared: Vec<Id>,
    notes: Vec<String>,
}

pub async fn declare(
    account: &Arc<Account>,
    spec: &ClusterSpec,
    request: &Request<'_>,
    graph: &mut Graph,
) -> Result<Declared> {
    let settings = &account.settings;
    let group = group(account, graph);
    let (addresses, spared, notes) = Default::default();
    let mut planner = Planner { account, spec, request, graph, group, addresses, spared, notes };
    planner.check_continuity()?;
    catalogue::check_regions(account).await?;
    let regions: Vec<_> = settings.regions.iter().filter(|region| planner.may_change(region)).collect();
    let (grounds, stocks) = futures::try_join!(
        Ground::of_each(account, spec, request.observed),
        try_join_all(regions.iter().map(|region| Stock::take(account, region, request.observed))),
    )?;
    let stocks: Vec<_> = regions.into_iter().zip(stocks).collect();

    planner.spare_for_leaving(&grounds);
    let images = planner.images(&stocks).await?;
    let controllers = planner.controllers().await?;
    let ground =
        |name: &RegionName| grounds.get(name).ok_or_else(|| Error::permanent(format!("{name} has no network")));
    let sites = stocks.iter().map(|(region, stock)| Ok(planner.site(region, ground(&region.name)?, stock)));
    let sites = sites.collect::<Result<Vec<_>>>()?;
    planner.join(&sites, &grounds)?;

    let public: Vec<_> = api_addresses(settings).filter_map(|name| planner.addresses.get(&name).cloned()).collect();
    let endpoint = public.first().cloned().ok_or_else(|| Error::permanent("the cluster has no API address"))?;
    let public = Handle::all(public);
    let supplies = nodes::Supplies::new(settings, images, controllers.identity, endpoint.clone(), public.clone())?;
    let mut machines = BTreeMap::new();
    for site in &sites {
        machines.extend(planner.nodes(site, &supplies)?);
    }
    planner.check_names()?;

    let home = ground(&settings.home)?;
    let subnet = [Tier::Private, Tier::Public, Tier::ControlPlane].iter().find_map(|tier| home.subnets.get(tier));
    let subnet = subnet.ok_or_else(|| Error::permanent("the home region has no subnet"))?.id.clone();
    let addons = Addons { account, spec, kubernetes: request.kubernetes, client_id: controllers.client_id, subnet };
    let mut declared =
        Declared::new(machines, endpoint.zip(&public).map(|(nodes, public)| Endpoints::at(nodes, public)));
    declared.outdated = sites.iter().flat_map(|site| planner.outdated(site)).collect();
    declared.addons = addons.all()?;
    declared.notes = planner.notes;
    Ok(declared)
}

/// The names of the API's addresses. The first, in the home region, is the nodes' endpoint.
pub fn api_addresses(settings: &Settings) -> impl Iterator<Item = String> {
    let mut regions: Vec<_> = settings.regions.iter().filter(|region| region.fronts().contains(&Front::Api)).collect();
    regions.sort_by_key(|region| region.name != settings.home);
    regions.into_iter().flat_map(|region| region.front_addresses(Front::Api))
}

fn group(account: &Arc<Account>, graph: &mut Graph) -> Need {
    let settings = &account.settings;
    if settings.is_group_named && !account.strangers_of(Groups::KIND).is_empty() {
        return Handle::known(());
    }
    let driver = Arc::new(Groups(account.clone()));
    graph.declare(&driver, settings.group.to_lowercase(), Handle::known(settings.home.clone())).map(drop)
}

fn after<T: Clone + Send + Sync + 'static>(needs: impl IntoIterator<Item = Need>, value: T) -> Handle<T> {
    Handle::all(needs).map(move |_| value.clone())
}

impl Planner<'_> {
    fn may_change(&self, region: &RegionSettings) -> bool {
        self.spec.only_region.as_ref().is_none_or(|only| only == region.name.as_str())
    }

    fn part<P: Part>(&mut self, region: &RegionName, name: &str, body: Value, needs: &[Need]) -> Handle<Record> {
        let wanted = after(needs.iter().chain([&self.group]).cloned(), Wanted { region: region.clone(), body });
        self.graph.declare(&Parts::<P>::new(self.account), name, wanted)
    }

    fn check_continuity(&self) -> Result<()> {
        let (settings, observed) = (&self.account.settings, self.request.observed);
        let is_declared = |name: &str| {
            settings
                .pools()
                .filter_map(|pool| pool.spec.autoscale.as_ref())
                .any(|set| set.template.name.as_str() == name)
        };
        if let Some((name, _)) = observed.all::<ScaleSets>().find(|(name, _)| !is_declared(name)) {
            let hint = "nodes are never removed undrained: put the pool back, or drain them and run `az vmss delete`";
            return Err(Error::refused(format!("the file no longer has the autoscaled pool {name}")).with_hint(hint));
        }
        if api_addresses(settings).next().is_some_and(|name| address(observed, &name).is_some()) {
            return Ok(());
        }
        if observed.all::<Machines>().next().is_some() {
            let error = Error::refused("the file's API address is not the one that the nodes know, which is fixed");
            return Err(error.with_hint("a cluster cannot change between `region` alone and `regions`"));
        }
        if !self.may_change(settings.home()?) {
            let error = Error::refused(format!("the home region {} does not exist yet", settings.home));
            return Err(error.with_hint("run `up` for that region first, or for all"));
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let mut problems = Problems::default();
        let declared = self.graph.declarations().iter().map(|each| (each.kind.name(), &each.name));
        // The cloud controller would take over whatever has one of these names, and give it the cluster's tags.
        let of_services = self.account.settings.service_balancers();
        let unmade =
            of_services.iter().filter(|name| self.request.observed.get::<Workloads<ServiceBalancer>>(name).is_none());
        let needed = declared.chain(unmade.map(|name| (Balancer::KIND, name)));
        for (kind, name) in needed.filter(|(kind, name)| self.account.strangers_of(kind).contains(name)) {
            problems.add(match kind {
                Galleries::KIND => Galleries::not_ours(),
                Groups::KIND => name_taken(kind, name).with_hint(format!("to share it, write `resourceGroup: {name}`")),
                _ => name_taken(kind, name),
            });
        }
        problems.finish()
    }
}
