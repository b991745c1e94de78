//! All that a rollout learns before its first write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talos_cloud_core::{ClusterName, Error, Result, Stage};
use talos_cloud_engine::Change;

use super::record::Record;
use super::schedule::{self, Standing};
use super::together::{Failures, side_by_side};
use super::waves::{self, DEFAULT_CONCURRENCY, Target, Wave, unknown};
use super::{Fleet, FleetPlan, MemberPlan, RolloutOptions, WavePlan, Work, fingerprint};
use crate::{Cluster, Plan};

/// A cluster in a wave, as it was when the rollout was planned.
#[derive(Clone)]
pub(super) struct Job {
    pub wave: Arc<Wave>,
    pub target: Target,
    /// Limited to the target's scope.
    pub cluster: Cluster,
    /// The digests of its files and of its gate.
    pub files: String,
    pub gate: String,
    /// Its state names this fleet as the last to change it.
    pub is_ours: bool,
    pub standing: Standing,
    pub plan: Plan,
}

impl Fleet {
    /// Shows what a rollout would do. It writes nothing and takes no lock.
    pub async fn plan(&self, options: &RolloutOptions) -> Result<FleetPlan> {
        Ok(self.prepare(options, &self.load_record().await?).await?.1)
    }

    pub(super) async fn prepare(&self, options: &RolloutOptions, record: &Record) -> Result<(Vec<Job>, FleetPlan)> {
        waves::find_checks(&self.definition.waves)?;
        let approved = waves::named(&self.definition.waves, &options.approved)?;
        let (record, mut names, mut looks) = (Arc::new(record.clone()), Vec::new(), Vec::new());
        for job in self.select(options)? {
            let is_first = !names.contains(&job.target.name);
            names.push(job.target.name.clone());
            looks.push(job.look(self.definition.name.clone(), record.clone(), options.until, is_first));
        }
        let limit = self.definition.waves.iter().map(|wave| wave.concurrency).fold(DEFAULT_CONCURRENCY, usize::max);
        let (seen, mut failures) = (side_by_side(limit, looks).await, Failures::default());
        let jobs: Vec<_> = names.iter().zip(seen).filter_map(|(name, job)| failures.check(name, job)).collect();
        failures.finish()?;
        let mut plan = self.summarise(&jobs, &approved, options);
        plan.dropped = self.dropped(&record).await;
        Ok((jobs, plan))
    }

    /// The selected clusters, and those whose gates stand before them.
    fn select(&self, options: &RolloutOptions) -> Result<Vec<Job>> {
        let (all, chosen) = (&self.definition.waves, waves::named(&self.definition.waves, &options.waves)?);
        self.check_names(&options.clusters)?;
        let is_selected = |index: usize, target: &Target| {
            (chosen.is_empty() || chosen.contains(&index)) && is_among(&target.name, &options.clusters)
        };
        let mut jobs = Vec::new();
        for (index, wave) in all.iter().cloned().map(Arc::new).enumerate() {
            let gate = fingerprint::of_gate(self, &wave)?;
            for target in &wave.targets {
                let definition = target.member.definition.clone();
                let definition = target.scope().into_iter().try_fold(definition, |it, region| it.only_in(region))?;
                let cluster = self.cluster(&definition).with_listener(self.relay(&wave, &target.name));
                let (has_changes, is_on_record, is_running, is_ours, files, plan) = Default::default();
                let is_selected = is_selected(index, target);
                let standing = Standing { wave: index, is_selected, has_changes, is_on_record, is_running };
                let (wave, target, gate) = (wave.clone(), target.clone(), gate.clone());
                jobs.push(Job { wave, target, cluster, files, gate, is_ours, standing, plan });
            }
        }
        let has_place =
            |name: &&String| jobs.iter().any(|it| it.standing.is_selected && it.target.name.as_str() == *name);
        if let Some(name) = options.clusters.iter().find(|name| !has_place(name)) {
            return Err(Error::input(format!("the cluster {name} is in none of the selected waves")));
        }
        let last = jobs.iter().rfind(|job| job.standing.is_selected).map_or(0, |job| job.standing.wave);
        jobs.retain(|job| job.standing.is_selected || job.standing.wave < last && !options.skip_earlier_gates);
        Ok(jobs)
    }

    pub(super) fn check_names(&self, clusters: &[String]) -> Result<()> {
        let known = || self.definition.members.keys().map(ClusterName::as_str);
        let stranger = clusters.iter().find(|name| known().all(|known| known != *name));
        stranger.map_or(Ok(()), |name| Err(unknown("cluster", name, known())))
    }

    fn summarise(&self, jobs: &[Job], approved: &BTreeSet<usize>, options: &RolloutOptions) -> FleetPlan {
        let (all, runs_gates) = (&self.definition.waves, options.until == Stage::ArgoCd);
        let (mut waves, mut costs) = (Vec::new(), BTreeMap::new());
        let selected: Vec<_> = jobs.iter().filter(|job| job.standing.is_selected).collect();
        for (index, wave) in all.iter().enumerate() {
            let of_wave = || selected.iter().filter(|job| job.standing.wave == index);
            costs.extend(of_wave().filter_map(|job| Some((&job.target.name, job.plan.cost.as_ref()?))));
            waves.push(WavePlan {
                name: wave.name.clone(),
                soak_seconds: wave.soak.as_secs(),
                check: wave.check.as_ref().map(|check| check.program.clone()),
                approval: wave.approval && !approved.contains(&index),
                clusters: of_wave().map(|job| job.shown(&selected, runs_gates)).collect(),
            });
        }
        waves.retain(|wave| !wave.clusters.is_empty());
        let mut cost = BTreeMap::new();
        for each in costs.into_values() {
            *cost.entry(each.currency.clone()).or_default() += each.monthly();
        }

        let standings: Vec<_> = jobs.iter().map(|job| job.standing).collect();
        let bypass = schedule::bypass(&standings, runs_gates).filter(|_| !options.skip_earlier_gates);
        let refusal = bypass.and_then(|(open, ahead)| Some(bypassing(jobs.get(open)?, jobs.get(ahead)?, runs_gates)));
        let of_options = [
            (!runs_gates, "gates are run only after the last stage, so this run passes none"),
            (options.skip_earlier_gates, "waves go ahead whether or not the gates before them have passed"),
        ];
        let mut warnings = self.definition.warnings();
        warnings.extend(of_options.iter().filter(|(applies, _)| *applies).map(|(_, text)| (*text).to_owned()));
        let (name, refusals) = (self.definition.name.clone(), Vec::from_iter(refusal));
        FleetPlan { name, waves, cost, dropped: Vec::new(), warnings, refusals }
    }
}

impl Job {
    async fn look(mut self, fleet: String, record: Arc<Record>, until: Stage, is_first: bool) -> Result<Self> {
        // The plan says better what is wrong with a file, but the digest must be no newer than it.
        let files = fingerprint::of_files(&self.target.member);
        let state = self.cluster.load_state().await?;
        self.is_ours = state.as_ref().is_some_and(|state| state.rolled_out_by.as_ref() == Some(&fleet));
        self.standing.is_running = state.is_some_and(|state| state.has_etcd());
        // A region cannot be planned before the first one exists. The last wave's plan has its changes.
        let is_premature = self.target.is_partial && !is_first && !self.standing.is_running;
        if !is_premature {
            self.plan = self.cluster.plan(until).await?;
        }
        self.files = files?;
        self.standing.is_on_record = self.is_ours && record.has_passed(&self.target, &self.files, &self.gate);
        if self.target.is_partial && self.standing.is_on_record {
            self.plan.changes.retain(|change| !spans_regions(change));
        }
        self.standing.has_changes = is_premature || !self.plan.changes.is_empty();
        Ok(self)
    }

    fn shown(&self, selected: &[&Job], runs_gates: bool) -> MemberPlan {
        let is_earlier = |job: &&&Job| job.target.name == self.target.name && job.standing.wave < self.standing.wave;
        let is_made = |change: &Change| selected.iter().filter(is_earlier).any(|job| job.plan.changes.contains(change));
        let mut plan = self.plan.clone();
        plan.changes.retain(|change| spans_regions(change) || !is_made(change));
        MemberPlan {
            name: self.target.name.clone(),
            provider: self.cluster.definition.spec().provider.clone(),
            region: self.target.region.clone(),
            work: self.standing.work(runs_gates),
            plan,
        }
    }

    pub fn has_work(&self, until: Stage) -> bool {
        self.standing.work(until == Stage::ArgoCd) != Work::Skip
    }
}

/// No names stand for all.
pub(super) fn is_among(cluster: &ClusterName, names: &[String]) -> bool {
    names.is_empty() || names.iter().any(|name| name == cluster.as_str())
}

/// A run in one region takes such a change only as far as the others allow, so it stays in that region's plan.
fn spans_regions(change: &Change) -> bool {
    change.kind == "kubernetes" || (change.kind, change.name.as_str()) == ("manifests", "bootstrap")
}

fn bypassing(open: &Job, ahead: &Job, runs_gates: bool) -> Error {
    let error = Error::refused(format!(
        "{} would go ahead in wave {}, but the gate of wave {} has not passed for {} as it is now",
        ahead.target.name, ahead.wave.name, open.wave.name, open.target.name
    ));
    let way = if runs_gates { "roll that wave out first" } else { "leave --until out" };
    error.with_hint(format!("{way}, or add --skip-earlier-gates"))
}
