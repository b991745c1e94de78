//! Makes the existing things that a cluster file names. What is malformed is left for the product to refuse.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;
use talos_cloud_emulator_world::{self as world, Arch};

use crate::assumed::Endpoint;
use crate::catalogue::{Listed, Location};
use crate::project::Project;
use crate::resources::{Family, Firewall, FloatingIp, Image, Network, Route, Rule, Zone, add_default_rrsets};
use crate::table::{Id, Kind};
use crate::{Hetzner, PLATFORM};

const DEFAULT_LOCATION: &str = "fsn1";
const DEFAULT_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16);
const DEFAULT_VERSION: &str = "v1.14.0";
/// The Image Factory's id for a schematic with no customisation.
const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
const API_PORTS: [u16; 2] = [6443, 50000];

impl Hetzner {
    /// Makes what the file's `hetzner` block takes for granted, unless it is there. None of it is in the inventory.
    /// `file` is the cluster file as JSON.
    pub fn seed(&self, file: &Value) {
        self.cloud.with(|project| seed(project, file));
    }
}

fn seed(project: &mut Project, file: &Value) -> Option<()> {
    let block = &file["hetzner"];
    let location = Location::find(block["location"].as_str().unwrap_or(DEFAULT_LOCATION)).ok()?;
    project.assumed.gateways.extend(routes(block).map(|route| route.gateway));
    if let Some(network) = ensure(project, &block["network"], |_| network(block, location)) {
        add_own_subnet(project, network, block, location);
        add_way_out(project, network, block);
    }
    ensure(project, &block["firewall"], |_| Some(Firewall::new(API_PORTS.map(Rule::open_to_all).into())));
    let floating_ip =
        ensure(project, &block["floatingIp"], |project| FloatingIp::new(project, Family::V4, location).ok());
    let zone = ensure(project, &block["dns"]["zone"], |_| Some(Zone::primary()));
    if let Some(zone) = zone.filter(|zone| project.rrsets.iter().all(|set| set.zone != *zone)) {
        add_default_rrsets(project, zone);
    }
    for arch in [Arch::Amd64, Arch::Arm64] {
        ensure(project, &block["images"][arch.as_str()], |_| Some(snapshot(file, arch)));
    }

    let name = |key: &str| file["endpoint"][key].as_str().filter(|_| block["dns"].is_null()).map(str::to_owned);
    let may_have_alias = block["aliasIp"] != false;
    let endpoint = Endpoint { host: name("host"), private_host: name("privateHost"), floating_ip, may_have_alias };
    project.assumed.endpoints.insert(file["name"].as_str()?.to_owned(), endpoint);
    Some(())
}

/// The `K` that `reference` names by its id or name, made if need be.
fn ensure<K: Kind>(project: &mut Project, reference: &Value, make: impl FnOnce(&Project) -> Option<K>) -> Option<Id> {
    let text = reference.as_str().map(str::to_owned).or_else(|| reference.as_u64().map(|id| id.to_string()))?;
    if let Some(found) = K::table(project).find(&text) {
        return Some(found.id);
    }
    let (id, name) = match text.parse::<Id>() {
        Ok(0) => return None,
        Ok(id) => (id, format!("existing-{id}")),
        Err(_) => (project.next_id(), text),
    };
    K::check_name(&name).ok()?;
    let resource = make(project)?;
    project.insert_existing(id, name, resource);
    Some(id)
}

fn routes(block: &Value) -> impl Iterator<Item = Route> {
    let route = |it: &Value| Some(Route { destination: parsed(&it["destination"])?, gateway: parsed(&it["gateway"])? });
    block["routes"].as_array().into_iter().flatten().filter_map(route)
}

fn network(block: &Value, location: &Location) -> Option<Network> {
    let range = parsed(&block["networkRange"]).unwrap_or(DEFAULT_RANGE);
    let subnet = parsed(&block["nodeSubnet"]).or_else(|| range.subnets(24).ok()?.take(2).last())?;
    Network::with_subnet(range, subnet, location.zone).ok()
}

/// Clusters that share a seeded network each name a subnet of it. One that overlaps another is not added.
fn add_own_subnet(project: &mut Project, id: Id, block: &Value, location: &Location) -> Option<()> {
    let network = project.networks.get_mut(id).ok().filter(|network| network.seeded)?;
    network.add_cloud_subnet(parsed(&block["nodeSubnet"])?, location.zone).ok()
}

/// Gives a seeded network a NAT gateway, if some nodes need one and the file does not route to its own.
fn add_way_out(project: &mut Project, id: Id, block: &Value) -> Option<()> {
    let pools = block["pools"].as_object().into_iter().flat_map(|pools| pools.values());
    let is_needed = pools.chain([block]).any(|settings| settings["publicIpv4"] == false)
        && routes(block).all(|route| route.destination.prefix_len() > 0);
    let network = project.networks.get_mut(id).ok().filter(|network| is_needed && network.seeded)?;
    let gateway = network.spare_address()?;
    network.add_route(Route { destination: Ipv4Net::default(), gateway }).ok()?;
    project.assumed.gateways.insert(gateway);
    Some(())
}

fn snapshot(file: &Value, arch: Arch) -> Image {
    let version = file["talos"]["version"].as_str().unwrap_or(DEFAULT_VERSION).trim_start_matches('v');
    Image::of_talos(world::Image {
        platform: PLATFORM.to_owned(),
        arch,
        version: format!("v{version}"),
        schematic: PLAIN_SCHEMATIC.to_owned(),
        format: "raw.xz".to_owned(),
    })
}

fn parsed<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.as_str()?.trim().parse().ok()
}
