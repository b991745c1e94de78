//! What goes into Kubernetes, in order: what nodes need, then, once they can take pods, the other add-ons and Argo CD.

use std::path::Path;

use futures::future::try_join_all;
use talos_cloud_core::{Action, Addon, BuiltIn, Error, KubeSecret, Progress, Result, Stage, Values};
use talos_cloud_kube::argocd::{self, RootApplication, SyncResult};
use talos_cloud_kube::{Helm, Kubernetes};
use tokio::sync::watch;

use super::Run;
use super::addon_tasks::{RECEIPTS, Task, blank_receipt};
use crate::addons::{self, Content, Item};
use crate::blueprint::Blueprint;
use crate::ledger::Ledger;
use crate::secrets::GitAccess;
use crate::wait::{Pauses, retry, until};

/// A server that stays unreachable is reported, not waited for.
const FETCH_ATTEMPTS: usize = 10;
/// The name of its item, whatever its release is called.
pub(super) const ARGO_CD: &str = "argocd";

pub(super) struct Addons {
    items: Vec<Item>,
    argocd: Option<Item>,
    pub root: Option<RootApplication>,
    /// The plan has warned that Argo CD may be unable to read the repository.
    pub repository_in_doubt: bool,
}

/// Where an add-on is installed, and with what.
#[derive(Clone, Copy)]
struct Target<'a> {
    kubernetes: &'a Kubernetes,
    values: &'a Values,
    scratch: &'a Path,
}

impl Addons {
    pub fn new(blueprint: &Blueprint, platform: &[Addon], git: GitAccess, repository_in_doubt: bool) -> Result<Self> {
        let (GitAccess::Real(credentials) | GitAccess::Placeholder(credentials)) = git;
        let spec = &blueprint.spec;
        let argocd = argocd::addon(&spec.argocd, &blueprint.versions.argocd_chart, &credentials);
        let argocd =
            Item { name: ARGO_CD.to_owned(), ..Item::plain(argocd, Some(spec.place_of(&["argocd"]).clone()))? };
        Ok(Self {
            items: our_items(blueprint, platform)?,
            argocd: spec.argocd.is_enabled().then_some(argocd),
            root: RootApplication::of(&spec.argocd),
            repository_in_doubt,
        })
    }

    pub fn set_platform(&mut self, blueprint: &Blueprint, platform: &[Addon]) -> Result<()> {
        our_items(blueprint, platform).map(|items| self.items = items)
    }

    pub fn until(&self, stage: Stage) -> Vec<&Item> {
        let items = self.items.iter().filter(|_| stage >= Stage::Addons);
        items.chain(self.argocd.iter().filter(|_| stage >= Stage::ArgoCd)).collect()
    }
}

/// Without those that an adopted cluster has from somebody else.
fn our_items(blueprint: &Blueprint, platform: &[Addon]) -> Result<Vec<Item>> {
    let mut items = addons::assemble(blueprint, platform)?;
    items.retain(|item| !blueprint.heritage.as_ref().is_some_and(|heritage| heritage.leaves_alone(&item.name)));
    Ok(items)
}

impl Run {
    pub(super) async fn install_addons(
        &self,
        kubernetes: &Kubernetes,
        values: &Values,
        scratch: &Path,
    ) -> Result<Option<SyncResult>> {
        if self.until < Stage::Addons {
            return Ok(None);
        }
        let target = Target { kubernetes, values, scratch };
        let (early, others): (Vec<_>, Vec<_>) = self.addons.items.iter().partition(|item| item.is_early);
        // Together, since a cloud controller may wait for provider ids, and some of the CNI's pods for the controller.
        // Others of them may wait for a worker, which only the autoscaler brings.
        let rest = async {
            self.await_usable_nodes(kubernetes, values).await?;
            Box::pin(self.install_all(target, &others, async { Ok(()) })).await
        };
        self.install_all(target, &early, rest).await?;
        let Some(argocd) = self.addons.argocd.as_ref().filter(|_| self.until >= Stage::ArgoCd) else { return Ok(None) };
        self.install(target, argocd, || ()).await?;
        self.hand_over(kubernetes).await
    }

    /// Each starts once those before it have cleared the way, and `last` once all have. An early one does so by being
    /// written, as its pods may need what follows it. Any other does so by being ready.
    async fn install_all(
        &self,
        target: Target<'_>,
        items: &[&Item],
        last: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let cleared = &watch::Sender::new(vec![false; items.len()]);
        let installs = items.iter().enumerate().map(|(index, item)| async move {
            let may_start =
                |all: &Vec<bool>| items.iter().zip(all).all(|(other, done)| *done || !item.after.contains(&other.name));
            drop(cleared.subscribe().wait_for(may_start).await);
            self.install(target, item, || cleared.send_modify(|all| all[index] = true)).await
        });
        let last = async {
            drop(cleared.subscribe().wait_for(|all| !all.contains(&false)).await);
            last.await
        };
        futures::try_join!(try_join_all(installs), last).map(drop)
    }

    /// New nodes need the CNI and the cloud controller, with working credentials. A cloud controller for a newer
    /// Kubernetes waits for that.
    pub(super) async fn ready_platform(&self, kubernetes: &Kubernetes, ledger: &Ledger) -> Result<()> {
        let target = Target { kubernetes, values: &self.round.values, scratch: &ledger.lock.scratch_folder()? };
        for item in self.addons.until(self.until).into_iter().filter(|item| item.is_early) {
            let mut late_secrets = item.addon().into_iter().flat_map(|addon| &addon.late_secrets);
            if late_secrets.any(|(_, data)| !matches!(target.values.peek(data), Ok(Some(_)))) {
                continue;
            }
            let is_held = self.blueprint.kubernetes_floor.is_some() && item.name == BuiltIn::CloudController.key();
            for task in self.tasks(Some(kubernetes), item, target.values).await? {
                match task {
                    Task::Install(Action::Update) if is_held => {}
                    Task::Receipt(_) => {}
                    task => self.perform(task, target, item).await?,
                }
            }
        }
        Ok(())
    }

    async fn install(&self, target: Target<'_>, item: &Item, clear_the_way: impl Fn()) -> Result<()> {
        let (events, pace) = (&self.cluster.events, self.cluster.environment.pace);
        let late_secrets = item.addon().into_iter().flat_map(|addon| &addon.late_secrets);
        try_join_all(late_secrets.map(|(_, data)| target.values.wait(data))).await?;
        let progress = events.start(Action::Wait, "add-on", item.title().1);
        let steps = async {
            let tasks = retry(pace, &progress, || self.tasks(Some(target.kubernetes), item, target.values)).await?;
            let (receipt, writes): (Vec<_>, Vec<_>) = tasks.into_iter().partition(|it| matches!(it, Task::Receipt(_)));
            let is_installed = writes.iter().any(|task| matches!(task, Task::Install(_)));
            if is_installed {
                progress.note(format!("installing {}", item.origin()));
            }
            for task in writes {
                self.perform(task, target, item).await?;
            }
            if item.is_early {
                clear_the_way();
            }
            // Pods on a dead node never get ready, and those that have been handed over are Argo CD's to watch.
            let is_watched = !receipt.is_empty() || item.addon().is_some() && !item.hand_over;
            if is_watched && self.down.is_empty() {
                self.await_pods(target.kubernetes, item, &progress).await?;
            }
            try_join_all(receipt.into_iter().map(|task| self.perform(task, target, item))).await
        };
        pace.within(&progress, steps).await.map(|_| clear_the_way())
    }

    async fn await_pods(&self, kubernetes: &Kubernetes, item: &Item, progress: &Progress) -> Result<()> {
        let environment = &self.cluster.environment;
        let pods_are_ready = || async {
            let obstacle = match &item.content {
                Content::Release(it) => kubernetes.release_obstacle(&it.addon.namespace, &it.addon.release).await?,
                Content::Manifests(it) => {
                    kubernetes.objects_obstacle(it.objects(environment).await?, &it.namespace).await?
                }
            };
            obstacle.map_or(Ok(()), |obstacle| Err(Error::transient(obstacle)))
        };
        retry(environment.pace, progress, pods_are_ready).await
    }

    async fn perform(&self, task: Task, target: Target<'_>, item: &Item) -> Result<()> {
        let (kubernetes, events, pace) = (target.kubernetes, &self.cluster.events, self.cluster.environment.pace);
        let write = async |action, namespace: &str, secret: KubeSecret| {
            let step = events.start(action, "secret", format!("{namespace}/{}", secret.name));
            until(pace, step, || kubernetes.apply_secret(namespace, &secret)).await
        };
        match (task, &item.namespace) {
            (Task::Namespace(action), Some((name, level))) => {
                until(pace, events.start(action, "namespace", name), || kubernetes.prepare_namespace(name, *level))
                    .await
            }
            (Task::Namespace(_), None) => Ok(()),
            (Task::Secret(action, namespace, secret), _) => write(action, &namespace, secret).await,
            (Task::Receipt(secret), _) => write(Action::Update, RECEIPTS, secret).await,
            (Task::Install(action), _) => {
                let step = events.start(action, item.title().0, item.title().1);
                let writes = async {
                    if let Some(blank) = &blank_receipt(item, action) {
                        retry(pace, &step, || kubernetes.apply_secret(RECEIPTS, blank)).await?;
                    }
                    self.write_content(target, item, &step).await
                };
                pace.within(&step, writes).await
            }
        }
    }

    async fn write_content(&self, target: Target<'_>, item: &Item, step: &Progress) -> Result<()> {
        let (Target { kubernetes, scratch, .. }, environment) = (target, &self.cluster.environment);
        match &item.content {
            Content::Release(release) => {
                retry(environment.pace, step, || self.check_install(kubernetes, item)).await?;
                let (helm, release) = (Helm::new(environment).await?, &release.following_secrets(target.values)?);
                self.persist(|| helm.install(kubernetes, release, scratch)).await
            }
            Content::Manifests(manifests) => {
                let objects = self.persist(|| manifests.objects(environment)).await?;
                retry(environment.pace, step, || kubernetes.apply_objects(objects, &manifests.namespace)).await
            }
        }
    }

    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut pauses = Pauses::new(self.cluster.environment.pace);
        for _ in 1..FETCH_ATTEMPTS {
            match attempt().await {
                Err(error) if error.class().may_pass() => pauses.sleep().await,
                outcome => return outcome,
            }
        }
        attempt().await
    }

    /// Refuses a Cilium that would cut running pods off.
    pub(super) async fn check_install(&self, kubernetes: &Kubernetes, item: &Item) -> Result<()> {
        let Some(addon) = item.addon().filter(|addon| addon.part_of == Some(BuiltIn::Cilium)) else { return Ok(()) };
        let place = self.blueprint.spec.place_of(&["addons", "cilium"]);
        if kubernetes.daemon_set_tag(&addon.namespace, "kube-flannel").await?.is_some() {
            return Err(Error::refused("Flannel runs in the cluster, so Cilium is not installed").at(place));
        }
        let running = kubernetes.daemon_set_tag(&addon.namespace, &addon.release).await?;
        running.map_or(Ok(()), |running| addons::check_cilium_upgrade(addon, &running).map_err(|error| error.at(place)))
    }
}
