//! How a rollout ends.

use std::fmt;

use serde::Serialize;
use talos_cloud_core::{ClusterName, Error, ErrorClass, Stage};

use super::{Dropped, Phase};

/// What a rollout that ran to its end has done.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RolloutSummary {
    /// The last stage that was run. Gates are run only after the last of all.
    pub stage: Stage,
    /// The selected waves, in order.
    pub waves: Vec<WaveOutcome>,
    /// The clusters that the file no longer has. They were left alone.
    pub dropped: Vec<Dropped>,
}

/// What became of a wave.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WaveOutcome {
    /// Its name, or its number from 1.
    pub name: String,
    /// Those that were selected.
    pub clusters: Vec<ClusterName>,
    /// How many changes were made to them.
    pub changes: usize,
    /// [`Phase::Passed`], [`Phase::Skipped`], or [`Phase::Applied`] if gates were not run.
    pub phase: Phase,
}

/// Why a rollout stopped, and where. The next one goes on from there.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Halt {
    /// `None` if no wave is at fault, as when the lock is lost.
    pub wave: Option<String>,
    /// The first cluster that failed, if one did.
    pub cluster: Option<ClusterName>,
    /// Nothing has failed: the wave has not been approved.
    pub awaits_approval: bool,
    /// Its message names the wave and the cluster too.
    pub error: Error,
}

impl Halt {
    pub(super) fn at(wave: &str, cluster: &ClusterName, error: Error) -> Self {
        // Bad input says that nothing was written, which may no longer be so.
        let class = if error.class() == ErrorClass::Input { ErrorClass::Permanent } else { error.class() };
        let error = error.with_class(class).context(format_args!("wave {wave}, cluster {cluster}"));
        Self { wave: Some(wave.to_owned()), cluster: Some(cluster.clone()), ..error.into() }
    }

    pub(super) fn unapproved(wave: &str) -> Self {
        let error = Error::refused(format!("wave {wave} waits for approval"));
        let error = error.with_hint(format!("run the rollout again with `--approve {wave}`"));
        Self { wave: Some(wave.to_owned()), awaits_approval: true, ..error.into() }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self { wave: None, cluster: None, awaits_approval: false, error }
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        halt.error
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Halt {}
