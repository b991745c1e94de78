use std::net::Ipv4Addr;
use std::sync::Arc;

use russh::keys::PublicKey;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::primary_ips::Family;
use super::{Attachment, Disk, Image, PlacementGroup, server_create};
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::catalogue::{INCLUDED_TRAFFIC, Listed, Location, ServerType};
use crate::error::{Result, require};
use crate::labels::is_hostname;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Server>()
        .with_actions::<Server>()
        .post("/servers", server_create::create)
        .put("/servers/{id}", table::update::<Server>)
        .delete("/servers/{id}", delete)
}

pub struct Server {
    pub server_type: &'static ServerType,
    pub location: &'static Location,
    pub image: Id,
    pub disk: Disk,
    pub user_data: Option<String>,
    pub families: Vec<Family>,
    pub networks: Vec<Attachment>,
    pub placement_group: Option<Id>,
    /// What is running; `None` while the power is off.
    pub boot: Option<Boot>,
    pub boots: u64,
    /// The status to show while an action changes it.
    pub transition: Option<&'static str>,
    /// The keys that the rescue system will admit on the next boot, and when that offer lapses.
    pub rescue: Option<(Arc<[PublicKey]>, Instant)>,
}

#[derive(Clone)]
pub enum Boot {
    Disk,
    Rescue { keys: Arc<[PublicKey]> },
}

impl Kind for Server {
    const NAME: &'static str = "server";
    /// A hundred nodes and a snapshot builder for each architecture.
    const QUOTA: usize = 500;
    const FILTERS: &'static [&'static str] = &["name", "status"];
    stored_in!(servers);

    fn fields(server: &Entry<Self>, project: &Project) -> Value {
        let private_net = server.attached().map(|place| {
            let [_, a, b, c] = place.ip.octets();
            let mac_address = format!("86:00:00:{a:02x}:{b:02x}:{c:02x}");
            json!({"network": place.network, "ip": place.ip, "alias_ips": place.aliases, "mac_address": mac_address})
        });
        let balancers = project.balancers.ids(|balancer| balancer.backends(project).any(|(id, _)| id == server.id));
        json!({
            "name": server.name,
            "status": server.transition.unwrap_or(if server.boot.is_some() { "running" } else { "off" }),
            "public_net": public_net(server.id, project),
            "private_net": private_net.collect::<Value>(),
            "server_type": server.server_type.render(&project.stock),
            "location": server.location.render(&project.stock),
            "image": project.render::<Image>(server.image).ok(),
            "iso": null,
            "rescue_enabled": server.rescue.as_ref().is_some_and(|(_, lapses)| Instant::now() < *lapses),
            "locked": project.actions.is_locked(server.id),
            "backup_window": null,
            "outgoing_traffic": null,
            "ingoing_traffic": null,
            "included_traffic": INCLUDED_TRAFFIC,
            "protection": {"delete": server.protected, "rebuild": server.protected},
            "volumes": project.volumes.ids(|volume| volume.server == Some(server.id)),
            "load_balancers": balancers,
            "primary_disk_size": server.server_type.disk,
            "placement_group": server.placement_group.and_then(|id| project.render::<PlacementGroup>(id).ok()),
        })
    }

    fn check_name(name: &str) -> Result<()> {
        require(is_hostname(name), "name", "must be a valid hostname")
    }
}

fn public_net(server: Id, project: &Project) -> Value {
    let address = |family| {
        let ip = project.public_ip(server, family)?;
        let dns_ptr = ip.reverse_name().map_or(json!([]), Value::from);
        Some(json!({"id": ip.id, "ip": ip.text(), "blocked": false, "dns_ptr": dns_ptr}))
    };
    let firewalls =
        project.firewalls.iter().filter_map(|it| Some(json!({"id": it.id, "status": it.status_on(server)?})));
    json!({
        "ipv4": address(Family::V4),
        "ipv6": address(Family::V6),
        "floating_ips": project.floating_ips.ids(|ip| ip.server == Some(server)),
        "firewalls": firewalls.collect::<Value>(),
    })
}

impl Server {
    pub fn is_public(&self) -> bool {
        !self.families.is_empty()
    }

    pub fn attached(&self) -> impl Iterator<Item = &Attachment> {
        self.networks.iter().filter(|place| place.ready)
    }

    pub fn set_aliases(&mut self, network: Id, aliases: Vec<Ipv4Addr>) {
        if let Some(place) = self.networks.iter_mut().find(|place| place.network == network) {
            place.aliases = aliases;
        }
    }

    /// Boots, into the rescue system if that was enabled. It lasts for one boot.
    pub fn start(&mut self) {
        let rescue = self.rescue.take().filter(|(_, lapses)| Instant::now() < *lapses);
        self.boot = Some(rescue.map_or(Boot::Disk, |(keys, _)| Boot::Rescue { keys }));
        self.boots += 1;
    }
}

impl Project {
    pub fn remove_server(&mut self, id: Id) {
        self.servers.remove(id);
        self.release_public_ips(id);
        self.floating_ips.iter_mut().filter(|ip| ip.server == Some(id)).for_each(|ip| ip.server = None);
        self.volumes.iter_mut().filter(|volume| volume.server == Some(id)).for_each(|volume| volume.server = None);
        self.balancers.iter_mut().for_each(|balancer| balancer.forget_server(id));
        self.rematch_firewalls_later();
    }
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    let id = project.deletable::<Server>(call.id)?.id;
    project.servers.get_mut(id)?.transition = Some("deleting");
    let job = Job::new::<Server>("delete_server", id, move |project| project.remove_server(id))
        .or_else(move |project| project.servers.edit(id, |server| server.transition = None));
    let action = project.start(job);
    Reply::ok(json!({"action": project.actions.render(action)}))
}
