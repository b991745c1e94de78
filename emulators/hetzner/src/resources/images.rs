use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::catalogue::ServerType;
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Image>()
        .with_actions::<Image>()
        .put("/images/{id}", update)
        .delete("/images/{id}", delete)
        .post("/images/{id}/actions/change_protection", table::change_protection::<Image>)
        .post("/servers/{id}/actions/create_image", create)
}

/// What a server's disk, or an image of it, holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Disk {
    /// A distribution from a system image.
    Linux,
    /// Talos for this platform and the server's architecture.
    Talos(talos_cloud_emulator_world::Image),
    Unbootable,
}

/// The entry's name is a system image's name, or a snapshot's description.
pub struct Image {
    pub disk: Disk,
    architecture: &'static str,
    disk_size: u32,
    available: bool,
    /// The id and name of the server that a snapshot was taken of.
    source: Option<(Id, String)>,
}

impl Kind for Image {
    const NAME: &'static str = "image";
    const QUOTA: usize = 30;
    const FILTERS: &'static [&'static str] = &["name", "type", "status", "architecture", "bound_to"];
    stored_in!(images);

    fn fields(image: &Entry<Self>, _: &Project) -> Value {
        let snapshot = image.made_by_client();
        let name = (!snapshot).then_some(&image.name);
        let (flavor, version) = name.and_then(|name| name.split_once('-')).unzip();
        json!({
            "type": if snapshot { "snapshot" } else { "system" },
            "status": if image.available { "available" } else { "creating" },
            "name": name,
            "description": image.name,
            "image_size": (snapshot && image.available).then_some(0.24),
            "disk_size": image.disk_size,
            "created_from": image.source.as_ref().map(|(id, name)| json!({"id": id, "name": name})),
            "bound_to": null,
            "os_flavor": flavor.unwrap_or("unknown"),
            "os_version": version,
            "rapid_deploy": !snapshot,
            "protection": {"delete": image.protected},
            "deprecation": null,
            "deleted": null,
            "architecture": image.architecture,
        })
    }

    fn made_by_client(&self) -> bool {
        self.source.is_some()
    }
}

impl Image {
    /// A snapshot that fits every server type of its architecture.
    pub fn of_talos(talos: talos_cloud_emulator_world::Image) -> Self {
        let architecture = if talos.arch == talos_cloud_emulator_world::Arch::Arm64 { "arm" } else { "x86" };
        let source = Some((1, "builder".to_owned()));
        Self { disk: Disk::Talos(talos), architecture, disk_size: 40, available: true, source }
    }
}

pub fn add_system_images(project: &mut Project) {
    let names = ["alma-9", "centos-stream-9", "debian-12", "debian-13", "rocky-9", "ubuntu-22.04", "ubuntu-24.04"];
    for name in names {
        for architecture in ["x86", "arm"] {
            let image = Image { disk: Disk::Linux, architecture, disk_size: 5, available: true, source: None };
            project.insert(name.to_owned(), Labels::default(), image);
        }
    }
}

/// The image that a new server of this type is asked to start from.
pub fn choose<'a>(project: &'a Project, id_or_name: &str, server_type: &ServerType) -> Result<&'a Entry<Image>> {
    let fits = |image: &Entry<Image>| image.architecture == server_type.architecture();
    let named = |image: &Entry<Image>| !image.made_by_client() && image.name == id_or_name && fits(image);
    let image = project.images.iter().find(|image| id_or_name.parse() == Ok(image.id) || named(image));
    let image = image.ok_or_else(|| ApiError::invalid("image", "image not found"))?;
    require(image.available, "image", "image is not available yet")?;
    require(fits(image), "image", "image and server type have different architectures")?;
    require(image.disk_size <= server_type.disk, "image", "image disk is bigger than server type disk")?;
    Ok(image)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    description: Option<String>,
    r#type: Option<String>,
    labels: Option<Labels>,
}

impl Request {
    fn read(call: &Call) -> Result<Self> {
        let request: Self = call.json()?;
        require(request.r#type.as_ref().is_none_or(|kind| kind == "snapshot"), "type", "backups are not enabled")?;
        Ok(request)
    }
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    let request = Request::read(call)?;
    let server = project.idle::<Server>(call.id)?;
    project.check_quota::<Image>(1)?;
    let description = request.description.unwrap_or_else(|| format!("snapshot of {}", server.name));
    let image = Image {
        disk: server.disk.clone(),
        architecture: server.server_type.architecture(),
        disk_size: server.server_type.disk,
        available: false,
        source: Some((server.id, server.name.clone())),
    };
    let id = project.insert(description, request.labels.unwrap_or_default(), image);
    let job = Job::changing::<Image>("create_image", id, |image| image.available = true)
        .locking::<Server>(call.id)
        .lasting(project.options.image_factor)
        .or_else(move |project| project.images.remove(id));
    let action = project.start(job);
    Reply::created(json!({"image": project.render::<Image>(id)?, "action": project.actions.render(action)}))
}

fn update(project: &mut Project, call: &Call) -> Result<Reply> {
    let request = Request::read(call)?;
    let image = snapshot(project, call.id)?;
    if let Some(description) = request.description {
        image.name = description;
    }
    if let Some(labels) = request.labels {
        image.labels = labels;
    }
    table::get::<Image>(project, call)
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    snapshot(project, call.id)?;
    project.deletable::<Image>(call.id)?;
    project.images.remove(call.id);
    Reply::empty()
}

fn snapshot(project: &mut Project, id: Id) -> Result<&mut Entry<Image>> {
    let image = Some(project.images.get_mut(id)?).filter(|image| image.made_by_client());
    image.ok_or_else(|| ApiError::new(403, "forbidden", "only snapshots and backups can be changed"))
}
