//! Finds strangers that hold the names we are about to use, before anything is made.

use futures::try_join;
use talos_cloud_core::{Error, Graph, Observed, Problems, Resource, Result};

use crate::api::{Firewall, FloatingIp, LoadBalancer, Named, Network, PlacementGroup, Server, SshKey};
use crate::project::{Project, describe};
use crate::provider::HetznerProvider;
use crate::resources::builder::builder_name;
use crate::resources::dns::DnsRecords;
use crate::resources::firewall::Firewalls;
use crate::resources::floating_ip::FloatingIps;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::Networks;
use crate::resources::placement_group::PlacementGroups;
use crate::resources::server::Servers;
use crate::resources::snapshot::SnapshotSpec;
use crate::resources::ssh_key::SshKeys;

pub async fn check(
    provider: &HetznerProvider,
    observed: &Observed,
    graph: &Graph,
    builds: &[SnapshotSpec],
) -> Result<()> {
    let (project, spec) = (&*provider.project, &provider.spec);
    let new = |kind: &str| -> Vec<String> {
        let declared = graph.declarations().iter().filter(|each| each.kind.name() == kind).map(|each| &each.name);
        declared.filter(|name| observed.of_kind(kind).iter().all(|found| found.name != **name)).cloned().collect()
    };
    let builders: Vec<_> = builds.iter().map(|build| builder_name(&spec.name, build.architecture)).collect();
    let with_builders = |kind| [new(kind), builders.clone()].concat();
    // An adopted cluster's keys have its id in their names.
    let keys = if project.is_adopted { builders.clone() } else { with_builders(SshKeys::<false>::KIND) };
    let holders = try_join!(
        holders::<Network>(project, new(Networks::KIND)),
        holders::<Firewall>(project, with_builders(Firewalls::<false>::KIND)),
        holders::<SshKey>(project, keys),
        holders::<PlacementGroup>(project, new(PlacementGroups::KIND)),
        holders::<LoadBalancer>(project, new(LoadBalancers::KIND)),
        holders::<FloatingIp>(project, new(FloatingIps::KIND)),
        holders::<Server>(project, with_builders(Servers::KIND)),
    )?;
    let mut problems = Problems::default();
    for holder in <[_; 7]>::from(holders).concat() {
        let error = Error::refused(format!("the name of {holder} is needed, but this cluster did not make it"));
        let hint = "rename or delete it, or give the cluster another name or another Hetzner project";
        problems.add(error.at(spec.place_of(&["name"])).with_hint(hint));
    }
    for name in new(DnsRecords::KIND) {
        if provider.dns.find(&name).await?.is_some_and(|found| found.owner.as_ref() != Some(&project.owner.id)) {
            let error = Error::refused(format!("the DNS record {name} exists, but this cluster did not make it"));
            problems.add(
                error.at(spec.place_in_block(&["dns"])).with_hint("delete it, or take `dns` out and keep it yourself"),
            );
        }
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
