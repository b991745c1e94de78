//! Public addresses that can move between servers. A server has to put one on a link by itself.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::Server;
use super::primary_ips::{Family, address_text};
use crate::actions::Job;
use crate::call::{Call, IdOrName, Reply};
use crate::catalogue::{Listed, Location};
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<FloatingIp>()
        .with_actions::<FloatingIp>()
        .post("/floating_ips", create)
        .put("/floating_ips/{id}", update)
        .delete("/floating_ips/{id}", delete)
        .post("/floating_ips/{id}/actions/assign", assign)
        .post("/floating_ips/{id}/actions/unassign", unassign)
        .post("/floating_ips/{id}/actions/change_protection", table::change_protection::<FloatingIp>)
}

pub struct FloatingIp {
    /// For IPv6, the first host of the /64.
    pub host: IpAddr,
    pub server: Option<Id>,
    family: Family,
    home: &'static Location,
    description: Option<String>,
}

impl Kind for FloatingIp {
    const NAME: &'static str = "floating_ip";
    const QUOTA: usize = 50;
    stored_in!(floating_ips);

    fn fields(ip: &Entry<Self>, project: &Project) -> Value {
        let reverse = json!({"ip": ip.host, "dns_ptr": format!("static.{}.clients.example", ip.host)});
        json!({
            "name": ip.name,
            "description": ip.description,
            "type": if ip.host.is_ipv4() { "ipv4" } else { "ipv6" },
            "ip": address_text(ip.host),
            "server": ip.server,
            "dns_ptr": ip.host.is_ipv4().then_some(reverse).as_slice(),
            "home_location": ip.home.render(&project.stock),
            "blocked": false,
            "protection": {"delete": ip.protected},
        })
    }
}

impl FloatingIp {
    /// Takes the lowest free address, so one that was just released goes to the next taker.
    pub fn new(project: &Project, family: Family, home: &'static Location) -> Result<Self> {
        let address = |n: u8| match family {
            Family::V4 => IpAddr::V4(Ipv4Addr::new(198, 18, 200, n)),
            Family::V6 => IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xf10a, n.into(), 0, 0, 0, 1)),
        };
        let host = (1..255).map(address).find(|host| project.floating_ips.iter().all(|ip| ip.host != *host));
        let host = host.ok_or_else(|| ApiError::limit_exceeded(Self::NAME))?;
        Ok(Self { host, server: None, family, home, description: None })
    }

    /// Whether the address can go to this server now.
    pub fn check_server(&self, project: &Project, id: Id) -> Result<()> {
        let server = project.idle::<Server>(id)?;
        require(server.location.zone == self.home.zone, "server", "must be in the floating IP's network zone")?;
        require(server.families.contains(&self.family), "server", "has no primary IP of the same type")
    }
}

fn assignment(id: Id, server: Id) -> Job {
    let job = Job::new::<FloatingIp>("assign_floating_ip", id, move |project| {
        let server = project.servers.get(server).ok().map(|server| server.id);
        project.floating_ips.edit(id, |ip| ip.server = server);
    });
    job.locking::<Server>(server)
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        r#type: Family,
        name: Option<String>,
        description: Option<String>,
        server: Option<Id>,
        home_location: Option<IdOrName>,
        #[serde(default)]
        labels: Labels,
    }
    let Request { r#type, name, description, server, home_location, labels } = call.json()?;
    let home = match (home_location, server) {
        (Some(home), _) => Location::find(&home).map_err(|_| ApiError::invalid("home_location", "unknown location"))?,
        (None, Some(server)) => project.servers.get(server)?.location,
        (None, None) => return Err(ApiError::invalid("home_location", "either it or server must be given")),
    };
    let ip = FloatingIp { description, ..FloatingIp::new(project, r#type, home)? };
    if let Some(server) = server {
        ip.check_server(project, server)?;
    }
    let name = name.unwrap_or_else(|| address_text(ip.host));
    project.admit::<FloatingIp>(&name)?;
    let id = project.insert(name, labels, ip);
    let mut reply = json!({"floating_ip": project.render::<FloatingIp>(id)?});
    if let Some(server) = server {
        let action = project.start(assignment(id, server));
        reply["action"] = project.actions.render(action);
    }
    Reply::created(reply)
}

fn update(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: Option<String>,
        labels: Option<Labels>,
        /// A null removes it.
        #[serde(default, deserialize_with = "given")]
        description: Option<Option<String>>,
    }
    fn given<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<String>>, D::Error> {
        Deserialize::deserialize(value).map(Some)
    }
    let Request { name, labels, description } = call.json()?;
    project.relabel::<FloatingIp>(call.id, name, labels)?;
    if let Some(description) = description {
        project.floating_ips.get_mut(call.id)?.description = description;
    }
    table::get::<FloatingIp>(project, call)
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    if project.deletable::<FloatingIp>(call.id)?.server.is_some() {
        let message = "the floating IP must be unassigned before it can be deleted";
        return Err(ApiError::refused("must_be_unassigned", message));
    }
    project.floating_ips.remove(call.id);
    Reply::empty()
}

/// Takes the address from whichever server has it.
fn assign(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        server: Id,
    }
    let Request { server } = call.json()?;
    project.idle::<FloatingIp>(call.id)?.check_server(project, server)?;
    project.run(assignment(call.id, server))
}

fn unassign(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    let server = project.idle::<FloatingIp>(call.id)?.server;
    let server = server.ok_or_else(|| ApiError::refused("service_error", "the floating IP is not assigned"))?;
    project.idle::<Server>(server)?;
    let job = Job::changing::<FloatingIp>("unassign_floating_ip", call.id, |ip| ip.server = None);
    project.run(job.locking::<Server>(server))
}
