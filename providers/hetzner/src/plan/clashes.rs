//! Finds strangers that hold the names we are about to use, before anything is made.

use futures::try_join;
use talos_cloud_core::{ClusterSpec, Error, Graph, Observed, Problems, Resource, Result};

use crate::api::{Firewall, LoadBalancer, Named, Network, PlacementGroup, Server, SshKey};
use crate::project::{Project, describe};
use crate::resources::builder::builder_name;
use crate::resources::firewall::Firewalls;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::Networks;
use crate::resources::placement_group::PlacementGroups;
use crate::resources::server::Servers;
use crate::resources::snapshot::SnapshotSpec;
use crate::resources::ssh_key::SshKeys;

pub async fn check(
    project: &Project,
    spec: &ClusterSpec,
    observed: &Observed,
    graph: &Graph,
    builds: &[SnapshotSpec],
) -> Result<()> {
    let new = |kind: &str| -> Vec<String> {
        let declared = graph.declarations().iter().filter(|each| each.kind.name() == kind).map(|each| &each.name);
        declared.filter(|name| observed.of_kind(kind).iter().all(|found| found.name != **name)).cloned().collect()
    };
    let builders: Vec<_> = builds.iter().map(|build| builder_name(&spec.name, build.architecture)).collect();
    let with_builders = |kind| [new(kind), builders.clone()].concat();
    let holders = try_join!(
        holders::<Network>(project, new(Networks::KIND)),
        holders::<Firewall>(project, with_builders(Firewalls::<false>::KIND)),
        holders::<SshKey>(project, with_builders(SshKeys::<false>::KIND)),
        holders::<PlacementGroup>(project, new(PlacementGroups::KIND)),
        holders::<LoadBalancer>(project, new(LoadBalancers::KIND)),
        holders::<Server>(project, with_builders(Servers::KIND)),
    )?;
    let mut problems = Problems::default();
    for holder in <[_; 6]>::from(holders).concat() {
        let error = Error::refused(format!("the name of {holder} is needed, but this cluster did not make it"));
        let hint = "rename or delete it, or give the cluster another name or another Hetzner project";
        problems.add(error.at(spec.place_of(&["name"])).with_hint(hint));
    }
    problems.finish()
}

async fn holders<T: Named>(project: &Project, names: Vec<String>) -> Result<Vec<String>> {
    let candidates: Vec<T> = match &names[..] {
        [] => Vec::new(),
        [name] => project.api.list(&[("name", name)]).await?,
        _ => project.api.list(&[]).await?,
    };
    let clashes = |entity: &&T| names.iter().any(|name| name == entity.name()) && !project.owns(*entity);
    Ok(candidates.iter().filter(clashes).map(describe).collect())
}
