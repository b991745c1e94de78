//! Deletes a cluster with what its controllers made, and tells what stays.

use futures::future::{join_all, try_join_all};
use serde::Serialize;
use talos_cloud_core::{Erased, Error, Found, Kind, Lifetime, Observed, Result};

use crate::apply::all_or_every_error;
use crate::plan::{Batch, deletions};
use crate::{Change, Engine};

/// Lists can lag behind a create, so `destroy` looks again until it finds nothing.
const MAX_PASSES: usize = 5;

/// What `destroy` deletes only on request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub cached: bool,
    pub data: bool,
}

impl Extras {
    fn cover(self, kind: &dyn Kind) -> bool {
        match kind.lifetime() {
            Lifetime::Cached => self.cached,
            Lifetime::Data => self.data,
            _ => true,
        }
    }
}

#[derive(Debug, Default)]
pub struct Destroyed {
    /// It has more than the plan if the cluster's controllers were busy meanwhile.
    pub deleted: Vec<Change>,
    pub kept: Vec<Kept>,
}

/// Something that outlives its cluster.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Kept {
    /// Such as `volume`.
    pub kind: &'static str,
    /// Its name in the cloud.
    pub name: String,
    /// What deleting it would destroy, where its kind and name do not say.
    pub detail: String,
    /// Why it stays.
    pub reason: String,
    /// The option of `down` that deletes it, if one does: `images` or `volumes`.
    pub deleted_with: Option<&'static str>,
    /// Before tax, where the cloud tells it.
    pub monthly_cost: Option<f64>,
    /// That of the cost, such as `EUR`.
    pub currency: Option<String>,
}

impl Kept {
    fn line(&self) -> String {
        let price = self.monthly_cost.zip(self.currency.as_ref());
        let price = price.map(|(amount, currency)| format!(" ({amount:.2} {currency} a month)")).unwrap_or_default();
        format!("  {} {}{price}: {}", self.kind, self.name, self.reason)
    }
}

impl Engine {
    /// Adds the kinds that only `down` looks for, whoever's they are.
    pub async fn with_unwatched(&self, mut observed: Observed) -> Result<Observed> {
        let kinds = || self.kinds.iter().filter(|kind| kind.lifetime() == Lifetime::Unwatched);
        for (kind, list) in kinds().zip(try_join_all(kinds().map(|kind| kind.list_erased())).await?) {
            observed.insert(kind.name(), list);
        }
        Ok(observed)
    }

    /// What [`destroy`](Self::destroy) would do.
    pub fn plan_destroy(&self, observed: &Observed, extras: Extras) -> Vec<Change> {
        deletions(&self.batches(observed, |kind, found| self.is_doomed(kind, found, extras))).collect()
    }

    /// Deletes the cluster, and the extras that are asked for. An error also lists what stays.
    pub async fn destroy(&self, observed: &Observed, extras: Extras) -> Result<Destroyed> {
        let first = self.with_unwatched(observed.clone()).await?;
        match self.delete_in_passes(&first, extras).await {
            Ok((deleted, last)) => {
                let kept =
                    self.kept(self.batches(&self.with_doubts(last, &first, &deleted), |_, _| true), extras).await;
                Ok(Destroyed { deleted, kept })
            }
            Err(error) => {
                let spared = self.batches(&first, |kind, found| !self.is_doomed(kind, found, extras));
                let lines: Vec<_> = self.kept(spared, extras).await.iter().map(Kept::line).collect();
                Err(if lines.is_empty() {
                    error
                } else {
                    error.followed_by(format!("what stays besides:\n{}", lines.join("\n")))
                })
            }
        }
    }

    /// Returns what it deleted, and what it saw last.
    async fn delete_in_passes(&self, first: &Observed, extras: Extras) -> Result<(Vec<Change>, Observed)> {
        let approved = self.plan_destroy(first, extras);
        // Another's data may become ours to delete while we work, but nobody has agreed to that.
        let is_due = |kind: &dyn Kind, found: &Found<Erased>| {
            let is_approved = || approved.iter().any(|it| it.kind == kind.name() && it.name == found.name);
            let is_new = || self.owns(kind, found) && first.of_kind(kind.name()).iter().all(|it| it.name != found.name);
            self.is_doomed(kind, found, extras) && (kind.lifetime() != Lifetime::Data || is_approved() || is_new())
        };
        let (mut observed, mut deleted) = (first.clone(), Vec::new());
        for pass in 1..=MAX_PASSES {
            self.claim_all(&observed).await?;
            for kind in self.kinds.iter().rev().map(AsRef::as_ref) {
                // Its maker has only just been deleted, and may have been at work until then.
                if matches!(kind.lifetime(), Lifetime::Spawned | Lifetime::Unwatched) {
                    observed.insert(kind.name(), kind.list_erased().await?);
                }
                let batch: Batch = (kind, observed.of_kind(kind.name()).iter().filter(|it| is_due(kind, it)).collect());
                let new: Vec<_> = deletions(std::slice::from_ref(&batch)).filter(|it| !deleted.contains(it)).collect();
                deleted.extend(new);
                self.delete_all(vec![batch]).await?;
            }
            observed = self.with_unwatched(self.observe().await?.ours).await?;
            if deletions(&self.batches(&observed, is_due)).next().is_none() {
                return Ok((deleted, observed));
            }
            tokio::time::sleep(self.pace.poll * pass as u32).await;
        }
        let left: Vec<_> =
            deletions(&self.batches(&observed, is_due)).map(|it| format!("{} {}", it.kind, it.name)).collect();
        Err(Error::permanent(format!("the cloud still lists {}", left.join(", "))).with_hint("run `down` again"))
    }

    /// What might have been the cluster's can look like a stranger's once the machines are gone.
    fn with_doubts(&self, mut last: Observed, first: &Observed, deleted: &[Change]) -> Observed {
        for kind in self.kinds.iter().filter(|kind| kind.lifetime() == Lifetime::Unwatched) {
            let mut all = last.of_kind(kind.name()).to_vec();
            let is_lost = |found: &&Found<Erased>| {
                found.owner.is_none()
                    && all.iter().all(|it| it.name != found.name)
                    && deleted.iter().all(|it| (it.kind, &it.name) != (kind.name(), &found.name))
            };
            let lost: Vec<_> = first.of_kind(kind.name()).iter().filter(is_lost).cloned().collect();
            all.extend(lost);
            last.insert(kind.name(), all);
        }
        last
    }

    async fn claim_all(&self, observed: &Observed) -> Result<()> {
        let ours = self.batches(observed, |kind, found| self.is_doomed(kind, found, Extras::default()));
        let claims = ours.iter().flat_map(|(kind, batch)| batch.iter().map(|found| self.claim(*kind, found)));
        all_or_every_error(join_all(claims).await)
    }

    fn is_doomed(&self, kind: &dyn Kind, found: &Found<Erased>, extras: Extras) -> bool {
        extras.cover(kind) && self.reason_to_keep(kind, found).is_none()
    }

    /// Why no option deletes it.
    fn reason_to_keep(&self, kind: &dyn Kind, found: &Found<Erased>) -> Option<String> {
        match &found.owner {
            _ if kind.lifetime() == Lifetime::Data || self.owns(kind, found) => kind.needed_by_erased(&found.state),
            Some(other) => Some(format!("another cluster of this name made it (id {other})")),
            None => Some("it may be this cluster's, but nothing proves that".to_owned()),
        }
    }

    async fn kept(&self, batches: Vec<Batch<'_>>, extras: Extras) -> Vec<Kept> {
        let mut kept = Vec::new();
        for (kind, batch) in batches {
            for found in batch {
                let (reason, deleted_with) = match self.reason_to_keep(kind, found) {
                    Some(reason) => (reason, None),
                    None if kind.lifetime() == Lifetime::Cached => ("later clusters reuse it".into(), Some("images")),
                    None => ("it holds data".into(), Some("volumes")),
                };
                let (name, detail) = (found.name.clone(), kind.loss_erased(&found.state));
                if extras.cover(kind) && kind.needed_by_erased(&found.state).is_some() {
                    self.events.warn(format!("{} {name} stays: {reason}", kind.name()));
                }
                let cost = kind.cost_erased(&found.state).await;
                let (monthly_cost, currency) = cost.map(|cost| (cost.monthly(), cost.currency)).unzip();
                kept.push(Kept { kind: kind.name(), name, detail, reason, deleted_with, monthly_cost, currency });
            }
        }
        kept
    }
}
