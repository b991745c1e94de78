//! DNS zones. A path may name one by its id or by its name.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rrsets::{self, Ttl};
use crate::actions::{self, Job};
use crate::call::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::labels::{Labels, is_hostname};
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub const NAMESERVERS: [&str; 3] = ["hydrogen.ns.hetzner.com.", "oxygen.ns.hetzner.com.", "helium.ns.hetzner.de."];

pub fn routes(routes: Routes) -> Routes {
    routes
        .get("/zones", table::list::<Zone>)
        .post("/zones", create)
        .get("/zones/actions", actions::list_of_kind::<Zone>)
        .get("/zones/actions/{id}", actions::get_of_kind::<Zone>)
        .get("/zones/{id_or_name}", |project, call| by_id(project, call, table::get::<Zone>))
        .put("/zones/{id_or_name}", update)
        .delete("/zones/{id_or_name}", delete)
        .get("/zones/{id_or_name}/actions", |project, call| by_id(project, call, actions::list_of_resource::<Zone>))
        .post("/zones/{id_or_name}/actions/change_protection", |project, call| {
            by_id(project, call, table::change_protection::<Zone>)
        })
}

pub struct Zone {
    pub mode: Mode,
    ttl: Ttl,
    primaries: Vec<Nameserver>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Primary,
    /// Copied from other servers, so its records cannot be read or changed here.
    Secondary,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nameserver {
    address: IpAddr,
    port: Option<u16>,
}

impl Kind for Zone {
    const NAME: &'static str = "zone";
    const QUOTA: usize = 25;
    const FILTERS: &'static [&'static str] = &["name", "mode"];
    stored_in!(zones);

    fn fields(zone: &Entry<Self>, project: &Project) -> Value {
        let records = project.rrsets.iter().filter(|set| set.zone == zone.id).map(|set| set.values().count());
        let primary = |it: &Nameserver| json!({"address": it.address, "port": it.port.unwrap_or(53)});
        json!({
            "name": zone.name,
            "mode": zone.mode,
            "primary_nameservers": zone.primaries.iter().map(primary).collect::<Value>(),
            "protection": {"delete": zone.protected},
            "ttl": zone.ttl,
            "status": "ok",
            "record_count": records.sum::<usize>(),
            "authoritative_nameservers": {
                "assigned": NAMESERVERS,
                "delegated": NAMESERVERS,
                "delegation_last_check": null,
                "delegation_status": "valid",
            },
            "registrar": "other",
        })
    }

    /// There is no list of public suffixes here. A short label under a country, as in `co.uk`, passes for one.
    fn check_name(name: &str) -> Result<()> {
        let is_registrable = match name.split('.').collect::<Vec<_>>()[..] {
            [_, _] => true,
            [_, second, country] => second.len() <= 3 && country.len() == 2,
            _ => false,
        };
        let valid = is_hostname(name) && name == name.to_ascii_lowercase() && is_registrable;
        require(valid, "name", "must be a domain in lower case, and not a subdomain")
    }
}

impl Zone {
    pub fn primary() -> Self {
        Self { mode: Mode::Primary, ttl: Ttl::DEFAULT, primaries: Vec::new() }
    }
}

/// The zone that the path names.
pub fn named<'a>(project: &'a Project, call: &Call) -> Result<&'a Entry<Zone>> {
    let name = call.segment("id_or_name");
    project.zones.find(name).ok_or_else(|| ApiError::not_found(Zone::NAME, name))
}

fn by_id(project: &mut Project, call: &Call, endpoint: fn(&mut Project, &Call) -> Result<Reply>) -> Result<Reply> {
    let id = named(project, call)?.id;
    endpoint(project, &Call { id, ..call.clone() })
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        mode: Mode,
        ttl: Option<Ttl>,
        #[serde(default)]
        labels: Labels,
        #[serde(default)]
        primary_nameservers: Vec<Nameserver>,
    }
    let Request { name, mode, ttl, labels, primary_nameservers } = call.json()?;
    let primaries = if mode == Mode::Secondary { primary_nameservers } else { Vec::new() };
    require(mode == Mode::Primary || !primaries.is_empty(), "primary_nameservers", "a secondary zone needs one")?;
    project.admit::<Zone>(&name)?;
    let id = project.insert(name, labels, Zone { mode, ttl: ttl.unwrap_or(Ttl::DEFAULT), primaries });
    if mode == Mode::Primary {
        rrsets::add_defaults(project, id);
    }
    let action = project.start(Job::new::<Zone>("create_zone", id, |_| ()).or_else(move |project| remove(project, id)));
    Reply::created(json!({"zone": project.render::<Zone>(id)?, "action": project.actions.render(action)}))
}

fn update(project: &mut Project, call: &Call) -> Result<Reply> {
    let id = named(project, call)?.id;
    project.relabel::<Zone>(id, None, call.labels_only()?)?;
    by_id(project, call, table::get::<Zone>)
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    let id = project.deletable::<Zone>(named(project, call)?.id)?.id;
    project.run(Job::new::<Zone>("delete_zone", id, move |project| remove(project, id)))
}

fn remove(project: &mut Project, id: Id) {
    project.zones.remove(id);
    project.rrsets.retain(|set| set.zone != id);
}
