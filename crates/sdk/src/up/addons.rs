//! What goes into Kubernetes, in order: the platform's add-ons, then, once nodes can take pods, Argo CD.

use std::collections::BTreeMap;
use std::path::Path;

use futures::future::try_join_all;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Action, Addon, Chart, ClusterSpec, Error, ErrorClass, KubeSecret, Result, Stage};
use talos_cloud_engine::Change;
use talos_cloud_kube::argocd::{self, RootApplication, SyncResult};
use talos_cloud_kube::{Helm, Kubernetes, NodeReport, Release, SecretStanding, Standing};

use super::{Plan, Run};
use crate::blueprint::Blueprint;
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
            platform: platform.iter().cloned().map(Release::new).collect::<Result<_>>()?,
            argocd: Release::new(argocd::addon(spec, &blueprint.versions.argocd_chart, &credentials))?,
            root: RootApplication::of(spec),
            repository_in_doubt,
        })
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
        let mut changes = Vec::new();
        for release in self.addons.until(self.until) {
            let addon = &release.addon;
            changes.extend(tasks(kubernetes, release).await?.into_iter().map(|task| match task {
                Task::Secret(action, secret) => Change::new(action, "secret", qualified(addon, &secret), ""),
                Task::Install(action) => Change::new(action, "release", &addon.release, describe(&addon.chart)),
            }));
        }
        if let Some(kubernetes) = kubernetes {
            let relabelled = missing_labels(&self.blueprint.spec, &kubernetes.nodes().await?).into_iter();
            changes.extend(relabelled.map(|(name, _)| Change::new(Action::Update, "labels", name, "")));
        }
        changes.extend(self.root_change(kubernetes).await?);
        Ok(changes)
    }

    /// A chart that does not render is an error. One that cannot be fetched just now gives a warning.
    async fn try_out(&self, addon: &Addon) -> Result<Option<String>> {
        let helm = Helm::new(&self.cluster.environment).await?;
        let chart = describe(&addon.chart);
        match helm.try_out(addon, &self.state.versions.kubernetes).await {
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

    pub(super) async fn install_addons(&self, kubernetes: &Kubernetes, scratch: &Path) -> Result<Option<SyncResult>> {
        if self.until < Stage::Addons {
            return Ok(None);
        }
        for release in &self.addons.platform {
            self.install(kubernetes, release, scratch).await?;
        }
        self.await_usable_nodes(kubernetes).await?;
        if self.until < Stage::ArgoCd {
            return Ok(None);
        }
        self.install(kubernetes, &self.addons.argocd, scratch).await?;
        self.hand_over(kubernetes).await
    }

    async fn install(&self, kubernetes: &Kubernetes, release: &Release, scratch: &Path) -> Result<()> {
        let (addon, events, pace) = (&release.addon, &self.cluster.events, self.cluster.environment.pace);
        let progress = events.start(Action::Wait, "add-on", &addon.release);
        let steps = async {
            for task in retry(pace, &progress, || tasks(Some(kubernetes), release)).await? {
                match task {
                    Task::Secret(action, secret) => {
                        let step = events.start(action, "secret", qualified(addon, &secret));
                        until(pace, step, || kubernetes.apply_secret(&addon.namespace, &secret)).await?;
                    }
                    Task::Install(action) => {
                        progress.note(format!("installing {}", describe(&addon.chart)));
                        let step = events.start(action, "release", &addon.release);
                        pace.within(&step, self.run_helm(kubernetes, release, scratch)).await?;
                    }
                }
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

    /// Ready is not enough: until the cloud controller lifts its taint, Argo CD's pods stay pending.
    async fn await_usable_nodes(&self, kubernetes: &Kubernetes) -> Result<()> {
        let spec = &self.blueprint.spec;
        let all_usable = || async {
            let nodes = kubernetes.nodes().await?;
            for (name, labels) in missing_labels(spec, &nodes) {
                kubernetes.label_node(name, &labels).await?;
            }
            let obstacle_of =
                |name: &str| nodes.get(name).map_or(Some("not registered".to_owned()), NodeReport::obstacle);
            let slow: Vec<_> =
                spec.nodes().filter_map(|(_, node)| Some((&node.name, obstacle_of(node.name.as_str())?))).collect();
            let total = spec.nodes().count();
            slow.first().map_or(Ok(()), |(name, obstacle)| {
                Err(Error::transient(format!("{} of {total} ready; {name}: {obstacle}", total - slow.len())))
            })
        };
        until(self.cluster.environment.pace, self.cluster.events.start(Action::Wait, "kubernetes", "nodes"), all_usable)
            .await
    }
}

async fn tasks(kubernetes: Option<&Kubernetes>, release: &Release) -> Result<Vec<Task>> {
    let addon = &release.addon;
    let standing = match kubernetes {
        Some(kubernetes) => kubernetes.standing(release).await?,
        None => Standing::Absent,
    };
    let needs_redis_password = addon.release == argocd::RELEASE && standing != Standing::HandedOver;
    let made_once = needs_redis_password.then(argocd::redis_secret).transpose()?;
    let secrets =
        addon.secrets.iter().cloned().map(|secret| (secret, true)).chain(made_once.map(|secret| (secret, false)));
    let mut tasks = Vec::new();
    for (secret, is_kept_current) in secrets.collect::<Vec<_>>() {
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
        Standing::Unfinished | Standing::Outdated => tasks.push(Task::Install(Action::Update)),
        Standing::Current | Standing::HandedOver => {}
    }
    Ok(tasks)
}

/// The file's labels that a worker lacks and may not give itself, such as `node-role.kubernetes.io/worker`.
fn missing_labels<'a>(
    spec: &'a ClusterSpec,
    nodes: &BTreeMap<String, NodeReport>,
) -> Vec<(&'a str, BTreeMap<String, String>)> {
    let mut missing = Vec::new();
    for (pool, node) in spec.nodes().filter(|(pool, _)| pool.role == Role::Worker) {
        let Some(live) = nodes.get(node.name.as_str()) else { continue };
        let wanted = ClusterSpec::labels_of(pool, node).into_iter().filter(|(key, _)| !key.is_settable_by_kubelet());
        let wanted = wanted.map(|(key, value)| (key.as_str().to_owned(), value.as_str().to_owned()));
        let labels: BTreeMap<_, _> = wanted.filter(|(key, value)| live.labels.get(key) != Some(value)).collect();
        if !labels.is_empty() {
            missing.push((node.name.as_str(), labels));
        }
    }
    missing
}

fn qualified(addon: &Addon, secret: &KubeSecret) -> String {
    format!("{}/{}", addon.namespace, secret.name)
}

fn describe(chart: &Chart) -> String {
    match chart {
        Chart::Published { name, version, .. } => format!("{name} {version}"),
        Chart::Local(path) => path.display().to_string(),
    }
}
