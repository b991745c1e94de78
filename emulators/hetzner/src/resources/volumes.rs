//! Block storage. A volume outlives its server, and holds no data here.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use crate::actions::Job;
use crate::call::{Call, IdOrName, Reply};
use crate::catalogue::{Listed, Location};
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub const MOST_PER_SERVER: usize = 16;

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Volume>()
        .with_actions::<Volume>()
        .post("/volumes", create)
        .put("/volumes/{id}", table::update::<Volume>)
        .delete("/volumes/{id}", delete)
        .post("/volumes/{id}/actions/attach", attach)
        .post("/volumes/{id}/actions/detach", detach)
        .post("/volumes/{id}/actions/change_protection", table::change_protection::<Volume>)
}

pub struct Volume {
    pub server: Option<Id>,
    location: &'static Location,
    gigabytes: u32,
    format: Option<String>,
    available: bool,
}

/// The newer way to name a server.
#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
enum Assignee {
    Server { id: Id },
}

impl Kind for Volume {
    const NAME: &'static str = "volume";
    const QUOTA: usize = 500;
    const FILTERS: &'static [&'static str] = &["name", "status"];
    stored_in!(volumes);

    fn fields(volume: &Entry<Self>, project: &Project) -> Value {
        json!({
            "name": volume.name,
            "server": volume.server,
            "assignee": volume.server.map(|id| json!({"id": id, "type": "server"})),
            "location": volume.location.render(&project.stock),
            "size": volume.gigabytes,
            "linux_device": format!("/dev/disk/by-id/scsi-0HC_Volume_{}", volume.id),
            "protection": {"delete": volume.protected},
            "status": if volume.available { "available" } else { "creating" },
            "format": volume.format,
        })
    }

    fn check_name(name: &str) -> Result<()> {
        let alphanumeric = |c: char| c.is_ascii_alphanumeric();
        let valid = name.starts_with(alphanumeric)
            && name.ends_with(alphanumeric)
            && name.chars().all(|c| alphanumeric(c) || "-_.".contains(c));
        require(valid && name.len() <= 64, "name", "must be a valid volume name of at most 64 characters")
    }
}

/// Whether the volume can go to a server in `location`.
pub fn check_attachable(project: &Project, id: Id, location: &Location) -> Result<()> {
    let volume = project.idle::<Volume>(id)?;
    if volume.server.is_some() {
        return Err(ApiError::refused("volume_already_attached", "the volume is already attached to a server"));
    }
    require(volume.location.name == location.name, "server", "must be in the same location as the volume")
}

pub fn attachment(id: Id, server: Id) -> Job {
    let job = Job::new::<Volume>("attach_volume", id, move |project| {
        let server = project.servers.get(server).ok().map(|server| server.id);
        project.volumes.edit(id, |volume| volume.server = server);
    });
    job.locking::<Server>(server)
}

/// The location of a server that can take one more volume now.
fn check_server(project: &Project, id: Id) -> Result<&'static Location> {
    let server = project.idle::<Server>(id)?;
    if project.volumes.ids(|volume| volume.server == Some(id)).len() >= MOST_PER_SERVER {
        return Err(ApiError::limit_exceeded("volumes_per_server"));
    }
    Ok(server.location)
}

fn named_server(server: Option<Id>, assignee: Option<Assignee>) -> Result<Option<Id>> {
    require(server.is_none() || assignee.is_none(), "assignee", "cannot be combined with server")?;
    Ok(server.or(assignee.map(|Assignee::Server { id }| id)))
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        size: u32,
        location: Option<IdOrName>,
        server: Option<Id>,
        assignee: Option<Assignee>,
        automount: Option<bool>,
        format: Option<String>,
        #[serde(default)]
        labels: Labels,
    }
    let Request { name, size, location, server, assignee, automount, format, labels } = call.json()?;
    let server = named_server(server, assignee)?;
    require((10..=10240).contains(&size), "size", "must be between 10 and 10240")?;
    require(format.as_deref().is_none_or(|it| ["xfs", "ext4"].contains(&it)), "format", "must be one of: xfs, ext4")?;
    require(server.is_some() || automount != Some(true), "automount", "needs a server")?;
    let location = match (server, location) {
        (Some(server), None) => check_server(project, server)?,
        (None, Some(location)) => Location::find(&location)?,
        _ => return Err(ApiError::invalid("location", "exactly one of server and location must be given")),
    };
    project.admit::<Volume>(&name)?;
    let id = project.insert(name, labels, Volume { server: None, location, gigabytes: size, format, available: false });
    let job = Job::changing::<Volume>("create_volume", id, |volume| volume.available = true);
    let action = project.start(job.or_else(move |project| project.volumes.remove(id)));
    let next_action = server.map(|server| project.start(attachment(id, server).following(action)));
    Reply::created(json!({
        "volume": project.render::<Volume>(id)?,
        "action": project.actions.render(action),
        "next_actions": project.actions.render_all(next_action.as_slice()),
    }))
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    if project.deletable::<Volume>(call.id)?.server.is_some() {
        let message = format!("volume with ID '{}' is still attached to a server", call.id);
        return Err(ApiError::refused("service_error", message));
    }
    project.volumes.remove(call.id);
    Reply::empty()
}

fn attach(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        server: Option<Id>,
        assignee: Option<Assignee>,
        #[serde(rename = "automount")]
        _automount: Option<bool>,
    }
    let Request { server, assignee, .. } = call.json()?;
    let server = named_server(server, assignee)?.ok_or_else(|| ApiError::invalid("server", "is required"))?;
    check_attachable(project, call.id, check_server(project, server)?)?;
    project.run(attachment(call.id, server))
}

fn detach(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    let server = project.idle::<Volume>(call.id)?.server;
    let server = server.ok_or_else(|| ApiError::refused("service_error", "volume not attached to a server"))?;
    project.idle::<Server>(server)?;
    project
        .run(Job::changing::<Volume>("detach_volume", call.id, |volume| volume.server = None).locking::<Server>(server))
}
