//! One libvirt host as one cluster sees it, and the volumes in that cluster's storage pool.

use futures::future::try_join_all;
use serde::Deserialize;
use talos_cloud_core::{ClusterId, Error, Found, Owner, Result};
use talos_cloud_http::Dialer;
use tokio::io::AsyncRead;

use crate::virsh::Virsh;
use crate::xml::{Location, Text};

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

impl Host {
    /// A pool that is missing or stopped has none.
    pub async fn volume_names(&self) -> Result<Vec<String>> {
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
            looks.push(async move { Ok(self.volume(volume).await?.map(|state| Found { name, owner, state })) });
        }
        try_join_all(looks).await.map(|found| found.into_iter().flatten().collect())
    }

    pub async fn create_volume(&self, name: &str, format: &str, bytes: u64, options: &[&str]) -> Result<()> {
        let bytes = bytes.to_string();
        let create = ["vol-create-as", "--pool", &self.pool, "--name", name, "--capacity", &bytes, "--format", format];
        self.virsh.write(&[&create, options].concat()).await
    }

    /// It starts with no length, so its length tells how far an upload came.
    pub async fn create_empty_volume(&self, name: &str) -> Result<()> {
        self.create_volume(name, "raw", 0, &[]).await
    }

    pub async fn upload(&self, name: &str, content: impl AsyncRead + Unpin) -> Result<Volume> {
        self.virsh.send(&["vol-upload", "--pool", &self.pool, "--vol", name], content).await?;
        written(self.volume(name).await?)
    }

    pub async fn delete_volume(&self, name: &str) -> Result<()> {
        self.virsh.remove(&["vol-delete", "--pool", &self.pool, "--vol", name]).await
    }
}

/// The state of something that has just been written.
pub fn written<State>(state: Option<State>) -> Result<State> {
    state.ok_or_else(|| Error::transient("it vanished as soon as it was written"))
}
