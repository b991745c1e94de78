use std::fmt;

use serde::Serialize;
use talos_cloud_core::{ClusterName, Event};

use super::Fleet;
use super::waves::Wave;

/// Something that happened in a wave. Events hold no secrets.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FleetEvent {
    /// The wave's name, or its number from 1.
    pub wave: String,
    /// `None` if it is about the wave itself.
    pub cluster: Option<ClusterName>,
    /// What happened.
    #[serde(flatten)]
    pub kind: FleetEventKind,
}

/// What a [`FleetEvent`] tells.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
#[non_exhaustive]
pub enum FleetEventKind {
    /// The wave or the cluster has come to a phase, or is still in it.
    #[non_exhaustive]
    Phase {
        /// Which one.
        phase: Phase,
        /// For people. It may be empty.
        #[serde(skip_serializing_if = "String::is_empty")]
        detail: String,
    },
    /// An event of the cluster's own run.
    #[serde(untagged)]
    Run(Event),
}

/// How far a wave, or a cluster in it, has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// The wave waits for approval.
    Waiting,
    /// It is being made to match its files.
    Applying,
    /// It matches its files. A wave ends here only in a run that has no gates.
    Applied,
    /// Its health is awaited, and then its check runs.
    Checking,
    /// The gate has held so far, and is tried again until the soak ends.
    Soaking,
    /// The gate has held to its end.
    Passed,
    /// There was nothing to do.
    Skipped,
    /// It has halted the rollout.
    Failed,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Fleet {
    pub(super) fn tell(&self, wave: &Wave, cluster: Option<&ClusterName>, phase: Phase, detail: impl Into<String>) {
        let kind = FleetEventKind::Phase { phase, detail: detail.into() };
        (self.listener)(FleetEvent { wave: wave.name.clone(), cluster: cluster.cloned(), kind });
    }

    /// A listener for one cluster's run.
    pub(super) fn relay(&self, wave: &Wave, cluster: &ClusterName) -> impl Fn(Event) + Send + Sync + use<> {
        let (listener, wave, cluster) = (self.listener.clone(), wave.name.clone(), Some(cluster.clone()));
        move |event| {
            listener(FleetEvent { wave: wave.clone(), cluster: cluster.clone(), kind: FleetEventKind::Run(event) });
        }
    }
}
