//! The members of the private network, present and to come.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use talos_cloud_core::{ClusterSpec, Error, NodeName, Observed, Resource, Result};

use crate::addresses::MAX_MEMBERS;
use crate::api::{Attachment, Id, LoadBalancer, Named, Network, Server};
use crate::project::Project;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::Networks;
use crate::resources::server::Servers;
use crate::settings::Settings;

/// Each node's private address: the one it has, or else the lowest that no member has.
pub async fn assign_addresses(
    project: &Project,
    spec: &ClusterSpec,
    settings: &Settings,
    observed: &Observed,
) -> Result<BTreeMap<NodeName, Ipv4Addr>> {
    let name = spec.name.prefix();
    let network = observed.get::<Networks>(&name);
    let (mut assigned, mut newcomers) = (BTreeMap::new(), Vec::new());
    for (_, node) in spec.nodes() {
        match network.and_then(|network| observed.get::<Servers>(node.name.as_str())?.address_in(network.id)) {
            Some(address) => _ = assigned.insert(node.name.clone(), address),
            None => newcomers.push(node.name.clone()),
        }
    }
    let members = match network {
        Some(network) if !newcomers.is_empty() => members(project, network, observed).await?,
        _ => Vec::new(),
    };

    let balancer_joins = observed.get::<LoadBalancers>(&name).is_none_or(|balancer| balancer.private_net.is_empty());
    let joining = newcomers.len() + usize::from(balancer_joins);
    if members.len() + joining > MAX_MEMBERS {
        let message =
            format!("the network has {} members and takes {MAX_MEMBERS}, so {joining} more do not fit", members.len());
        return Err(Error::refused(message).with_hint("the load balancers of Kubernetes Services count too"));
    }
    let taken: BTreeSet<_> =
        members.into_iter().flat_map(|member| member.ip.into_iter().chain(member.alias_ips)).collect();
    let mut free = settings.addresses.free(&taken);
    for node in newcomers {
        let full =
            || Error::refused(format!("the node subnet {} has no address left for {node}", settings.addresses.subnet));
        let address = free.next().ok_or_else(|| full().at(&settings.subnet_place))?;
        assigned.insert(node, address);
    }
    Ok(assigned)
}

async fn members(project: &Project, network: &Network, observed: &Observed) -> Result<Vec<Attachment>> {
    let servers: Vec<Server> = with_strangers::<Servers>(project, &network.servers, observed).await?;
    let balancers: Vec<LoadBalancer> =
        with_strangers::<LoadBalancers>(project, &network.load_balancers, observed).await?;
    let links = (servers.into_iter().flat_map(|server| server.private_net))
        .chain(balancers.into_iter().flat_map(|balancer| balancer.private_net));
    Ok(links.filter(|link| link.network == network.id).collect())
}

/// Ours of a kind, and whatever else has one of these ids.
async fn with_strangers<R>(project: &Project, ids: &[Id], observed: &Observed) -> Result<Vec<R::State>>
where
    R: Resource<State: Named + Clone>,
{
    let mut all: Vec<R::State> = observed.all::<R>().map(|(_, ours)| ours.clone()).collect();
    let others: Vec<_> = ids.iter().copied().filter(|id| all.iter().all(|ours| ours.id() != *id)).collect();
    all.extend(project.existing(&others).await?);
    Ok(all)
}
