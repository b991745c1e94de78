//! The default storage pool, which all clusters on a host share. A pool has no metadata: its name and folder mark it.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use talos_cloud_core::{Diff, Found, Lifetime, Progress, Resource, Result};

use crate::host::{Host, written};
use crate::marks::TOOL;
use crate::virsh::Subject;
use crate::xml::{Element, Location, element};

/// AppArmor and SELinux let QEMU read what is under /var/lib/libvirt/images.
pub const FOLDER: &str = "/var/lib/libvirt/images/talos-cloud";

pub struct Pools(pub Arc<Host>);

#[derive(Clone, Deserialize)]
pub struct Pool {
    #[serde(rename = "@type")]
    pub kind: String,
    #[serde(default)]
    target: Location,
    #[serde(skip)]
    pub is_active: bool,
    #[serde(skip)]
    volumes: usize,
}

impl Pool {
    pub fn is_at(&self, folder: &str) -> bool {
        self.kind == "dir" && self.target.path == folder
    }
}

pub async fn describe(host: &Host, name: &str) -> Result<Option<Pool>> {
    let Some(pool) = host.virsh.read_xml(&["pool-dumpxml", "--pool", name]).await? else { return Ok(None) };
    Ok(Some(Pool { is_active: host.virsh.is_active(Subject::Pool, name).await?, ..pool }))
}

pub fn definition(name: &str, folder: &str) -> Element {
    let target = element("target").child(element("path").text(folder));
    element("pool").set("type", "dir").child(element("name").text(name)).child(target)
}

#[async_trait]
impl Resource for Pools {
    const KIND: &'static str = "storage-pool";
    const LIFETIME: Lifetime = Lifetime::Cached;
    type Spec = ();
    type State = Pool;

    async fn list(&self) -> Result<Vec<Found<Pool>>> {
        let pool = if self.0.pool == TOOL { describe(&self.0, TOOL).await? } else { None };
        let Some(pool) = pool.filter(|pool| pool.is_at(FOLDER)) else { return Ok(Vec::new()) };
        let state = Pool { volumes: self.0.volume_names().await?.len(), ..pool };
        Ok(vec![Found::new(TOOL.to_owned(), None, state)])
    }

    fn diff(&self, (): &(), pool: &Pool) -> Diff {
        if pool.is_active { Diff::Same } else { Diff::Update("start it".to_owned()) }
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Pool> {
        self.0.virsh.send_xml("pool-define", &definition(TOOL, FOLDER)).await?;
        written(describe(&self.0, TOOL).await?)
    }

    async fn update(&self, (): &(), pool: &Pool, _: &Progress) -> Result<Pool> {
        // The start goes last, so that it stands for the rest.
        self.0.virsh.write(&["pool-autostart", "--pool", TOOL]).await?;
        self.0.virsh.write(&["pool-start", "--pool", TOOL, "--build"]).await?;
        Ok(Pool { is_active: true, ..pool.clone() })
    }

    fn needed_by(&self, pool: &Pool) -> Option<String> {
        (pool.volumes > 0).then(|| "the volumes that stay are in it".to_owned())
    }

    async fn delete(&self, _: &Pool, _: &Progress) -> Result<()> {
        let virsh = &self.0.virsh;
        virsh.stop(Subject::Pool, TOOL).await?;
        if let Err(refusal) = virsh.remove(&["pool-delete", "--pool", TOOL]).await {
            // Its folder holds files that libvirt had not listed, or is gone. Only in the first case does it start.
            match virsh.write(&["pool-start", "--pool", TOOL]).await {
                Ok(()) if self.0.volume_names().await?.is_empty() => return Err(refusal),
                Ok(()) => return Ok(()),
                Err(error) if error.class().may_pass() => return Err(error),
                Err(_) => {}
            }
        }
        virsh.remove(&["pool-undefine", "--pool", TOOL]).await
    }
}
