//! From the file, the catalogue and what exists to the resources that are wanted. Nothing here writes.

mod catalogue;
mod images;
mod network;
mod nodes;
mod orders;
mod outdated;
mod placement;
mod rules;
mod sites;

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::json;
use talos_cloud_core::spec::{Api, Side};
use talos_cloud_core::{ClusterSpec, Declared, Error, Graph, Machine, NodeName, Observed, Request, Result};

use self::catalogue::Catalogue;
pub use self::catalogue::domain_number;
use self::sites::Sites;
pub use self::sites::balancer_address;
use crate::account::Account;
use crate::controllers;
use crate::resources::fixed_for_good;
use crate::resources::identity::{self, DynamicGroup};
use crate::resources::instance::{Birth, EndpointKind, Instances, Node};
use crate::resources::network::Vcn;
use crate::resources::part::Parts;
use crate::settings::Settings;
use crate::tags::NAMESPACE;

/// All that is known before anything is decided.
struct Planner<'a> {
    account: &'a Arc<Account>,
    spec: &'a ClusterSpec,
    settings: &'a Settings,
    request: &'a Request<'a>,
    observed: &'a Observed,
    catalogue: &'a Catalogue,
    sites: &'a Sites,
}

pub async fn declare(
    account: &Arc<Account>,
    spec: &ClusterSpec,
    settings: &Settings,
    request: &Request<'_>,
    graph: &mut Graph,
) -> Result<Declared> {
    let (observed, catalogue) = (request.observed, &Catalogue::read(account).await?);
    let sites = &Sites::read(account, spec, settings, catalogue).await?;
    let planner = Planner { account, spec, settings, request, observed, catalogue, sites };
    planner.check_continuity()?;

    let mut notes = Vec::new();
    if settings.identity && observed.get::<Parts<DynamicGroup>>(&spec.name.prefix()).is_none() {
        identity::check_rights(account).await.map_err(|error| error.at(spec.place_in_block(&["identity"])))?;
        notes.push(format!("The tag namespace {NAMESPACE} is made in the tenancy if it is missing, and stays there."));
    }
    if settings.load_balancer
        && spec.endpoint.bootstrap == Side::Public
        && request.admins.kubernetes.iter().all(|range| range.addr().is_ipv6())
    {
        let (key, _) = spec.network.admitted_to(Api::Kubernetes);
        let error = Error::input(format!("`{key}` has no IPv4 range, and the load balancer has only an IPv4 address"));
        let hint = "add one, or write `loadBalancer: false` under `oci`";
        return Err(error.at(spec.place_of(&["network", key])).with_hint(hint));
    }

    let orders = planner.orders(&mut notes).await?;
    if !orders.offers.is_empty() {
        notes.push(format!("New machines go into {}. OCI's API gives no prices.", account.scope()));
    }
    let boots = planner.images(&orders, graph, &mut notes).await?;
    let network = planner.network(&orders, graph)?;
    let (machines, endpoints) = planner.nodes(&orders, &network, &boots, graph)?;
    let addons = controllers::addons(account, settings, &network.vcn, &network.subnet(&sites.services)?);
    let mut declared = Declared::new(machines, endpoints);
    (declared.outdated, declared.addons, declared.notes) = (planner.outdated(), addons, notes);
    Ok(declared)
}

impl<'a> Planner<'a> {
    /// Every instance that is not on its way out, whether or not the file still has its node.
    fn running(&self) -> impl Iterator<Item = (&'a str, &'a Node)> + use<'a> {
        self.observed.all::<Instances>().filter(|(_, node)| node.instance.life().is_alive())
    }

    fn endpoint_kind(&self) -> EndpointKind {
        if self.settings.load_balancer { EndpointKind::LoadBalancer } else { EndpointKind::ControlPlane }
    }

    /// Refuses what would cut running nodes off, or leave it open which instance is the node.
    fn check_continuity(&self) -> Result<()> {
        if birth(self.observed).is_some_and(|birth| birth.endpoint_kind != self.endpoint_kind()) {
            let difference = "`loadBalancer` has changed, and with it the address at which nodes reach the API";
            return Err(fixed_for_good(self.spec.place_in_block(&["loadBalancer"]), difference.to_owned()));
        }
        let has_own_vcn = self.observed.all::<Parts<Vcn>>().next().is_some();
        let mut nodes: Vec<_> = self.running().collect();
        let is_astray = |(_, node): &(&str, &Node)| {
            let subnet = node.vnic.as_ref().and_then(|vnic| vnic.subnet_id.as_ref());
            let is_listed = |id| {
                self.settings
                    .subnets
                    .iter()
                    .flat_map(|all| all.public.iter().chain(&all.private))
                    .any(|each| each == id)
            };
            if self.settings.subnets.is_some() { !subnet.is_none_or(is_listed) } else { !has_own_vcn }
        };
        let stays = |name: &str| self.spec.nodes().any(|(_, node)| node.name.as_str() == name);
        if let Some((name, _)) = nodes.iter().find(|node| is_astray(node) && stays(node.0)) {
            let difference = format!("{name} runs in a subnet that the file no longer gives");
            return Err(fixed_for_good(self.spec.place_in_block(&["subnets"]), difference));
        }
        nodes.sort_by_key(|(name, _)| *name);
        match nodes.array_windows().find(|[first, second]| first.0 == second.0) {
            Some([(name, first), (_, second)]) => {
                let (first, second) = (&first.instance.id, &second.instance.id);
                Err(Error::refused(format!("both {first} and {second} carry the tags of {name}"))
                    .with_hint("terminate the one that is not the node, or remove its talos-cloud tags"))
            }
            None => Ok(()),
        }
    }
}

/// `shared` are the load balancer's public addresses, for a control plane.
pub fn machine(name: &NodeName, node: &Node, shared: &[IpAddr]) -> Machine {
    let public = node.public_addresses();
    // Talos never learns a public IPv4 address, which OCI translates outside the machine.
    let mut names: Vec<_> = public.iter().chain(shared).copied().collect();
    names.extend(node.instance.metadata.endpoint.filter(|_| !shared.is_empty()).map(IpAddr::from));
    let mut patches = Vec::new();
    if !names.is_empty() {
        patches.push(json!({"machine": {"certSANs": names}}));
    }
    if !shared.is_empty() {
        patches.push(json!({"cluster": {"apiServer": {"certSANs": public}}}));
    }
    let mut machine = Machine::new(node.instance.id.to_string(), public, node.private_address().map(Into::into));
    machine.patches = patches;
    machine.certified_as = Some(name.clone());
    machine.provider_id = Some(format!("oci://{}", node.instance.id));
    machine
}

/// What the cluster's instances were told when they were launched.
pub fn birth(observed: &Observed) -> Option<&Birth> {
    let living = observed.all::<Instances>().filter(|(_, node)| node.instance.life().is_alive());
    living.map(|(_, node)| &node.instance.metadata).find(|birth| birth.endpoint.is_some())
}

/// The node's instance, unless it is missing or about to be.
pub fn living<'a>(observed: &'a Observed, node: &NodeName) -> Option<&'a Node> {
    observed.get::<Instances>(node.as_str()).filter(|node| node.instance.life().is_alive())
}
