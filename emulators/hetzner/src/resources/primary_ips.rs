//! The public addresses that come and go with a server or load balancer.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::Ipv4Net;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, Reply};
use crate::catalogue::{Listed, Location};
use crate::error::{ApiError, Result};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{Entry, Id, Kind, stored_in};

/// Half of the benchmarking range; the other half is left to other clouds.
const IPV4_POOL: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 16);

pub fn routes(routes: Routes) -> Routes {
    routes.readable::<PrimaryIp>().with_actions::<PrimaryIp>().delete("/primary_ips/{id}", delete)
}

pub struct PrimaryIp {
    /// For IPv6, the first host of the /64.
    pub host: IpAddr,
    location: &'static Location,
    assignee: (&'static str, Id),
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
            "auto_delete": true,
            "assignee_type": ip.assignee.0,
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
        self.primary_ips.iter().filter(move |ip| ip.assignee.1 == assignee)
    }

    pub fn public_ip(&self, assignee: Id, family: Family) -> Option<&Entry<PrimaryIp>> {
        self.public_ips(assignee).find(|ip| ip.host.is_ipv4() == (family == Family::V4))
    }

    /// Takes the lowest free address, so one that was just released goes to the next taker.
    pub fn assign_public_ip<K: Kind>(&mut self, assignee: Id, family: Family, location: &'static Location) {
        let in_family = |v4: Ipv4Addr| match family {
            Family::V4 => IpAddr::V4(v4),
            Family::V6 => IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0x1c1e, v4.to_bits() as u16, 0, 0, 0, 1)),
        };
        let taken: std::collections::BTreeSet<_> = self.primary_ips.iter().map(|ip| ip.host).collect();
        if let Some(host) = IPV4_POOL.hosts().map(in_family).find(|host| !taken.contains(host)) {
            let ip = PrimaryIp { host, location, assignee: (K::NAME, assignee) };
            let id = self.insert(String::new(), Labels::default(), ip);
            self.primary_ips.edit(id, |ip| ip.name = format!("primary_ip-{id}"));
        }
    }

    pub fn release_public_ips(&mut self, assignee: Id) {
        self.primary_ips.retain(|ip| ip.assignee.1 != assignee);
    }

    /// Every primary IP here has an assignee, so a create that names one is always refused.
    pub fn refuse_primary_ip(&self, requested: Option<Id>) -> Result<()> {
        let Some(id) = requested else { return Ok(()) };
        self.primary_ips.get(id)?;
        Err(ApiError::refused("primary_ip_assigned", "the primary IP is already assigned"))
    }
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    project.primary_ips.get(call.id)?;
    Err(ApiError::refused("must_be_unassigned", "the primary IP must be unassigned before it can be deleted"))
}
