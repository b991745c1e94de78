use std::path::PathBuf;

use serde::Serialize;
use talos_cloud_core::{ClusterId, Result};
use talos_cloud_engine::{Change, LockedState};

use crate::Cluster;
use crate::cluster::Cloud;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DownOptions {
    /// Deletes the cached Talos images too, which other clusters in the account would otherwise reuse.
    pub images: bool,
    /// Deletes the cluster with this id, for when its state is lost.
    pub cluster_id: Option<ClusterId>,
}

/// A deletion that is planned and holds the state's lock. It needs nothing from the cluster's nodes.
pub struct Down {
    cloud: Cloud,
    lock: LockedState,
    has_state: bool,
    images: bool,
    changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Deleted {
    pub deleted: Vec<Change>,
    /// The cached images that stay, and are still billed.
    pub kept_images: Vec<String>,
    /// Where the deleted cluster's keys were set aside.
    pub retired_state: Option<PathBuf>,
}

impl Cluster {
    /// Plans the deletion of everything that carries this cluster's id.
    pub async fn down(&self, options: DownOptions) -> Result<Down> {
        let lock = self.state_file().lock()?;
        let stored_id = match self.load_state() {
            Err(_) if options.cluster_id.is_some() => None,
            state => state?.map(|state| state.id),
        };
        let cloud = self.observe(options.cluster_id.as_ref().or(stored_id.as_ref())).await?;
        if let Some(other) = cloud.namesakes.first() {
            let id = other.owner.as_ref().map_or("none", ClusterId::as_str);
            self.events.warn(format!("another cluster of this name (id {id}) exists, and is left alone"));
        }
        let changes = cloud.engine.plan_destroy(&cloud.observed, options.images);
        Ok(Down { has_state: stored_id.as_ref() == Some(&cloud.id), cloud, lock, images: options.images, changes })
    }
}

impl Down {
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub async fn apply(self) -> Result<Deleted> {
        let Cloud { engine, observed, id, .. } = &self.cloud;
        engine.destroy(observed, self.images).await?;
        let kept = engine.plan_destroy(observed, true).into_iter().filter(|change| !self.changes.contains(change));
        Ok(Deleted {
            kept_images: kept.map(|change| change.name).collect(),
            retired_state: self.has_state.then(|| self.lock.retire(id)).transpose()?,
            deleted: self.changes,
        })
    }
}
