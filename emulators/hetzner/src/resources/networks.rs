use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attachments::{Member, members};
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::catalogue::Location;
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

const MOST_SUBNETS: usize = 50;
const MOST_ROUTES: usize = 100;
const PUBLIC_GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 31, 1, 1);

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Network>()
        .with_actions::<Network>()
        .post("/networks", create)
        .put("/networks/{id}", table::update::<Network>)
        .delete("/networks/{id}", delete)
        .get("/networks/{id}/members", list_members)
        .post("/networks/{id}/actions/add_subnet", add_subnet)
        .post("/networks/{id}/actions/delete_subnet", delete_subnet)
        .post("/networks/{id}/actions/add_route", add_route)
        .post("/networks/{id}/actions/delete_route", delete_route)
        .post("/networks/{id}/actions/change_protection", table::change_protection::<Network>)
}

#[derive(Clone)]
pub struct Network {
    pub range: Ipv4Net,
    pub subnets: Vec<Subnet>,
    routes: Vec<Route>,
    expose_routes: bool,
}

#[derive(Clone)]
pub struct Subnet {
    kind: String,
    pub range: Ipv4Net,
    pub zone: &'static str,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub destination: Ipv4Net,
    pub gateway: Ipv4Addr,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubnetRequest {
    r#type: String,
    ip_range: Option<Ipv4Net>,
    network_zone: String,
}

impl Kind for Network {
    const NAME: &'static str = "network";
    const QUOTA: usize = 50;
    stored_in!(networks);

    fn fields(network: &Entry<Self>, project: &Project) -> Value {
        let subnet = |subnet: &Subnet| {
            json!({
                "type": subnet.kind,
                "ip_range": subnet.range,
                "network_zone": subnet.zone,
                "gateway": network.gateway(),
                "vswitch_id": null,
            })
        };
        let attached = |kind| -> Vec<_> {
            members(project, network.id).filter(|it| it.kind == kind && it.place.ready).map(|it| it.id).collect()
        };
        json!({
            "name": network.name,
            "ip_range": network.range,
            "subnets": network.subnets.iter().map(subnet).collect::<Value>(),
            "routes": network.routes,
            "servers": attached("server"),
            "load_balancers": attached("load_balancer"),
            "protection": {"delete": network.protected},
            "expose_routes_to_vswitch": network.expose_routes,
        })
    }
}

impl Network {
    fn new(range: Ipv4Net, expose_routes: bool) -> Result<Self> {
        require(range == range.trunc(), "ip_range", "has host bits set")?;
        require(is_private(range), "ip_range", "must be a private IPv4 range")?;
        require(range.prefix_len() <= 24, "ip_range", "must be at least a /24")?;
        Ok(Self { range, subnets: Vec::new(), routes: Vec::new(), expose_routes })
    }

    pub fn with_subnet(range: Ipv4Net, subnet: Ipv4Net, zone: &str) -> Result<Self> {
        let mut network = Self::new(range, false)?;
        network.add_cloud_subnet(subnet, zone).map(|()| network)
    }

    pub fn add_cloud_subnet(&mut self, subnet: Ipv4Net, zone: &str) -> Result<()> {
        self.add_subnet(SubnetRequest {
            r#type: "cloud".to_owned(),
            ip_range: Some(subnet),
            network_zone: zone.to_owned(),
        })
    }

    /// Where the route for 0.0.0.0/0 leads.
    pub fn default_gateway(&self) -> Option<Ipv4Addr> {
        self.routes.iter().find(|route| route.destination.prefix_len() == 0).map(|route| route.gateway)
    }

    /// One that servers are unlikely to get: the first outside every subnet, or else the very last.
    pub fn spare_address(&self) -> Option<Ipv4Addr> {
        let mut hosts = self.range.hosts();
        let last = hosts.next_back();
        hosts.find(|ip| !self.is_reserved(*ip) && self.is_free((*ip).into())).or(last)
    }

    pub fn gateway(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.range.network().to_bits() + 1)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        overlap(self.range, other.range)
    }

    pub fn is_reserved(&self, ip: Ipv4Addr) -> bool {
        ip == self.gateway() || ip == PUBLIC_GATEWAY
    }

    /// Whether no subnet or route uses any of `range`. The default route leaves room for everything.
    fn is_free(&self, range: Ipv4Net) -> bool {
        let routed = self.routes.iter().map(|route| route.destination).filter(|it| it.prefix_len() > 0);
        !self.subnets.iter().map(|subnet| subnet.range).chain(routed).any(|used| overlap(used, range))
    }

    fn add_subnet(&mut self, request: SubnetRequest) -> Result<()> {
        require(["cloud", "server"].contains(&request.r#type.as_str()), "type", "must be one of: cloud, server")?;
        let zone = Location::first_in_zone(&request.network_zone)?.zone;
        require(self.subnets.iter().all(|it| it.zone == zone), "network_zone", "all subnets must share one zone")?;
        let range = request.ip_range.or_else(|| self.range.subnets(24).ok()?.find(|range| self.is_free(*range)));
        let range = range.ok_or_else(|| ApiError::invalid("ip_range", "no free /24 is left in the network"))?;
        require(range == range.trunc(), "ip_range", "has host bits set")?;
        require(range.prefix_len() <= 30, "ip_range", "must be at least a /30")?;
        require(self.range.contains(&range), "ip_range", "must be within the network's ip_range")?;
        require(self.is_free(range), "ip_range", "overlaps a subnet or a route")?;
        if self.subnets.len() >= MOST_SUBNETS {
            return Err(ApiError::limit_exceeded("subnet"));
        }
        self.subnets.push(Subnet { kind: request.r#type, range, zone });
        Ok(())
    }

    /// As the cloud controller does, which first deletes a route that leads the range elsewhere.
    pub fn route_pods(&mut self, destination: Ipv4Net, gateway: Ipv4Addr) -> Result<()> {
        self.routes.retain(|route| route.destination != destination);
        self.add_route(Route { destination, gateway })
    }

    pub fn add_route(&mut self, route: Route) -> Result<()> {
        let Route { destination, gateway } = route;
        require(destination == destination.trunc(), "destination", "has host bits set")?;
        require(self.routes.iter().all(|it| it.destination != destination), "destination", "already has a route")?;
        if destination.prefix_len() > 0 {
            require(is_private(destination), "destination", "must be a private IPv4 range or 0.0.0.0/0")?;
            let free = self.is_free(destination) && !destination.contains(&PUBLIC_GATEWAY);
            require(free, "destination", "overlaps a subnet, a route or 172.31.1.1")?;
        }
        require(self.range.contains(&gateway) && !self.is_reserved(gateway), "gateway", "is not a usable address")?;
        if self.routes.len() >= MOST_ROUTES {
            return Err(ApiError::limit_exceeded("route"));
        }
        self.routes.push(route);
        Ok(())
    }
}

fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b) || b.contains(&a)
}

fn is_private(range: Ipv4Net) -> bool {
    range.prefix_len() >= 8 && range.network().is_private() && range.broadcast().is_private()
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        ip_range: Ipv4Net,
        #[serde(default)]
        labels: Labels,
        #[serde(default)]
        subnets: Vec<SubnetRequest>,
        #[serde(default)]
        routes: Vec<Route>,
        #[serde(default)]
        expose_routes_to_vswitch: bool,
    }
    let request: Request = call.json()?;
    let mut network = Network::new(request.ip_range, request.expose_routes_to_vswitch)?;
    request.subnets.into_iter().try_for_each(|subnet| network.add_subnet(subnet))?;
    request.routes.into_iter().try_for_each(|route| network.add_route(route))?;
    project.admit::<Network>(&request.name)?;
    let id = project.insert(request.name, request.labels, network);
    Reply::created(json!({"network": project.render::<Network>(id)?}))
}

/// Whatever is still attached is detached, whoever it belongs to.
fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    project.deletable::<Network>(call.id)?;
    project.networks.remove(call.id);
    for server in project.servers.iter_mut() {
        server.networks.retain(|place| place.network != call.id);
    }
    for balancer in project.balancers.iter_mut() {
        balancer.network.take_if(|place| place.network == call.id);
    }
    Reply::empty()
}

fn list_members(project: &mut Project, call: &Call) -> Result<Reply> {
    project.networks.get(call.id)?;
    let members = members(project, call.id).map(|Member { kind, id, place }| {
        let status = if place.ready { "ok" } else { "attaching" };
        json!({"id": id, "type": kind, "ip": place.ip, "alias_ips": place.aliases, "subnet": place.subnet, "status": status})
    });
    call.page("members", &["type", "status", "subnet"], members)
}

/// Tries `change` on a copy, which replaces the network when the action succeeds.
fn revise(
    project: &mut Project,
    id: Id,
    command: &'static str,
    change: impl FnOnce(&mut Network) -> Result<()>,
) -> Result<Reply> {
    let mut revised = Network::clone(project.idle::<Network>(id)?);
    change(&mut revised)?;
    project.run(Job::changing::<Network>(command, id, |network| **network = revised))
}

fn add_subnet(project: &mut Project, call: &Call) -> Result<Reply> {
    revise(project, call.id, "add_subnet", |network| network.add_subnet(call.json()?))
}

fn add_route(project: &mut Project, call: &Call) -> Result<Reply> {
    revise(project, call.id, "add_route", |network| network.add_route(call.json()?))
}

fn delete_subnet(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        ip_range: Ipv4Net,
    }
    let Request { ip_range } = call.json()?;
    if members(project, call.id).any(|member| member.place.subnet == ip_range) {
        return Err(ApiError::refused("service_error", "cannot remove subnet because servers are attached to it"));
    }
    revise(project, call.id, "delete_subnet", |network| {
        let removed = network.subnets.extract_if(.., |subnet| subnet.range == ip_range).count();
        require(removed > 0, "ip_range", "the network has no such subnet")
    })
}

fn delete_route(project: &mut Project, call: &Call) -> Result<Reply> {
    let route: Route = call.json()?;
    revise(project, call.id, "delete_route", |network| {
        let removed = network.routes.extract_if(.., |other| *other == route).count();
        require(removed > 0, "destination", "the network has no such route")
    })
}
