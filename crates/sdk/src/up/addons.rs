//! What goes into Kubernetes, in order: the platform's add-ons, then, once nodes can take pods, Argo CD.

use std::collections::BTreeMap;
use std::path::Path;

use futures::future::try_join_all;
use talos_cloud_core::{Action, Addon, Chart, Error, ErrorClass, KubeSecret, Result, Stage, Values};
use talos_cloud_engine::Change;
use talos_cloud_kube::argocd::{self, RootApplication, SyncResult};
use talos_cloud_kube::{Helm, Kubernetes, Release, SecretStanding, Standing};

use super::{Plan, Run};
use crate::blueprint::Blueprint;
use crate::ledger::Ledger;
use crate::secrets::GitAccess;
use crate::wait::{Pauses, retry, until};

/// A chart repository that stays unreachable is reported, not waited for.
const HELM_ATTEMPTS: usize = 10;

pub(super) struct Addons {
    platform: Vec<Release>,
    argocd: Release,
    pub root: Option<RootApplication>,
    /// The plan has warned that Argo CD may be unable to read the repository.
    pub repository_in_doubt: bool,
}

/// A write that a release needs.
enum Task {
    Secret(Action, KubeSecret),
    Install(Action),
}

impl Addons {
    pub fn new(blueprint: &Blueprint, platform: &[Addon], git: GitAccess, repository_in_doubt: bool) -> Result<Self> {
        let (GitAccess::Real(credentials) | GitAccess::Placeholder(credentials)) = git;
        let spec = &blueprint.spec.argocd;
        Ok(Self {
            platform: releases(platform)?,
            argocd: Release::new(argocd::addon(spec, &blueprint.versions.argocd_chart, &credentials))?,
            root: RootApplication::of(spec),
            repository_in_doubt,
        })
    }

    pub fn set_platform(&mut self, platform: &[Addon]) -> Result<()> {
        releases(platform).map(|releases| self.platform = releases)
    }

    fn until(&self, stage: Stage) -> Vec<&Release> {
        let platform = self.platform.iter().filter(|_| stage >= Stage::Addons);
        platform.chain((stage >= Stage::ArgoCd).then_some(&self.argocd)).collect()
    }
}

impl Run {
    /// `kubernetes` is `None` for a cluster that has none yet.
    pub(super) async fn forecast_addons(&self, kubernetes: Option<Result<Kubernetes>>, plan: &mut Plan) -> Result<()> {
        let releases = self.addons.until(self.until);
        let seen = match kubernetes {
            None => self.addon_changes(None).await,
            Some(Ok(kubernetes)) => self.addon_changes(Some(&kubernetes)).await,
            Some(Err(error)) => Err(error),
        };
        let changes = match seen {
            Ok(changes) => changes,
            Err(error) => {
                plan.warnings.push(format!("the add-ons could not be compared: {}", error.message()));
                let unknown = |release: &&Release| {
                    Change::new(Action::Update, "release", &release.addon.release, "if it differs")
                };
                plan.changes.extend(releases.iter().map(unknown));
                return Ok(());
            }
        };
        let is_installed = |release: &&Release| {
            changes.iter().any(|change| change.kind == "release" && change.name == release.addon.release)
        };
        let trials: Vec<_> =
            releases.into_iter().filter(is_installed).map(|release| self.try_out(&release.addon)).collect();
        plan.warnings.extend(try_join_all(trials).await?.into_iter().flatten());
        plan.changes.extend(changes);
        Ok(())
    }

    async fn addon_changes(&self, kubernetes: Option<&Kubernetes>) -> Result<Vec<Change>> {
        let (mut changes, values) = (Vec::new(), &self.round.values);
        for release in self.addons.until(self.until) {
            let addon = &release.addon;
            changes.extend(self.tasks(kubernetes, release, values).await?.into_iter().map(|task| match task {
                Task::Secret(action, secret) => Change::new(action, "secret", qualified(addon, &secret), ""),
                Task::Install(action) => Change::new(action, "release", &addon.release, describe(&addon.chart)),
            }));
        }
        changes.extend(self.root_change(kubernetes).await?);
        Ok(changes)
    }

    /// A chart that does not render is an error. One that cannot be fetched just now gives a warning.
    async fn try_out(&self, addon: &Addon) -> Result<Option<String>> {
        let helm = Helm::new(&self.cluster.environment).await?;
        let chart = describe(&addon.chart);
        match helm.try_out(addon, &self.blueprint.versions.kubernetes).await {
            Ok(()) => Ok(None),
            Err(error) if error.class().may_pass() => {
                Ok(Some(format!("the chart {chart} is untried: {}", error.message())))
            }
            Err(error) if addon.release == argocd::RELEASE => {
                Err(error.with_class(ErrorClass::Input).context(chart).at(self.blueprint.spec.place_of(&["argocd"])))
            }
            Err(error) => Err(error.context(chart)),
        }
    }

    pub(super) async fn install_addons(
        &self,
        kubernetes: &Kubernetes,
        values: &Values,
        scratch: &Path,
    ) -> Result<Option<SyncResult>> {
        if self.until < Stage::Addons {
            return Ok(None);
        }
        let platform = async {
            for release in &self.addons.platform {
                self.install(kubernetes, release, values, scratch).await?;
            }
            Ok(())
        };
        // Together, since a cloud controller may wait for provider ids, and the add-ons after it for usable nodes.
        futures::try_join!(platform, self.await_usable_nodes(kubernetes, values))?;
        if self.until < Stage::ArgoCd {
            return Ok(None);
        }
        self.install(kubernetes, &self.addons.argocd, values, scratch).await?;
        self.hand_over(kubernetes).await
    }

    /// New nodes need the cloud controller, with working credentials. One for a newer Kubernetes waits for that.
    pub(super) async fn ready_platform(&self, kubernetes: &Kubernetes, ledger: &Ledger) -> Result<()> {
        let values = &self.round.values;
        for release in self.addons.platform.iter().filter(|_| self.until >= Stage::Addons) {
            if release.addon.late_secrets.iter().all(|(_, data)| matches!(values.peek(data), Ok(Some(_)))) {
                let tasks = self.tasks(Some(kubernetes), release, values).await?.into_iter();
                let is_early = |task: &Task| {
                    matches!(task, Task::Install(Action::Update)) && self.blueprint.kubernetes_floor.is_some()
                };
                for task in tasks.filter(|task| !is_early(task)) {
                    self.perform(task, kubernetes, release, &ledger.lock.scratch_folder()?).await?;
                }
            }
        }
        Ok(())
    }

    async fn perform(&self, task: Task, kubernetes: &Kubernetes, release: &Release, scratch: &Path) -> Result<()> {
        let (addon, events, pace) = (&release.addon, &self.cluster.events, self.cluster.environment.pace);
        match task {
            Task::Secret(action, secret) => {
                let step = events.start(action, "secret", qualified(addon, &secret));
                until(pace, step, || kubernetes.apply_secret(&addon.namespace, &secret)).await
            }
            Task::Install(action) => {
                let step = events.start(action, "release", &addon.release);
                pace.within(&step, self.run_helm(kubernetes, release, scratch)).await
            }
        }
    }

    async fn install(&self, kubernetes: &Kubernetes, release: &Release, values: &Values, scratch: &Path) -> Result<()> {
        let (addon, events, pace) = (&release.addon, &self.cluster.events, self.cluster.environment.pace);
        try_join_all(addon.late_secrets.iter().map(|(_, data)| values.wait(data))).await?;
        let progress = events.start(Action::Wait, "add-on", &addon.release);
        let steps = async {
            for task in retry(pace, &progress, || self.tasks(Some(kubernetes), release, values)).await? {
                if let Task::Install(_) = task {
                    progress.note(format!("installing {}", describe(&addon.chart)));
                }
                self.perform(task, kubernetes, release, scratch).await?;
            }
            // Its pods on a dead node never get ready.
            if !self.down.is_empty() {
                return Ok(());
            }
            let pods_are_ready = || async {
                let obstacle = kubernetes.release_obstacle(&addon.namespace, &addon.release).await?;
                obstacle.map_or(Ok(()), |obstacle| Err(Error::transient(obstacle)))
            };
            retry(pace, &progress, pods_are_ready).await
        };
        pace.within(&progress, steps).await
    }

    async fn run_helm(&self, kubernetes: &Kubernetes, release: &Release, scratch: &Path) -> Result<()> {
        let helm = Helm::new(&self.cluster.environment).await?;
        let mut pauses = Pauses::new(self.cluster.environment.pace);
        for _ in 1..HELM_ATTEMPTS {
            match helm.install(kubernetes, release, scratch).await {
                Err(error) if error.class().may_pass() => pauses.sleep().await,
                outcome => return outcome,
            }
        }
        helm.install(kubernetes, release, scratch).await
    }

    async fn tasks(&self, kubernetes: Option<&Kubernetes>, release: &Release, values: &Values) -> Result<Vec<Task>> {
        let addon = &release.addon;
        let standing = match kubernetes {
            Some(kubernetes) => kubernetes.standing(release).await?,
            None => Standing::Absent,
        };
        // Add-ons serve every region, so a run that is limited to one adds what is missing and changes nothing.
        let may_change = self.blueprint.spec.only_region.is_none();
        let needs_redis_password = addon.release == argocd::RELEASE && standing != Standing::HandedOver;
        let made_once = needs_redis_password.then(argocd::redis_secret).transpose()?;
        let mut secrets: Vec<_> = addon.secrets.iter().map(|secret| (secret.clone(), may_change)).collect();
        secrets.extend(made_once.map(|secret| (secret, false)));
        for (name, data) in &addon.late_secrets {
            // A plan may not know the data yet, and then shows the Secret as changing.
            let data = values.peek(data)?.unwrap_or_default();
            secrets.push((KubeSecret { name: name.clone(), labels: BTreeMap::new(), data }, may_change));
        }
        let mut tasks = Vec::new();
        for (secret, is_kept_current) in secrets {
            let standing = match kubernetes {
                Some(kubernetes) => kubernetes.secret_standing(&addon.namespace, &secret).await?,
                None => SecretStanding::Absent,
            };
            match standing {
                SecretStanding::Absent => tasks.push(Task::Secret(Action::Create, secret)),
                SecretStanding::Outdated if is_kept_current => tasks.push(Task::Secret(Action::Update, secret)),
                SecretStanding::Outdated | SecretStanding::Settled => {}
            }
        }
        match standing {
            Standing::Absent => tasks.push(Task::Install(Action::Create)),
            Standing::Outdated if !may_change => {}
            Standing::Unfinished | Standing::Outdated => tasks.push(Task::Install(Action::Update)),
            Standing::Current | Standing::HandedOver => {}
        }
        Ok(tasks)
    }
}

fn releases(addons: &[Addon]) -> Result<Vec<Release>> {
    addons.iter().cloned().map(Release::new).collect()
}

fn qualified(addon: &Addon, secret: &KubeSecret) -> String {
    format!("{}/{}", addon.namespace, secret.name)
}

fn describe(chart: &Chart) -> String {
    match chart {
        Chart::Published { name, version, .. } => format!("{name} {version}"),
        Chart::Embedded { name, version, .. } => format!("{name} {version}"),
        Chart::Local(path) => path.display().to_string(),
    }
}
