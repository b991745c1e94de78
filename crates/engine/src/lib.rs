//! Observes, plans and applies the resources that a provider declares.

mod apply;
mod cache;
mod destroy;
mod plan;
mod step;

use std::collections::HashSet;
use std::sync::Arc;

pub use destroy::{Destroyed, Extras, Kept};
use futures::future::try_join_all;
pub use plan::{Change, Changes, known_values};
use talos_cloud_core::{ClusterId, Erased, Events, Found, Kind, Lifetime, Observed, Pace, Result};

use crate::cache::Cache;

/// Acts on one cluster's resources, and on nothing else.
pub struct Engine {
    kinds: Vec<Arc<dyn Kind>>,
    owner: ClusterId,
    events: Events,
    pace: Pace,
    cache: Option<Cache>,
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
        Self { kinds, owner, events, pace, cache: None }
    }

    pub async fn observe(&self) -> Result<Observation> {
        if let Some(cache) = &self.cache {
            cache.note_look();
        }
        let kinds = || self.kinds.iter().map(Arc::as_ref).filter(|kind| kind.lifetime() != Lifetime::Unwatched);
        let lists = try_join_all(kinds().map(Kind::list_erased).collect::<Vec<_>>()).await?;
        let living: HashSet<_> = (kinds().zip(&lists))
            .filter(|(kind, _)| !matches!(kind.lifetime(), Lifetime::Cached | Lifetime::Data))
            .flat_map(|(_, list)| list.iter().filter_map(|found| found.owner.clone()))
            .collect();
        // Data passes to the cluster of this name that lives, and keeps the id of the one that made it.
        let has_heir = living.iter().any(|id| *id != self.owner);
        let is_ours = |kind: &dyn Kind, found: &Found<Erased>| match &found.owner {
            Some(maker) if kind.lifetime() == Lifetime::Data => {
                !has_heir || *maker == self.owner && living.contains(maker)
            }
            _ => self.owns(kind, found),
        };
        let mut observation = Observation { ours: Observed::default(), namesakes: Vec::new() };
        for (kind, list) in kinds().zip(lists) {
            let (ours, others) = list.into_iter().partition::<Vec<_>, _>(|found| is_ours(kind, found));
            observation.ours.insert(kind.name(), ours);
            let namesake = |Found { name, owner, .. }| Namesake { kind: kind.name(), name, owner };
            observation.namesakes.extend(others.into_iter().map(namesake));
        }
        Ok(observation)
    }

    fn owns(&self, kind: &dyn Kind, found: &Found<Erased>) -> bool {
        kind.lifetime() == Lifetime::Cached || found.owner.as_ref() == Some(&self.owner)
    }
}
