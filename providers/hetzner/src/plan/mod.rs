//! From the file, the catalogue and what exists to the resources that are wanted. Nothing here writes.

mod blueprint;
mod catalogue;
mod clashes;
mod cost;
mod members;

use std::collections::BTreeMap;
use std::sync::Arc;

use blueprint::Blueprint;
use catalogue::{Catalogue, Choice};
use talos_cloud_core::spec::Pool;
use talos_cloud_core::{ClusterSpec, Declared, Graph, Machine, NodeName, Observed, Problems, Request, Result};

use crate::api::{Id, Server, ServerStatus};
use crate::controller;
use crate::project::Project;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::server::{Offer, Servers};
use crate::resources::snapshot::{SnapshotSpec, Snapshots};
use crate::settings::Settings;

const OPEN_BALANCER: &str = "The load balancer's public address answers everyone on port 6443: Hetzner's firewalls do \
                             not cover load balancers, so `adminCidrs` guards only the servers' own addresses.";

/// The servers that a pool lacks, or will once its outdated ones are deleted.
struct Purchase<'a> {
    pool: &'a Pool,
    missing: usize,
    outdated: usize,
    choice: Choice<'a>,
}

pub async fn declare(
    project: &Arc<Project>,
    spec: &ClusterSpec,
    settings: &Settings,
    request: &Request<'_>,
    graph: &mut Graph,
) -> Result<Declared> {
    let (observed, name) = (request.observed, spec.name.prefix());
    let catalogue = Catalogue::read(&project.api, &settings.location).await?;
    let (mut problems, mut notes) = (Problems::default(), vec![OPEN_BALANCER.to_owned()]);

    let balancer = observed.get::<LoadBalancers>(&name).map(|balancer| &balancer.load_balancer_type);
    let balancer = problems.check(match balancer {
        Some(current) if current.name == settings.load_balancer_type.name => Ok(current),
        _ => catalogue.load_balancer_type(&settings.load_balancer_type, spec),
    });
    let (outdated, mut purchases) = (outdated(spec, observed), Vec::new());
    for pool in &spec.pools {
        let running: Vec<_> = pool.nodes.iter().filter_map(|node| server_of(observed, &node.name)).collect();
        let missing = pool.nodes.len() - running.len();
        let outdated = running.iter().filter(|server| !suits(pool, server)).count();
        if missing + outdated > 0
            && let Some(choice) = problems.check(catalogue.choose(pool, &running, &mut notes))
        {
            purchases.push(Purchase { pool, missing, outdated, choice });
        }
    }
    let needs_extra = !outdated.is_empty();
    let addresses = members::assign_addresses(project, spec, settings, request, needs_extra, &mut notes);
    let addresses = problems.check(addresses.await);
    let (balancer, addresses) = problems.finish_with(balancer.zip(addresses))?;

    let blueprint =
        Blueprint { project, spec, settings, request, catalogue: &catalogue, purchases: &purchases, addresses };
    let (machines, endpoints) = blueprint.declare(graph)?;
    let mut builds = blueprint.snapshots();
    builds.retain(|wanted| !observed.get::<Snapshots>(&wanted.name()).is_some_and(|image| wanted.is_met_by(image)));
    notes.extend(builds.iter().filter_map(build_note));
    clashes::check(project, spec, observed, graph, &builds).await?;

    let cost = cost::monthly(&blueprint, balancer).await;
    let cost = cost.inspect_err(|error| notes.push(format!("The cost is unknown: {}.", error.message()))).ok();
    let addons = vec![controller::addon(spec, &settings.location.name, &name, &project.api.token)];
    Ok(Declared { machines, endpoints, outdated, addons, cost, notes })
}

fn outdated(spec: &ClusterSpec, observed: &Observed) -> BTreeMap<NodeName, String> {
    let differences = spec.nodes().filter_map(|(pool, node)| {
        let server = observed.get::<Servers>(node.name.as_str()).filter(|server| !suits(pool, server))?;
        Some((node.name.clone(), format!("its type is {}, not {}", server.server_type.name, pool.types.join(" or "))))
    });
    differences.collect()
}

/// A pool that names no type keeps whichever it has.
fn suits(pool: &Pool, server: &Server) -> bool {
    pool.types.is_empty() || pool.types.contains(&server.server_type.name)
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
    Machine { id: server.id.to_string(), public: server.public_addresses(), private, ..Machine::default() }
}

/// The node's server, unless it is missing or about to be.
fn server_of<'a>(observed: &'a Observed, node: &NodeName) -> Option<&'a Server> {
    observed.get::<Servers>(node.as_str()).filter(|server| server.status != ServerStatus::Deleting)
}
