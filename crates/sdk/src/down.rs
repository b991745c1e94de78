use std::path::PathBuf;

use serde::Serialize;
use talos_cloud_core::{ClusterId, Error, ErrorClass, Result};
use talos_cloud_engine::{Change, Destroyed, Extras, Kept};
use talos_cloud_store::{Location, Locked};

use crate::adopt::Heritage;
use crate::cloud::Cloud;
use crate::{Cancel, Cluster};

/// What `down` deletes besides the cluster. The default is nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DownOptions {
    /// Deletes the cached Talos images too, which other clusters in the account would otherwise reuse.
    pub images: bool,
    /// Deletes the data volumes too, which the next cluster of this name would otherwise take over.
    pub volumes: bool,
    /// Deletes the cluster with this id, for when its state is lost.
    pub cluster_id: Option<ClusterId>,
}

/// A deletion that is planned and holds the state's lock. It needs nothing from the cluster's nodes.
#[must_use = "nothing changes until it is applied"]
pub struct Down {
    cloud: Cloud,
    lock: Locked,
    cancel: Cancel,
    has_state: bool,
    /// The folder from its adoption, which describes no later cluster of its name.
    heritage: Option<PathBuf>,
    extras: Extras,
    changes: Vec<Change>,
}

/// What a run of `down` came to.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Deleted {
    /// It has more than the plan if the cluster's controllers were busy meanwhile.
    pub deleted: Vec<Change>,
    /// What stays, with any cost that it has.
    pub kept: Vec<Kept>,
    /// Where the deleted cluster's keys were set aside.
    pub retired_state: Option<Location>,
}

impl Cluster {
    /// Plans the deletion of everything that carries this cluster's id, or that its controllers provably made.
    pub async fn down(&self, options: DownOptions) -> Result<Down> {
        let spec = self.definition.spec();
        if spec.deletion_protection {
            let error = Error::refused(format!("the cluster {} is protected from deletion", spec.name));
            return Err(error
                .at(spec.place_of(&["deletionProtection"]))
                .with_hint("take that key out of the file first"));
        }
        let lock = self.lock_state().await?;
        let state = match (self.load_state().await, &options.cluster_id) {
            (state, None) => state?,
            // A damaged state is passed over and left as it is. One that is only out of reach may be this cluster's.
            (Err(error), Some(_)) if error.class() == ErrorClass::Refused => None,
            (state, Some(id)) => state?.filter(|state| state.id == *id),
        };
        let mut cloud = match &options.cluster_id {
            Some(id) => self.cancel.guard(self.observe_as(Some(id), state.as_ref())).await?,
            None => self.cancel.guard(self.observe(state.as_ref())).await?,
        };
        if let Some(other) = cloud.namesakes.first() {
            let id = other.owner.as_ref().map_or("none", ClusterId::as_str);
            self.events.warn(format!("another cluster of this name (id {id}) exists, and is left alone"));
        }
        cloud.observed = cloud.engine.with_unwatched(cloud.observed).await?;
        cloud.provider.left_alone().into_iter().for_each(|remark| self.events.warn(remark));
        let extras = Extras { cached: options.images, data: options.volumes };
        let changes = cloud.engine.plan_destroy(&cloud.observed, extras);
        let heritage = self.definition.heritage.as_ref().zip(state.as_ref());
        let heritage = heritage.filter(|(it, state)| it.came_with(state)).map(|(it, _)| it.folder.clone());
        Ok(Down { has_state: state.is_some(), heritage, cloud, lock, cancel: self.cancel.clone(), extras, changes })
    }
}

impl Down {
    /// What [`apply`](Self::apply) will delete.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Deletes it all, and sets the state aside.
    pub async fn apply(self) -> Result<Deleted> {
        let outcome = self.cancel.guard(self.lock.while_held(self.delete())).await;
        self.lock.release().await;
        outcome
    }

    async fn delete(&self) -> Result<Deleted> {
        let Cloud { engine, observed, id, .. } = &self.cloud;
        let Destroyed { deleted, kept } = engine.destroy(observed, self.extras).await?;
        self.heritage.iter().try_for_each(|folder| Heritage::set_aside(folder, "deleted").map(drop))?;
        let retired_state = if self.has_state { Some(self.lock.retire(id).await?) } else { None };
        Ok(Deleted { deleted, kept, retired_state })
    }
}
