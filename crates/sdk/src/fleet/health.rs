//! Whether a cluster and its root Application are well enough for a gate.

use talos_cloud_core::{Action, Error, Result, Survey};
use talos_cloud_kube::argocd::RootApplication;
use tokio::time::{Instant, sleep};

use super::planning::Job;
use crate::Status;
use crate::wait::Pauses;

/// In polls: how long a fault may last just after a change. What Git deploys has until the deadline.
const FAULT_PATIENCE: u32 = 120;

pub(super) struct Health<'a> {
    job: &'a Job,
    fleet: &'a str,
    /// The cloud is asked only when something is amiss, or a soak would use up its rate limit.
    survey: Option<Survey>,
}

enum Verdict {
    Healthy(Box<Status>),
    /// Argo CD is on its way.
    Converging(String),
    Faulty(String),
}

impl<'a> Health<'a> {
    pub fn new(job: &'a Job, fleet: &'a str) -> Self {
        Self { job, fleet, survey: None }
    }

    /// Waits until a cluster that has just been changed is healthy.
    pub async fn settle(&mut self) -> Result<Status> {
        let Job { cluster, target, .. } = self.job;
        let (pace, progress) = (cluster.environment.pace, cluster.events.start(Action::Wait, "health", &target.name));
        let (mut pauses, mut faultless) = (Pauses::new(pace), Instant::now());
        let watch = async {
            loop {
                match self.look().await? {
                    Verdict::Healthy(status) => return Ok(*status),
                    Verdict::Faulty(cause) if faultless.elapsed() > pace.poll * FAULT_PATIENCE => {
                        return Err(unhealthy(&cause));
                    }
                    Verdict::Faulty(cause) => progress.note(cause),
                    Verdict::Converging(cause) => {
                        faultless = Instant::now();
                        progress.note(cause);
                    }
                }
                pauses.sleep().await;
            }
        };
        pace.within(&progress, watch).await
    }

    /// Fails if two looks in a row find it unhealthy. One may have met a lost packet.
    pub async fn confirm(&mut self) -> Result<Status> {
        if let Verdict::Healthy(status) = self.look().await? {
            return Ok(*status);
        }
        self.survey = None;
        sleep(self.job.cluster.environment.pace.poll).await;
        match self.look().await? {
            Verdict::Healthy(status) => Ok(*status),
            Verdict::Converging(cause) | Verdict::Faulty(cause) => Err(unhealthy(&cause)),
        }
    }

    async fn look(&mut self) -> Result<Verdict> {
        match self.status().await {
            Ok(status) => Ok(self.judge(status)),
            Err(error) if error.class().may_pass() => Ok(Verdict::Faulty(error.message().to_owned())),
            Err(error) => Err(error),
        }
    }

    async fn status(&mut self) -> Result<Status> {
        let cluster = &self.job.cluster;
        let state = cluster.existing_state().await?;
        if state.rolled_out_by.as_deref() != Some(self.fleet) {
            return Err(Error::refused("another run has changed it").with_hint("run the rollout again, to gate that"));
        }
        let survey = match self.survey.take() {
            Some(survey) => survey,
            None => cluster.observe(Some(&state)).await?.survey,
        };
        let status = cluster.status_of(Some(state), &survey, Vec::new()).await;
        self.survey = survey.silent.is_empty().then_some(survey);
        status
    }

    fn judge(&self, status: Status) -> Verdict {
        let of_nodes =
            status.nodes.iter().filter_map(|node| Some(format!("{}: {}", node.name, node.problem.as_ref()?)));
        let fault = of_nodes.chain(status.problems.iter().cloned()).next();
        if let Some(fault) = fault {
            return Verdict::Faulty(fault);
        }
        let is_wanted = RootApplication::of(&self.job.cluster.definition.spec().argocd).is_some();
        match &status.argocd.root_application {
            None if is_wanted => Verdict::Faulty("the root Application does not exist".to_owned()),
            // A run in one region leaves the Application as it is.
            Some(_) if status.argocd.is_root_behind && !self.job.target.is_partial => {
                Verdict::Converging("the root Application is not yet on the source that the file names".to_owned())
            }
            Some(root) if root.health == "Degraded" => Verdict::Faulty(format!("the root Application is {root}")),
            Some(root) if !root.is_good() => Verdict::Converging(format!("the root Application is {root}")),
            _ => Verdict::Healthy(Box::new(status)),
        }
    }
}

fn unhealthy(cause: &str) -> Error {
    Error::permanent(format!("it is unhealthy: {cause}"))
        .with_hint("`status` shows more. Mend the cluster or its files, and run the rollout again")
}
