//! What is in a network, and which addresses it gets there.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::Deserialize;

use super::Server;
use crate::catalogue::Location;
use crate::error::{ApiError, Result, require};
use crate::project::Project;
use crate::table::{Entry, Id};

const MOST_SERVERS: usize = 100;
const MOST_ALIASES: usize = 5;

/// A server's or load balancer's place in a network.
#[derive(Clone)]
pub struct Attachment {
    pub network: Id,
    pub ip: Ipv4Addr,
    pub aliases: Vec<Ipv4Addr>,
    pub subnet: Ipv4Net,
    /// False while the action that attaches it runs: the address is reserved, but neither shown nor usable.
    pub ready: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttachRequest {
    pub network: Id,
    pub ip: Option<Ipv4Addr>,
    pub ip_range: Option<Ipv4Net>,
    pub alias_ips: Option<Vec<Ipv4Addr>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DetachRequest {
    pub network: Id,
}

pub struct Member<'a> {
    pub kind: &'static str,
    pub id: Id,
    pub place: &'a Attachment,
}

pub fn members(project: &Project, network: Id) -> impl Iterator<Item = Member<'_>> {
    let servers = project.servers.iter().map(|it| ("server", it.id, it.networks.as_slice()));
    let balancers = project.balancers.iter().map(|it| ("load_balancer", it.id, it.network.as_slice()));
    servers
        .chain(balancers)
        .flat_map(|(kind, id, places)| places.iter().map(move |place| Member { kind, id, place }))
        .filter(move |member| member.place.network == network)
}

pub fn check_room_for_server(project: &Project, network: Id) -> Result<()> {
    if members(project, network).filter(|member| member.kind == "server").count() >= MOST_SERVERS {
        return Err(ApiError::limit_exceeded("servers_per_network"));
    }
    Ok(())
}

/// Finds the addresses for something in `location` that asks to join a network.
pub fn allocate(project: &Project, request: AttachRequest, location: &Location) -> Result<Attachment> {
    let network = project.networks.get(request.network)?;
    let mut taken: BTreeSet<_> =
        members(project, network.id).flat_map(|it| it.place.aliases.iter().chain([&it.place.ip])).copied().collect();
    let in_zone = network.subnets.iter().filter(|subnet| subnet.zone == location.zone).map(|subnet| subnet.range);
    let subnets: Vec<_> = in_zone.filter(|range| request.ip_range.is_none_or(|wanted| wanted == *range)).collect();
    let exhausted = || ApiError::refused("no_subnet_available", "no subnet or IP is available within the network");
    let is_free = |ip: &Ipv4Addr| !network.is_reserved(*ip) && !taken.contains(ip);
    let first_free = || subnets.iter().flat_map(Ipv4Net::hosts).find(is_free);
    let ip = request.ip.filter(|_| !subnets.is_empty()).or_else(first_free).ok_or_else(exhausted)?;
    let mut claim = |ip: Ipv4Addr| {
        let subnet = subnets.iter().find(|range| range.network() < ip && ip < range.broadcast());
        let subnet = subnet.filter(|_| !network.is_reserved(ip) && taken.insert(ip));
        subnet.copied().ok_or_else(|| not_available(ip))
    };
    let subnet = claim(ip)?;
    let aliases = request.alias_ips.unwrap_or_default();
    check_alias_count(&aliases)?;
    aliases.iter().try_for_each(|alias| claim(*alias).map(drop))?;
    Ok(Attachment { network: network.id, ip, aliases, subnet, ready: false })
}

/// Whether these may replace the aliases that a server has in a network.
pub fn check_aliases(project: &Project, server: &Entry<Server>, network: Id, aliases: &[Ipv4Addr]) -> Result<()> {
    let network = project.networks.get(network)?;
    server.attached().find(|place| place.network == network.id).ok_or_else(not_attached)?;
    check_alias_count(aliases)?;
    let mut taken = BTreeSet::new();
    for Member { id, place, .. } in members(project, network.id) {
        taken.extend(place.aliases.iter().filter(|_| id != server.id).chain([&place.ip]).copied());
    }
    let in_subnet = |ip| network.subnets.iter().any(|it| it.range.network() < ip && ip < it.range.broadcast());
    let refused = aliases.iter().copied().find(|ip| !in_subnet(*ip) || network.is_reserved(*ip) || !taken.insert(*ip));
    refused.map_or(Ok(()), |ip| Err(not_available(ip)))
}

fn check_alias_count(aliases: &[Ipv4Addr]) -> Result<()> {
    require(aliases.len() <= MOST_ALIASES, "alias_ips", format!("at most {MOST_ALIASES} are allowed"))
}

fn not_available(ip: Ipv4Addr) -> ApiError {
    ApiError::refused("ip_not_available", format!("IP {ip} is not available"))
}

pub fn not_attached() -> ApiError {
    ApiError::refused("server_not_attached_to_network", "the server is not attached to the network")
}
