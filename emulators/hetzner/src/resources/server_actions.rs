//! Power, the rescue system, private networks and protection.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::attachments::{self, AttachRequest, DetachRequest};
use super::{Attachment, Boot, Disk, Network, Server};
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::project::Project;
use crate::random_text;
use crate::routes::Routes;
use crate::table::{self, Id};

const RESCUE_LAPSES_AFTER: Duration = Duration::from_secs(3600);
const MOST_NETWORKS: usize = 3;

pub fn routes(routes: Routes) -> Routes {
    routes
        .post("/servers/{id}/actions/poweron", poweron)
        .post("/servers/{id}/actions/poweroff", poweroff)
        .post("/servers/{id}/actions/reset", reset)
        .post("/servers/{id}/actions/shutdown", |project, call| press(project, call, Acpi::Shutdown))
        .post("/servers/{id}/actions/reboot", |project, call| press(project, call, Acpi::Reboot))
        .post("/servers/{id}/actions/enable_rescue", enable_rescue)
        .post("/servers/{id}/actions/disable_rescue", disable_rescue)
        .post("/servers/{id}/actions/attach_to_network", attach_to_network)
        .post("/servers/{id}/actions/detach_from_network", detach_from_network)
        .post("/servers/{id}/actions/change_alias_ips", change_alias_ips)
        .post("/servers/{id}/actions/change_protection", change_protection)
}

/// An action that ends the server's transitional status, whether or not it succeeds.
fn transition(command: &'static str, id: Id, change: fn(&mut Server)) -> Job {
    let job = Job::changing::<Server>(command, id, move |server| {
        server.transition = None;
        change(server);
    });
    job.or_else(move |project| project.servers.edit(id, |server| server.transition = None))
}

pub fn power_on(id: Id) -> Job {
    transition("start_server", id, |server| {
        if server.boot.is_none() {
            server.start();
        }
    })
}

pub fn check_interfaces(server: &Server) -> Result<()> {
    let connected = server.is_public() || !server.networks.is_empty();
    require(connected, "public_net", "a server needs a public or private network interface to start")
}

fn poweron(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    check_interfaces(project.idle::<Server>(call.id)?)?;
    project.servers.edit(call.id, |server| server.transition = server.boot.is_none().then_some("starting"));
    project.run(power_on(call.id))
}

fn poweroff(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    project.idle::<Server>(call.id)?;
    project.servers.edit(call.id, |server| server.transition = server.boot.is_some().then_some("stopping"));
    project.run(transition("stop_server", call.id, |server| server.boot = None))
}

fn reset(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    check_interfaces(project.idle::<Server>(call.id)?)?;
    project.run(transition("reset_server", call.id, Server::start))
}

#[derive(Clone, Copy)]
pub enum Acpi {
    Shutdown,
    Reboot,
}

/// The action ends once the request is sent. What the server makes of it comes later.
fn press(project: &mut Project, call: &Call, request: Acpi) -> Result<Reply> {
    call.refuse_fields()?;
    let id = project.idle::<Server>(call.id)?.id;
    let command = match request {
        Acpi::Shutdown => "shutdown_server",
        Acpi::Reboot => "reboot_server",
    };
    project.run(Job::new::<Server>(command, id, move |project| project.ask_operating_system(id, request)))
}

impl Project {
    pub fn ask_operating_system(&mut self, id: Id, request: Acpi) {
        let Ok(asked_boot) = self.servers.get(id).map(|server| server.boots) else { return };
        self.after(self.options.shutdown_delay, move |project| {
            project.servers.edit(id, |server| {
                let listens = match server.boot {
                    Some(Boot::Rescue { .. }) => true,
                    Some(Boot::Disk) => server.disk != Disk::Unbootable,
                    None => false,
                };
                match request {
                    _ if !listens || server.boots != asked_boot => {}
                    Acpi::Shutdown => server.boot = None,
                    Acpi::Reboot => server.start(),
                }
            });
        });
    }
}

fn enable_rescue(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        r#type: Option<String>,
        #[serde(default)]
        ssh_keys: Vec<Id>,
    }
    let request: Request = call.json()?;
    require(request.r#type.is_none_or(|kind| kind == "linux64"), "type", "must be one of: linux64")?;
    project.idle::<Server>(call.id)?;
    let keys = request.ssh_keys.iter().map(|id| Ok(project.ssh_keys.get(*id)?.key.clone())).collect::<Result<_>>()?;
    let rescue = Some((keys, Instant::now() + RESCUE_LAPSES_AFTER));
    let action = project.start(Job::changing::<Server>("enable_rescue", call.id, move |server| server.rescue = rescue));
    Reply::created(json!({"root_password": random_text(20), "action": project.actions.render(action)}))
}

fn disable_rescue(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    project.idle::<Server>(call.id)?;
    project.run(Job::changing::<Server>("disable_rescue", call.id, |server| server.rescue = None))
}

/// Where the server would sit in the network that it asks to join.
pub fn place(project: &Project, server: &Server, request: AttachRequest) -> Result<Attachment> {
    let wanted = project.networks.get(request.network)?;
    for joined in server.networks.iter().filter_map(|place| project.networks.get(place.network).ok()) {
        if joined.id == wanted.id {
            return Err(ApiError::refused("server_already_attached", "the server is already attached to the network"));
        }
        if joined.overlaps(wanted) {
            return Err(ApiError::refused("networks_overlap", "the network overlaps with one of the server's"));
        }
    }
    if server.networks.len() >= MOST_NETWORKS {
        return Err(ApiError::limit_exceeded("networks_per_server"));
    }
    attachments::check_room_for_server(project, wanted.id)?;
    attachments::allocate(project, request, server.location)
}

/// The action that makes a reserved place in a network usable.
pub fn attachment(id: Id, network: Id) -> Job {
    let job = Job::changing::<Server>("attach_to_network", id, move |server| {
        server.networks.iter_mut().filter(|place| place.network == network).for_each(|place| place.ready = true);
    });
    job.mentioning::<Network>(network).or_else(move |project| leave(project, id, network))
}

fn leave(project: &mut Project, id: Id, network: Id) {
    project.servers.edit(id, |server| server.networks.retain(|place| place.network != network));
}

fn attach_to_network(project: &mut Project, call: &Call) -> Result<Reply> {
    let place = place(project, project.idle::<Server>(call.id)?, call.json()?)?;
    let job = attachment(call.id, place.network);
    project.servers.get_mut(call.id)?.networks.push(place);
    project.run(job)
}

fn detach_from_network(project: &mut Project, call: &Call) -> Result<Reply> {
    let DetachRequest { network } = call.json()?;
    let id = call.id;
    if project.idle::<Server>(id)?.attached().all(|place| place.network != network) {
        return Err(attachments::not_attached());
    }
    let job = Job::new::<Server>("detach_from_network", id, move |project| leave(project, id, network));
    project.run(job.mentioning::<Network>(network))
}

fn change_alias_ips(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        network: Id,
        alias_ips: Vec<Ipv4Addr>,
    }
    let Request { network, alias_ips } = call.json()?;
    attachments::check_aliases(project, project.idle::<Server>(call.id)?, network, &alias_ips)?;
    let job = Job::changing::<Server>("change_alias_ips", call.id, move |it| it.set_aliases(network, alias_ips));
    project.run(job.mentioning::<Network>(network))
}

fn change_protection(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        delete: Option<bool>,
        rebuild: Option<bool>,
    }
    let Request { delete, rebuild } = call.json()?;
    require(delete == rebuild, "rebuild", "must have the same value as delete")?;
    table::protect::<Server>(project, call.id, delete)
}
