//! The public addresses of servers and load balancers. Most come and go with their holder.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::Ipv4Net;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use crate::call::{Call, IdOrName, Reply};
use crate::catalogue::{Listed, Location};
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

/// Half of the benchmarking range; the other half is left to other clouds.
const IPV4_POOL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 16);

pub fn routes(routes: Routes) -> Routes {
    let routes = routes.readable::<PrimaryIp>().with_actions::<PrimaryIp>();
    routes.post("/primary_ips", create).put("/primary_ips/{id}", update).delete("/primary_ips/{id}", delete)
}

pub struct PrimaryIp {
    /// For IPv6, the first host of the /64.
    pub host: IpAddr,
    location: &'static Location,
    assignee: (&'static str, Option<Id>),
    auto_delete: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub enum Family {
    #[serde(rename = "ipv4")]
    V4,
    #[serde(rename = "ipv6")]
    V6,
}

impl Kind for PrimaryIp {
    const NAME: &'static str = "primary_ip";
    const QUOTA: usize = 1200;
    const FILTERS: &'static [&'static str] = &["name", "ip"];
    stored_in!(primary_ips);

    fn fields(ip: &Entry<Self>, project: &Project) -> Value {
        json!({
            "name": ip.name,
            "type": if ip.host.is_ipv4() { "ipv4" } else { "ipv6" },
            "ip": ip.text(),
            "dns_ptr": ip.reverse_name().map(|name| json!({"ip": ip.host, "dns_ptr": name})).as_slice(),
            "blocked": false,
            "location": ip.location.render(&project.stock),
            "protection": {"delete": ip.protected},
            "auto_delete": ip.auto_delete,
            "assignee_type": if ip.assignee.1.is_some() { ip.assignee.0 } else { "unassigned" },
            "assignee_id": ip.assignee.1,
        })
    }
}

/// An IPv4 address, or the IPv6 prefix whose first host this is.
pub fn address_text(host: IpAddr) -> String {
    match host {
        IpAddr::V4(host) => host.to_string(),
        IpAddr::V6(host) => format!("{}/64", Ipv6Addr::from_bits(host.to_bits() - 1)),
    }
}

impl PrimaryIp {
    pub fn text(&self) -> String {
        address_text(self.host)
    }

    pub fn reverse_name(&self) -> Option<String> {
        self.host.is_ipv4().then(|| format!("static.{}.clients.example", self.host))
    }
}

impl Project {
    pub fn public_ips(&self, assignee: Id) -> impl Iterator<Item = &Entry<PrimaryIp>> {
        self.primary_ips.iter().filter(move |ip| ip.assignee.1 == Some(assignee))
    }

    pub fn public_ip(&self, assignee: Id, family: Family) -> Option<&Entry<PrimaryIp>> {
        self.public_ips(assignee).find(|ip| ip.host.is_ipv4() == (family == Family::V4))
    }

    /// Gives the assignee a new address, unless it has one of that family.
    pub fn assign_public_ip<K: Kind>(&mut self, assignee: Id, family: Family, location: &'static Location) {
        if self.public_ip(assignee, family).is_none()
            && let Some(host) = self.free_host(family)
        {
            let ip = PrimaryIp { host, location, assignee: (K::NAME, Some(assignee)), auto_delete: true };
            let id = self.insert(String::new(), Labels::default(), ip);
            self.primary_ips.edit(id, |ip| ip.name = format!("primary_ip-{id}"));
        }
    }

    /// The lowest, so one that was just released goes to the next taker.
    fn free_host(&self, family: Family) -> Option<IpAddr> {
        let in_family = |v4: Ipv4Addr| match family {
            Family::V4 => IpAddr::V4(v4),
            Family::V6 => IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0x1c1e, v4.to_bits() as u16, 0, 0, 0, 1)),
        };
        let taken: std::collections::BTreeSet<_> = self.primary_ips.iter().map(|ip| ip.host).collect();
        IPV4_POOL.hosts().map(in_family).find(|host| !taken.contains(host))
    }

    pub fn release_public_ips(&mut self, assignee: Id) {
        self.primary_ips.retain(|ip| ip.assignee.1 != Some(assignee) || !ip.auto_delete);
        for id in self.primary_ips.ids(|ip| ip.assignee.1 == Some(assignee)) {
            self.primary_ips.edit(id, |ip| ip.assignee.1 = None);
        }
    }

    /// Whether a new server there can have this address.
    pub fn check_primary_ip(&self, requested: Option<Id>, family: Family, location: &Location) -> Result<()> {
        let Some(ip) = requested.map(|id| self.primary_ips.get(id)).transpose()? else { return Ok(()) };
        if ip.assignee.1.is_some() {
            return self.refuse_primary_ip(requested);
        }
        if ip.host.is_ipv4() != (family == Family::V4) {
            return Err(ApiError::new(412, "primary_ip_version_mismatch", "the primary IP is of the other type"));
        }
        if ip.location.name != location.name {
            return Err(ApiError::refused("primary_ip_datacenter_mismatch", "the primary IP is in another location"));
        }
        Ok(())
    }

    pub fn give_primary_ip(&mut self, id: Id, server: Id) {
        self.primary_ips.edit(id, |ip| ip.assignee.1 = Some(server));
    }

    /// Only servers take existing addresses here.
    pub fn refuse_primary_ip(&self, requested: Option<Id>) -> Result<()> {
        let Some(id) = requested else { return Ok(()) };
        self.primary_ips.get(id)?;
        Err(ApiError::refused("primary_ip_assigned", "the primary IP is already assigned"))
    }
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        r#type: Family,
        location: IdOrName,
        assignee_type: Option<String>,
        #[serde(default)]
        auto_delete: bool,
        #[serde(default)]
        labels: Labels,
    }
    let Request { name, r#type, location, assignee_type, auto_delete, labels } = call.json()?;
    require(assignee_type.is_none_or(|kind| kind == Server::NAME), "assignee_type", "must be one of: server")?;
    let location = Location::find(&location)?;
    project.admit::<PrimaryIp>(&name)?;
    let host = project.free_host(r#type).ok_or_else(|| ApiError::limit_exceeded(PrimaryIp::NAME))?;
    let id = project.insert(name, labels, PrimaryIp { host, location, assignee: (Server::NAME, None), auto_delete });
    Reply::created(json!({"primary_ip": project.render::<PrimaryIp>(id)?}))
}

fn update(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: Option<String>,
        labels: Option<Labels>,
        auto_delete: Option<bool>,
    }
    let Request { name, labels, auto_delete } = call.json()?;
    project.relabel::<PrimaryIp>(call.id, name, labels)?;
    project.primary_ips.edit(call.id, |ip| ip.auto_delete = auto_delete.unwrap_or(ip.auto_delete));
    table::get::<PrimaryIp>(project, call)
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    if project.primary_ips.get(call.id)?.assignee.1.is_some() {
        return Err(ApiError::refused(
            "must_be_unassigned",
            "the primary IP must be unassigned before it can be deleted",
        ));
    }
    project.primary_ips.remove(call.id);
    Reply::empty()
}
