//! One cluster's changes, planned again under its lock and held against what was approved.

use std::sync::{Arc, OnceLock};

use talos_cloud_core::{Action, Error, Result, Stage};
use talos_cloud_engine::Change;

use super::planning::Job;
use super::{Fleet, Halt, Phase, fingerprint};

const AGAIN: &str = "run the rollout again, for a new plan";

pub(super) struct Turn {
    pub fleet: Fleet,
    pub job: Job,
    pub until: Stage,
    /// What the approved plan has for the cluster.
    pub shown: Vec<Change>,
    /// The wave's first failure.
    pub halt: Arc<OnceLock<Halt>>,
}

impl Turn {
    pub async fn take(self) -> Result<usize> {
        let outcome = self.apply().await;
        if let Err(error) = &outcome {
            self.halt.get_or_init(|| Halt::at(&self.job.wave.name, &self.job.target.name, error.clone()));
            self.tell(Phase::Failed, error.message());
        }
        outcome
    }

    async fn apply(&self) -> Result<usize> {
        if self.halt.get().is_some() {
            return Ok(0);
        }
        self.tell(Phase::Applying, "");
        self.check_files()?;
        let up = self.job.cluster.up(self.until).await?;
        let checked = self.check_files().and_then(|()| self.check_changes(&up.plan().changes));
        if checked.is_err() || self.halt.get().is_some() {
            up.abandon().await;
            return checked.map(|()| 0).inspect(|_| self.tell(Phase::Skipped, "the rollout has halted"));
        }
        let summary = up.on_behalf_of(&self.fleet.definition.name).apply().await?;
        // Helm reads a local chart only as it installs it.
        self.check_files()?;
        self.tell(Phase::Applied, "");
        Ok(summary.changes.len())
    }

    fn check_files(&self) -> Result<()> {
        match fingerprint::of_files(&self.job.target.member)? == self.job.files {
            true => Ok(()),
            false => Err(Error::refused("a patch, chart or manifest has been edited since the plan").with_hint(AGAIN)),
        }
    }

    fn check_changes(&self, changes: &[Change]) -> Result<()> {
        let surprise = changes.iter().find(|change| is_drastic(change) && !self.was_shown(change));
        surprise.map_or(Ok(()), |change| Err(unforeseen(change)))
    }

    fn was_shown(&self, change: &Change) -> bool {
        self.shown.iter().any(|shown| {
            (shown.action, shown.kind, &shown.name) == (change.action, change.kind, &change.name)
                && (shown.reboots || !change.reboots)
        })
    }

    fn tell(&self, phase: Phase, detail: &str) {
        self.fleet.tell(&self.job.wave, Some(&self.job.target.name), phase, detail);
    }
}

/// A new etcd is the end of all that the old one held.
fn is_drastic(change: &Change) -> bool {
    change.reboots || matches!(change.action, Action::Delete | Action::Replace) || change.kind == "etcd"
}

fn unforeseen(change: &Change) -> Error {
    let verb = match change.action {
        Action::Delete => "delete",
        Action::Replace => "replace",
        _ if change.reboots => "reboot for",
        _ => "start a new",
    };
    let message = format!("it would now {verb} {} {}, which the plan did not show", change.kind, change.name);
    Error::refused(message).with_hint(AGAIN)
}
