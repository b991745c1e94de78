//! What a rollout is asked for, and what it would do.

use std::collections::BTreeMap;

use serde::Serialize;
use talos_cloud_core::{ClusterName, Error, Problems, Result, Stage};
use talos_cloud_engine::Change;

use super::together::Failures;
use super::{Dropped, Work};
use crate::Plan;

/// How much of a fleet to roll out. The default is all of it. Waves are known by name, or by number from 1.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RolloutOptions {
    /// The last stage to run. Gates are run only with [`Stage::ArgoCd`].
    pub until: Stage,
    /// Only these waves, unless it is empty.
    pub waves: Vec<String>,
    /// Only these clusters, unless it is empty.
    pub clusters: Vec<String>,
    /// The waves that need not wait for approval.
    pub approved: Vec<String>,
    /// Lets a wave go ahead although the selection or `until` leaves an earlier gate open. That gate stays due.
    pub skip_earlier_gates: bool,
}

impl Default for RolloutOptions {
    fn default() -> Self {
        let (waves, clusters, approved) = Default::default();
        Self { until: Stage::ArgoCd, waves, clusters, approved, skip_earlier_gates: false }
    }
}

/// What a rollout would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FleetPlan {
    /// The fleet's.
    pub name: String,
    /// The selected waves, in order.
    pub waves: Vec<WavePlan>,
    /// The monthly cost, by currency, of the selected clusters whose cost is known.
    pub cost: BTreeMap<String, f64>,
    /// The clusters that the file no longer has. They are left alone.
    pub dropped: Vec<Dropped>,
    /// About the rollout. Each cluster's plan has its own.
    pub warnings: Vec<String>,
    /// Why the rollout cannot run, besides the refusals in each cluster's plan.
    pub refusals: Vec<Error>,
}

/// What a rollout would do in one wave.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WavePlan {
    /// Its name, or its number from 1.
    pub name: String,
    /// How long its gate must hold.
    pub soak_seconds: u64,
    /// The program of its check.
    pub check: Option<String>,
    /// It waits for approval, if it has work to do.
    pub approval: bool,
    /// Those that are selected.
    pub clusters: Vec<MemberPlan>,
}

/// What a rollout would do with one cluster in one wave.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MemberPlan {
    /// Its key under `clusters`.
    pub name: ClusterName,
    /// Where it runs.
    pub provider: String,
    /// The wave's region. The cluster's last wave also has the changes that belong to no region.
    pub region: Option<String>,
    /// Whether it is changed, only gated, or skipped.
    pub work: Work,
    /// Its changes, less those that an earlier wave makes.
    #[serde(flatten)]
    pub plan: Plan,
}

impl FleetPlan {
    /// The changes of every cluster.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.members().flat_map(|member| &member.plan.changes)
    }

    /// Fails with every refusal, if there is one.
    pub fn check_applicable(&self) -> Result<()> {
        let (mut problems, mut failures) = (Problems::default(), Failures::default());
        for member in self.members() {
            failures.check(&member.name, member.plan.check_applicable());
        }
        problems.check(failures.finish());
        self.refusals.iter().cloned().for_each(|refusal| problems.add(refusal));
        problems.finish()
    }

    fn members(&self) -> impl Iterator<Item = &MemberPlan> {
        self.waves.iter().flat_map(|wave| &wave.clusters)
    }
}
