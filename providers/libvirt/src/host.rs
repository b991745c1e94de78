//! One libvirt host as one cluster sees it, and the volumes in that cluster's storage pool.

use futures::future::try_join_all;
use serde::Deserialize;
use talos_cloud_core::{ClusterId, Error, ErrorClass, Found, Owner, Result};
use talos_cloud_http::Dialer;
use tokio::io::AsyncRead;

use crate::image_file::Format;
use crate::virsh::{Subject, Virsh};
use crate::xml::{Element, Location, Text, element};

pub struct Host {
    pub virsh: Virsh,
    pub dialer: Dialer,
    pub owner: Owner,
    pub pool: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    /// In bytes, as a guest sees it.
    pub capacity: Text<u64>,
    /// The length of its file.
    #[serde(default)]
    pub physical: Text<u64>,
    pub target: Location,
    pub backing_store: Option<Location>,
}

/// The file that an overlay is built on.
#[derive(Clone)]
pub struct Backing {
    pub path: String,
    pub format: Format,
}

impl Host {
    /// A pool that is missing or stopped has none.
    pub async fn volume_names(&self) -> Result<Vec<String>> {
        if !self.virsh.is_active(Subject::Pool, &self.pool).await? {
            return Ok(Vec::new());
        }
        let lines = self.virsh.read_lines(&["vol-list", "--pool", &self.pool]).await?;
        // A name may have spaces, but no slash. The path follows it.
        Ok(lines.iter().filter_map(|line| Some(line.split_once(" /")?.0.trim().to_owned())).collect())
    }

    pub async fn volume(&self, name: &str) -> Result<Option<Volume>> {
        self.virsh.read_xml(&["vol-dumpxml", "--pool", &self.pool, "--vol", name]).await
    }

    /// Describes the volumes that `select` gives a resource's name and an owner.
    pub async fn volumes(
        &self,
        names: &[String],
        select: impl Fn(&str) -> Option<(String, Option<ClusterId>)>,
    ) -> Result<Vec<Found<Volume>>> {
        let mut looks = Vec::new();
        for volume in names {
            let Some((name, owner)) = select(volume) else { continue };
            looks.push(async move { Ok(self.volume(volume).await?.map(|state| Found::new(name, owner, state))) });
        }
        try_join_all(looks).await.map(|found| found.into_iter().flatten().collect())
    }

    /// A sparse qcow2 file, on top of an image if there is one.
    pub async fn create_disk(&self, name: &str, bytes: u64, image: Option<&Backing>) -> Result<()> {
        let backing = image.map(|Backing { path, format }| {
            element("backingStore").child(element("path").text(path)).child(format_element(*format))
        });
        // The older qcow2 that libvirt makes by default cannot give back what a guest discards.
        let target = target(Format::Qcow2).child(element("compat").text("1.1"));
        self.create_volume(name, definition(name, bytes).child(target).children(backing)).await
    }

    /// It starts with no length, so its length tells how far an upload came.
    pub async fn create_empty_volume(&self, name: &str) -> Result<()> {
        self.create_volume(name, definition(name, 0).child(target(Format::Raw))).await
    }

    /// Not `vol-create-as`, which pastes its arguments into XML as they are.
    async fn create_volume(&self, name: &str, definition: Element) -> Result<()> {
        let created = self.virsh.send(&["vol-create", "--pool", &self.pool], definition.to_xml()?.as_bytes()).await;
        match created {
            // A name that is taken but is no volume's: someone has deleted or restored the file behind libvirt's back.
            Err(error) if error.class() == ErrorClass::Conflict && self.volume(name).await?.is_none() => {
                self.virsh.write(&["pool-refresh", "--pool", &self.pool]).await?;
                Err(error)
            }
            // A stopped pool had hidden it, and the daemon says so in its host's language.
            Err(error) if !error.class().may_pass() && self.volume(name).await.is_ok_and(|it| it.is_some()) => {
                Err(error.with_class(ErrorClass::Conflict))
            }
            created => created,
        }
    }

    pub async fn upload(&self, name: &str, content: impl AsyncRead + Unpin) -> Result<Volume> {
        self.virsh.send(&["vol-upload", "--pool", &self.pool, "--vol", name], content).await?;
        written(self.volume(name).await?)
    }

    pub async fn delete_volume(&self, name: &str) -> Result<()> {
        self.virsh.remove(&["vol-delete", "--pool", &self.pool, "--vol", name]).await
    }
}

fn definition(name: &str, bytes: u64) -> Element {
    let parts = [element("name").text(name), element("capacity").text(bytes), element("allocation").text(0)];
    element("volume").children(parts)
}

fn target(format: Format) -> Element {
    element("target").child(format_element(format)).child(element("permissions").child(element("mode").text("0600")))
}

fn format_element(format: Format) -> Element {
    element("format").set("type", format.as_str())
}

/// The state of something that has just been written.
pub fn written<State>(state: Option<State>) -> Result<State> {
    state.ok_or_else(|| Error::transient("it vanished as soon as it was written"))
}
