//! A node's disks: its system disk, an overlay of an image, and its data disks, which outlive the cluster.

use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Found, Lifetime, NodeName, Progress, Resource, Result};

use crate::host::{Backing, Host, Volume, written};
use crate::marks::Part;

pub type SystemDisks = Disks<false>;
pub type DataDisks = Disks<true>;

pub struct Disks<const DATA: bool>(pub Arc<Host>);

#[derive(Clone)]
pub struct DiskSpec {
    pub node: NodeName,
    pub part: Part,
    /// The least that it must hold. No disk is ever shrunk.
    pub bytes: u64,
    /// Only for a system disk that has yet to be made.
    pub image: Option<Backing>,
    /// libvirt can grow it only then.
    pub is_node_off: bool,
}

/// A data disk's name in plans.
pub fn data_disk_name(node: &str, disk: &str) -> String {
    format!("{node}/{disk}")
}

#[async_trait]
impl<const DATA: bool> Resource for Disks<DATA> {
    const KIND: &'static str = if DATA { "data-disk" } else { "system-disk" };
    const LIFETIME: Lifetime = if DATA { Lifetime::Data } else { Lifetime::Cluster };
    type Spec = DiskSpec;
    type State = Volume;

    async fn list(&self) -> Result<Vec<Found<Volume>>> {
        let (owner, names) = (&self.0.owner, self.0.volume_names().await?);
        // A data disk belongs to whichever cluster of this name has that node at present.
        let user_of = |node: &str| {
            names.iter().find_map(|name| match Part::of_volume(&owner.name, name)? {
                (other, Part::System(id)) if other == node && id != owner.id => Some(id),
                _ => None,
            })
        };
        let select = |name: &str| match Part::of_volume(&owner.name, name)? {
            (node, Part::System(id)) if !DATA => Some((node.to_owned(), Some(id))),
            (node, Part::Data(disk)) if DATA => {
                Some((data_disk_name(node, &disk), user_of(node).or(Some(owner.id.clone()))))
            }
            _ => None,
        };
        self.0.volumes(&names, select).await
    }

    fn diff(&self, spec: &DiskSpec, volume: &Volume) -> Diff {
        if volume.capacity.value >= spec.bytes || !spec.is_node_off {
            return Diff::Same;
        }
        Diff::Update(format!("it grows from {} to {} GiB", volume.capacity.value >> 30, spec.bytes >> 30))
    }

    async fn create(&self, _: &str, spec: &DiskSpec, _: &Progress) -> Result<Volume> {
        let name = spec.part.volume_name(&self.0.owner.name, spec.node.as_str());
        self.0.create_disk(&name, spec.bytes, spec.image.as_ref()).await?;
        written(self.0.volume(&name).await?)
    }

    async fn update(&self, spec: &DiskSpec, volume: &Volume, _: &Progress) -> Result<Volume> {
        let (host, bytes) = (&self.0, spec.bytes.to_string());
        host.virsh.write(&["vol-resize", "--pool", &host.pool, "--vol", &volume.name, "--capacity", &bytes]).await?;
        written(host.volume(&volume.name).await?)
    }

    fn loss(&self, volume: &Volume) -> String {
        if DATA { format!("all the data in {}", volume.target.path) } else { String::new() }
    }

    async fn delete(&self, volume: &Volume, _: &Progress) -> Result<()> {
        self.0.delete_volume(&volume.name).await
    }
}
