//! A wave's gate: health, the check and the program's own conditions, from now until the end of the soak.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use talos_cloud_core::{Action, ClusterName, Result, Secret};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::health::Health;
use super::planning::Job;
use super::waves::{DEFAULT_CONCURRENCY, Wave};
use super::{Fleet, Halt, Phase};
use crate::Status;

/// A soak is tried this often, but with pauses between these.
const ROUNDS: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A healthy cluster that stands at its gate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The wave's name, or its number from 1.
    pub wave: String,
    /// Its key under `clusters`.
    pub cluster: ClusterName,
    /// The region that the wave has changed, if it is for one.
    pub region: Option<String>,
    /// As it was just seen.
    pub status: Status,
    /// An admin's.
    pub kubeconfig: Secret,
}

struct Trial<'a> {
    job: &'a Job,
    health: Health<'a>,
    /// `None` before the first round.
    kubeconfig: Option<Secret>,
}

impl Fleet {
    pub(super) async fn hold_gate(&self, wave: &Wave, jobs: &[&Job], scratch: &Path) -> Result<(), Halt> {
        self.cancel.guard(async { Ok(self.soak(wave, jobs, scratch).await) }).await?
    }

    /// Makes sure that clusters whose gates have passed are still healthy.
    pub(super) async fn confirm_health(&self, jobs: &[&Job]) -> Result<(), Halt> {
        let mut looks = Vec::new();
        for &job in jobs {
            looks.push((job, async move {
                let health = Health::new(job, &self.definition.name).confirm().await;
                health.map(drop).map_err(|error| error.context("since its gate passed"))
            }));
        }
        self.cancel.guard(async { Ok(self.all(DEFAULT_CONCURRENCY, looks).await) }).await?
    }

    async fn soak(&self, wave: &Wave, jobs: &[&Job], scratch: &Path) -> Result<(), Halt> {
        let mut trials = Vec::new();
        self.tell(wave, None, Phase::Checking, "");
        for &job in jobs {
            self.tell(wave, Some(&job.target.name), Phase::Checking, "");
            trials.push(Trial { job, health: Health::new(job, &self.definition.name), kubeconfig: None });
        }
        self.round(wave, &mut trials, scratch).await?;
        if wave.soak.is_zero() {
            return Ok(());
        }
        jobs.iter().for_each(|job| self.tell(wave, Some(&job.target.name), Phase::Soaking, ""));
        let (end, pause) = (Instant::now() + wave.soak, (wave.soak / ROUNDS).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        loop {
            let left = Duration::from_secs_f64(end.duration_since(Instant::now()).as_secs_f64().round());
            self.tell(wave, None, Phase::Soaking, format!("{} left", humantime::format_duration(left)));
            let next = end.min(Instant::now() + pause);
            sleep_until(next).await;
            self.round(wave, &mut trials, scratch).await?;
            if next == end {
                return Ok(());
            }
        }
    }

    async fn round(&self, wave: &Wave, trials: &mut [Trial<'_>], scratch: &Path) -> Result<(), Halt> {
        let mut attempts = Vec::new();
        for trial in trials {
            attempts.push((trial.job, self.attempt(trial, scratch)));
        }
        self.all(wave.concurrency, attempts).await
    }

    async fn attempt(&self, trial: &mut Trial<'_>, scratch: &Path) -> Result<()> {
        let Job { wave, target, cluster, .. } = trial.job;
        let (status, kubeconfig) = match trial.kubeconfig.clone() {
            Some(kubeconfig) => (trial.health.confirm().await?, kubeconfig),
            None => {
                let status = trial.health.settle().await?;
                let access = (self.relocate)((target.name.clone(), cluster.access().await?)).await?;
                (status, trial.kubeconfig.insert(access.kubeconfig()?).clone())
            }
        };
        let (pace, region) = (cluster.environment.pace, target.region.clone());
        let candidate = Candidate { wave: wave.name.clone(), cluster: target.name.clone(), region, status, kubeconfig };
        if let Some(check) = &wave.check {
            check.run(&candidate, scratch, pace.deadline).await?;
        }
        for (name, gate) in &self.own_gates {
            pace.within(&cluster.events.start(Action::Wait, "gate", name), gate(candidate.clone())).await?;
        }
        Ok(())
    }

    /// The first failure ends the others at once. They are no tasks, so that dropping this ends their programs too.
    async fn all<F: Future<Output = Result<()>>>(&self, limit: usize, work: Vec<(&Job, F)>) -> Result<(), Halt> {
        let (turns, mut running) = (&Semaphore::new(limit), FuturesUnordered::new());
        for (job, attempt) in work {
            running.push(async move {
                let _turn = turns.acquire().await;
                (job, attempt.await)
            });
        }
        while let Some((job, outcome)) = running.next().await {
            if let Err(error) = outcome {
                self.tell(&job.wave, Some(&job.target.name), Phase::Failed, error.message());
                return Err(Halt::at(&job.wave.name, &job.target.name, error));
            }
        }
        Ok(())
    }
}
