//! From the file, the catalogue and what exists to the resources that are wanted. Nothing here writes.

mod blueprint;
mod catalogue;
mod clashes;
mod cost;
mod exposure;
mod fit;
mod foundation;
mod ground;
mod members;

use std::collections::BTreeMap;

use blueprint::Blueprint;
use catalogue::{Catalogue, Choice};
use ground::Ground;
use talos_cloud_core::spec::{NodeSpec, Pool};
use talos_cloud_core::{Declared, Error, Graph, Machine, NodeName, Observed, Problems, Request, Result};

use crate::api::{Id, Location, Server, ServerStatus};
use crate::controllers;
use crate::provider::HetznerProvider;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::server::{Offer, Servers};
use crate::resources::snapshot::{SnapshotSpec, Snapshots};
use crate::settings::Settings;

const OPEN_BALANCER: &str = "The load balancer's public address answers everyone on port 6443: Hetzner's firewalls do \
                             not cover load balancers, so the admin ranges guard only the servers' own addresses.";

const NEW_NAMES: &str = "A new control plane's addresses go into the others' certificates, which restarts their API servers \
                         one at a time.";

/// The servers that a pool lacks in one location, or will once its outdated ones are deleted.
struct Purchase<'a> {
    pool: &'a Pool,
    location: &'a Location,
    /// An autoscaled pool always lacks one, since the autoscaler may order it at any time.
    missing: usize,
    outdated: usize,
    choice: Choice<'a>,
}

pub async fn declare(provider: &HetznerProvider, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
    let HetznerProvider { project, spec, settings, .. } = provider;
    let (observed, name) = (request.observed, spec.name.prefix());
    let catalogue = Catalogue::read(&project.api, &settings.location).await?;
    let (mut problems, mut notes) = (Problems::default(), Vec::new());
    let ground = Ground::inspect(provider, request, &catalogue.location, &mut notes).await?;

    let balancer = settings.load_balancer.as_ref().and_then(|wanted| {
        notes.insert(0, OPEN_BALANCER.to_owned());
        problems.check(match observed.get::<LoadBalancers>(&name).map(|balancer| &balancer.load_balancer_type) {
            Some(current) if current.name == wanted.name => Ok(current),
            _ => catalogue.load_balancer_type(wanted, spec),
        })
    });
    let mut purchases = Vec::new();
    for pool in &spec.pools {
        purchases.extend(problems.check(shop(pool, settings, observed, &catalogue, &mut notes)).into_iter().flatten());
    }
    let outdated = spec.nodes().filter_map(|(pool, node)| {
        Some((node.name.clone(), difference(settings, pool, node, observed.get::<Servers>(node.name.as_str())?)?))
    });
    let outdated: BTreeMap<_, _> = outdated.collect();
    let is_new = |name: &NodeName| outdated.contains_key(name) || server_of(observed, name).is_none();
    if settings.load_balancer.is_none() && spec.control_planes().any(is_new) && !spec.control_planes().all(is_new) {
        notes.push(NEW_NAMES.to_owned());
    }
    let addresses =
        members::assign_addresses(provider, request, ground.network.as_ref(), !outdated.is_empty(), &mut notes);
    let addresses = problems.check(addresses.await);
    let addresses = problems.finish_with(addresses)?;

    let blueprint =
        Blueprint { provider, request, ground: &ground, catalogue: &catalogue, purchases: &purchases, addresses };
    let mut declared = blueprint.declare(graph)?;
    let mut builds = blueprint.snapshots();
    builds.retain(|wanted| !observed.get::<Snapshots>(&wanted.name()).is_some_and(|image| wanted.is_met_by(image)));
    if !builds.is_empty() && request.admins.helpers.is_empty() {
        let error = Error::input("the image is built over SSH at a public address, and `adminCidrs` admits nobody");
        let hint = "write [auto], or name a snapshot under `hetzner.images`";
        return Err(error.at(spec.place_of(&["network", "adminCidrs"])).with_hint(hint));
    }
    notes.extend(builds.iter().filter_map(build_note));
    notes.extend(controllers::autoscaler::abandoned(spec, &project.owner, observed));
    clashes::check(provider, observed, graph, &builds).await?;

    let cost = cost::monthly(&blueprint, balancer).await;
    let cost = cost.inspect_err(|error| notes.push(format!("The cost is unknown: {}.", error.message()))).ok();
    let mut addons = controllers::addons(&controllers::Context {
        spec,
        owner: &project.owner,
        location: &settings.location.name,
        network: &provider.brought.network.as_ref().map_or(name, |network| network.id.to_string()),
        token: &project.api.token,
    });
    addons.append(&mut declared.addons);
    (declared.outdated, declared.addons, declared.cost, declared.notes) = (outdated, addons, cost, notes);
    Ok(declared)
}

fn shop<'a>(
    pool: &'a Pool,
    settings: &Settings,
    observed: &Observed,
    catalogue: &'a Catalogue,
    notes: &mut Vec<String>,
) -> Result<Vec<Purchase<'a>>> {
    let mut purchases: Vec<Purchase> = Vec::new();
    for written in &settings.placement(pool).locations {
        let location = catalogue.nearby(written)?;
        let nodes = pool.configured().iter().filter(|node| settings.location_of(pool, node).name == location.name);
        let running: Vec<_> = nodes.clone().filter_map(|node| Some((node, server_of(observed, &node.name)?))).collect();
        let missing = nodes.count() - running.len();
        let outdated =
            running.iter().filter(|(node, server)| difference(settings, pool, node, server).is_some()).count();
        if missing + outdated > 0 && purchases.iter().all(|earlier| earlier.location.name != location.name) {
            let running: Vec<_> = running.into_iter().map(|(_, server)| server).collect();
            let choice = catalogue.choose(pool, location, &running, notes)?;
            purchases.push(Purchase { pool, location, missing, outdated, choice });
        }
    }
    Ok(purchases)
}

/// How a server differs from the file in a way that only a new one mends. A pool that names no type keeps whichever it has.
fn difference(settings: &Settings, pool: &Pool, node: &NodeSpec, server: &Server) -> Option<String> {
    let (location, has_ipv4) = (&settings.location_of(pool, node).name, settings.placement(pool).has_ipv4);
    if !pool.types.is_empty() && !pool.types.contains(&server.server_type.name) {
        Some(format!("its type is {}, not {}", server.server_type.name, pool.types.join(" or ")))
    } else if server.location.name != *location {
        Some(format!("it is in {}, not {location}; volumes do not move with it", server.location.name))
    } else if server.status != ServerStatus::Initializing && server.public_net.ipv4.is_some() != has_ipv4 {
        Some(format!("it has {} public IPv4 address", if has_ipv4 { "no" } else { "a" }))
    } else {
        None
    }
}

fn build_note(snapshot: &SnapshotSpec) -> Option<String> {
    let Offer { server_type, location } = snapshot.builders.first()?;
    Some(format!(
        "The {} image is built first, over SSH, on a temporary {server_type} in {location}. \
         The snapshot is kept for later clusters and billed by size.",
        snapshot.architecture
    ))
}

pub fn machine(server: &Server, network: Option<Id>) -> Machine {
    let private = network.and_then(|network| server.address_in(network)).map(Into::into);
    Machine::new(server.id.to_string(), server.public_addresses(), private)
}

/// The node's server, unless it is missing or about to be.
fn server_of<'a>(observed: &'a Observed, node: &NodeName) -> Option<&'a Server> {
    observed.get::<Servers>(node.as_str()).filter(|server| server.status != ServerStatus::Deleting)
}
