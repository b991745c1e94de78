//! The order of a rollout: for each wave approval, a look at what has passed, the changes, and the gate.

use std::sync::{Arc, OnceLock};

use futures::future::try_join_all;
use talos_cloud_core::{ClusterName, Result, Stage};
use talos_cloud_store::Locked;

use super::planning::Job;
use super::record::Record;
use super::together::side_by_side;
use super::turn::Turn;
use super::waves::Wave;
use super::{Fleet, FleetPlan, Halt, Phase, RolloutOptions, RolloutSummary, WaveOutcome, WavePlan};
use crate::Cluster;

/// A rollout that is planned and holds the fleet's lock.
#[must_use = "nothing changes until it is applied"]
pub struct Rollout {
    fleet: Fleet,
    until: Stage,
    jobs: Vec<Job>,
    plan: FleetPlan,
    record: Record,
    lock: Locked,
}

impl Fleet {
    /// Locks the fleet and plans all its clusters. Nothing is written before [`Rollout::apply`].
    pub async fn rollout(&self, options: &RolloutOptions) -> Result<Rollout> {
        // A wrong key must show before the lock is written, and a new fleet has no record to try it on.
        let is_chosen =
            |name: &ClusterName| options.clusters.is_empty() || options.clusters.contains(&name.to_string());
        let members = self.definition.members().filter(|member| is_chosen(member.name()));
        let clusters: Vec<_> = members.map(|member| self.cluster(member)).collect();
        try_join_all(clusters.iter().map(Cluster::has_state)).await?;
        let lock = self.cancel.guard(self.record_entry().lock()).await?;
        let planning = async {
            let record = self.load_record().await?;
            self.prepare(options, &record).await.map(|(jobs, plan)| (jobs, plan, record))
        };
        match planning.await {
            Ok((jobs, plan, record)) => {
                Ok(Rollout { fleet: self.clone(), until: options.until, jobs, plan, record, lock })
            }
            Err(error) => {
                lock.release().await;
                Err(error)
            }
        }
    }
}

impl Rollout {
    /// What it will do.
    pub fn plan(&self) -> &FleetPlan {
        &self.plan
    }

    /// Runs the waves in order, until one fails or is not approved.
    ///
    /// Each cluster is planned again when its turn comes. It is left alone, and the rollout halts, if its files have
    /// changed or if that plan would delete, replace or reboot what this one did not show.
    pub async fn apply(self) -> Result<RolloutSummary, Halt> {
        let outcome = self.lock.while_held(async { Ok(Box::pin(self.run()).await) }).await;
        self.lock.release().await;
        outcome?
    }

    async fn run(&self) -> Result<RolloutSummary, Halt> {
        self.plan.check_applicable()?;
        let (mut record, mut waves) = (self.record.clone(), Vec::new());
        // This reaches the store before any of them is marked as ours again.
        self.jobs.iter().filter(|job| !job.is_ours).for_each(|job| record.forget(&job.target));
        for wave in &self.fleet.definition.waves {
            let Some(planned) = self.plan.waves.iter().find(|planned| planned.name == wave.name) else { continue };
            let outcome = self.run_wave(wave, planned, &mut record).await;
            match &outcome {
                Ok(outcome) => self.fleet.tell(wave, None, outcome.phase, ""),
                Err(halt) if halt.awaits_approval => {}
                Err(_) => self.fleet.tell(wave, None, Phase::Failed, ""),
            }
            waves.push(outcome?);
        }
        Ok(RolloutSummary { stage: self.until, waves, dropped: self.plan.dropped.clone() })
    }

    async fn run_wave(&self, wave: &Wave, planned: &WavePlan, record: &mut Record) -> Result<WaveOutcome, Halt> {
        let (fleet, runs_gates) = (&self.fleet, self.until == Stage::ArgoCd);
        let [earlier, due, passed] = self.parts_in(wave);
        let clusters = planned.clusters.iter().map(|member| member.name.clone()).collect();
        let mut outcome = WaveOutcome { name: wave.name.clone(), clusters, changes: 0, phase: Phase::Skipped };
        if !due.is_empty() {
            self.await_approval(wave, planned).await?;
            fleet.tell(wave, None, Phase::Applying, "");
            fleet.confirm_health(&earlier).await?;
        }
        fleet.confirm_health(&passed).await?;
        passed.iter().for_each(|job| fleet.tell(wave, Some(&job.target.name), Phase::Skipped, "its gate has passed"));
        if due.is_empty() {
            return Ok(outcome);
        }
        due.iter().for_each(|job| record.begin(&job.target, &job.files, job.standing.has_changes));
        self.lock.save(&*record).await?;
        (outcome.changes, outcome.phase) = (self.change(wave, &due).await?, Phase::Applied);
        if runs_gates {
            fleet.hold_gate(wave, &due, &self.lock.scratch_folder()?).await?;
            due.iter().for_each(|job| record.pass(&job.target, &job.gate));
            self.lock.save(&*record).await?;
            due.iter().for_each(|job| fleet.tell(wave, Some(&job.target.name), Phase::Passed, ""));
            outcome.phase = Phase::Passed;
        }
        Ok(outcome)
    }

    async fn await_approval(&self, wave: &Wave, planned: &WavePlan) -> Result<(), Halt> {
        if !planned.approval {
            return Ok(());
        }
        self.fleet.tell(wave, None, Phase::Waiting, "for approval");
        let is_approved = self.fleet.cancel.guard(async { Ok((self.fleet.approver)(planned.clone()).await) }).await?;
        if is_approved { Ok(()) } else { Err(Halt::unapproved(&wave.name)) }
    }

    /// The jobs of earlier waves that have passed by now, this wave's that have work, and this wave's that have passed.
    fn parts_in(&self, wave: &Wave) -> [Vec<&Job>; 3] {
        let is_here = |job: &&Job| job.wave.name == wave.name && job.standing.is_selected;
        let is_gated =
            |job: &&Job| job.standing.has_passed() || job.standing.is_selected && self.until == Stage::ArgoCd;
        [
            self.jobs.iter().take_while(|job| job.wave.name != wave.name).filter(is_gated).collect(),
            self.jobs.iter().filter(is_here).filter(|job| job.has_work(self.until)).collect(),
            self.jobs.iter().filter(is_here).filter(|job| job.standing.has_passed()).collect(),
        ]
    }

    /// After a failure no other cluster starts. Those that have begun go on, since one that is stopped halfway may be
    /// left with a node drained or out of etcd.
    async fn change(&self, wave: &Wave, due: &[&Job]) -> Result<usize, Halt> {
        let (halt, mut turns) = (Arc::new(OnceLock::new()), Vec::new());
        for &job in due {
            let of_cluster = self.jobs.iter().filter(|it| it.standing.is_selected && it.target.name == job.target.name);
            let shown = of_cluster.flat_map(|it| it.plan.changes.clone()).collect();
            let turn =
                Turn { fleet: self.fleet.clone(), job: job.clone(), until: self.until, shown, halt: halt.clone() };
            turns.push(turn.take());
        }
        let made = side_by_side(wave.concurrency, turns).await.into_iter().sum::<Result<usize>>();
        halt.get().cloned().map_or(made.map_err(Halt::from), Err)
    }
}
