//! The members of the private network, present and to come.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use talos_cloud_core::{Error, NodeName, Observed, Request, Resource, Result};

use crate::addresses::MAX_MEMBERS;
use crate::api::{Attachment, Id, LoadBalancer, Named, Network, Route, Server};
use crate::project::Project;
use crate::provider::HetznerProvider;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::server::Servers;

/// Each node's private address: the one it has or last had, or else the lowest that is nobody's.
pub async fn assign_addresses(
    provider: &HetznerProvider,
    request: &Request<'_>,
    network: Option<&Network>,
    needs_extra: bool,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<NodeName, Ipv4Addr>> {
    let HetznerProvider { project, spec, settings, .. } = provider;
    let (name, observed) = (spec.name.prefix(), request.observed);
    let (mut assigned, mut newcomers) = (BTreeMap::new(), Vec::new());
    for (_, node) in spec.nodes() {
        match network.and_then(|network| observed.get::<Servers>(node.name.as_str())?.address_in(network.id)) {
            Some(address) => _ = assigned.insert(node.name.clone(), address),
            None => newcomers.push(node.name.clone()),
        }
    }
    let balancer_joins = settings.load_balancer.is_some()
        && observed.get::<LoadBalancers>(&name).is_none_or(|balancer| balancer.private_net.is_empty());
    let members = match network {
        Some(network)
            if needs_extra || balancer_joins || !newcomers.is_empty() || settings.addresses.alias.is_some() =>
        {
            members(project, network, observed).await?
        }
        _ => Vec::new(),
    };
    let joining = newcomers.len() + usize::from(balancer_joins);
    if members.len() + joining > MAX_MEMBERS {
        let message =
            format!("the network has {} members and takes {MAX_MEMBERS}, so {joining} more do not fit", members.len());
        return Err(Error::refused(message).with_hint("the load balancers of Kubernetes Services count too"));
    }
    if needs_extra && members.len() + joining == MAX_MEMBERS {
        notes
            .push(format!("The network takes {MAX_MEMBERS} members, which leaves no room for a temporary extra node."));
    }

    let first = spec.control_planes().next().filter(|_| settings.first_control_plane_is_the_endpoint());
    let first = first.and_then(|first| newcomers.extract_if(.., |node| node == first).next());
    let endpoint = (balancer_joins || first.is_some()).then(|| settings.addresses.endpoint());
    check_free(provider, &members, endpoint, observed)?;
    assigned.extend(first.zip(endpoint));

    let mut taken: BTreeSet<_> =
        members.into_iter().flat_map(|member| member.ip.into_iter().chain(member.alias_ips)).collect();
    if !newcomers.is_empty() {
        let absent = settings.routes.iter().filter(|route| route.is_default() && !taken.contains(&route.gateway));
        notes.extend(absent.map(|Route { gateway, .. }| {
            format!(
                "No member of the network has {gateway} yet. Nodes without public IPv4 wait until your gateway does."
            )
        }));
    }
    let is_reserved = |address: &Ipv4Addr| request.addresses.values().any(|reserved| reserved == address);
    // Hetzner gives the autoscaler's servers the lowest free addresses, at any time.
    let autoscales = spec.pools.iter().any(|pool| pool.autoscale.is_some());
    for node in newcomers {
        let former = request.addresses.get(&node);
        let free = || settings.addresses.free(&taken);
        let own = free().find(|address| former == Some(&IpAddr::V4(*address)));
        let full =
            || Error::refused(format!("the node subnet {} has no address left for {node}", settings.addresses.subnet));
        let mut unreserved = free().filter(|address| !is_reserved(address));
        let address = own.or_else(|| if autoscales { unreserved.last() } else { unreserved.next() });
        let address = address.ok_or_else(|| full().at(spec.place_in_block(&["nodeSubnet"])))?;
        if let Some(former) = former.filter(|_| own.is_none()) {
            notes
                .push(format!("{node} gets {address}, because its former address {former} is not free in the subnet."));
        }
        taken.insert(address);
        assigned.insert(node, address);
    }
    Ok(assigned)
}

/// The addresses of the Kubernetes API are fixed, so no other member may have one.
fn check_free(
    provider: &HetznerProvider,
    members: &[Attachment],
    endpoint: Option<Ipv4Addr>,
    observed: &Observed,
) -> Result<()> {
    let is_our_alias = |alias| {
        observed
            .all::<Servers>()
            .flat_map(|(_, server)| &server.private_net)
            .any(|link| link.alias_ips.contains(&alias))
    };
    let alias = provider.settings.addresses.alias.filter(|alias| !is_our_alias(*alias));
    for (address, key) in [(endpoint, "nodeSubnet"), (alias, "aliasIp")] {
        let has_it =
            |address: &Ipv4Addr| members.iter().any(|it| it.ip == Some(*address) || it.alias_ips.contains(address));
        if let Some(address) = address.filter(has_it) {
            let error =
                Error::refused(format!("the Kubernetes API needs {address}, which another member of the network has"));
            let hint = "a running cluster keeps the endpoint that it was made with, and clusters in one network need a subnet each";
            return Err(error.at(provider.spec.place_in_block(&[key])).with_hint(hint));
        }
    }
    Ok(())
}

async fn members(project: &Project, network: &Network, observed: &Observed) -> Result<Vec<Attachment>> {
    let servers: Vec<_> = network.servers.iter().copied().filter(|id| !project.recent.is_deleted(*id)).collect();
    let servers: Vec<Server> = with_strangers::<Servers>(project, &servers, observed).await?;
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
