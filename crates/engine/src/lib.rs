//! Observes, plans and applies the resources that a provider declares, and keeps the cluster's state file.

mod apply;
mod plan;
mod state;
mod step;

use std::sync::Arc;

use futures::future::try_join_all;
pub use plan::{Change, Changes};
pub use state::{LockedState, StateFile};
use talos_cloud_core::{ClusterId, Events, Found, Kind, Lifetime, Observed, Pace, Result};

/// Acts on one cluster's resources, and on nothing else.
pub struct Engine {
    kinds: Vec<Arc<dyn Kind>>,
    owner: ClusterId,
    events: Events,
    pace: Pace,
}

/// What the cloud holds under a cluster's name.
pub struct Observation {
    pub ours: Observed,
    /// Marked with this cluster's name but not with its id.
    pub namesakes: Vec<Namesake>,
}

#[derive(Clone, Debug)]
pub struct Namesake {
    pub kind: &'static str,
    pub name: String,
    pub owner: Option<ClusterId>,
}

impl Engine {
    pub fn new(kinds: Vec<Arc<dyn Kind>>, owner: ClusterId, events: Events, pace: Pace) -> Self {
        Self { kinds, owner, events, pace }
    }

    pub async fn observe(&self) -> Result<Observation> {
        let lists = try_join_all(self.kinds.iter().map(|kind| kind.list_erased())).await?;
        let mut observation = Observation { ours: Observed::default(), namesakes: Vec::new() };
        for (kind, list) in self.kinds.iter().zip(lists) {
            let (ours, others) = list.into_iter().partition::<Vec<_>, _>(|found| self.owns(kind.as_ref(), found));
            observation.ours.insert(kind.name(), ours);
            let namesake = |Found { name, owner, .. }| Namesake { kind: kind.name(), name, owner };
            observation.namesakes.extend(others.into_iter().map(namesake));
        }
        Ok(observation)
    }

    fn owns<State>(&self, kind: &dyn Kind, found: &Found<State>) -> bool {
        kind.lifetime() == Lifetime::Cached || found.owner.as_ref() == Some(&self.owner)
    }
}
