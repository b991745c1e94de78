//! The plan's lines for add-ons and Argo CD. What is to be installed is tried first, without a cluster.

use futures::future::try_join_all;
use talos_cloud_core::{Action, Error, ErrorClass, Result};
use talos_cloud_engine::Change;
use talos_cloud_kube::{Helm, Kubernetes};

use super::addon_tasks::Task;
use super::addons::ARGO_CD;
use super::{Plan, Run};
use crate::addons::{Content, Item};

impl Run {
    /// `kubernetes` is `None` for a cluster that has none yet.
    pub(super) async fn forecast_addons(&self, kubernetes: Option<Result<Kubernetes>>, plan: &mut Plan) -> Result<()> {
        let items = self.addons.until(self.until);
        let look = async {
            let kubernetes = kubernetes.transpose()?;
            let tasks = items.iter().map(|item| self.tasks(kubernetes.as_ref(), item, &self.round.values));
            let (tasks, root) = futures::try_join!(try_join_all(tasks), self.root_change(kubernetes.as_ref()))?;
            Ok::<_, Error>((tasks, root, kubernetes))
        };
        let (tasks, root, kubernetes) = match look.await {
            Ok(seen) => seen,
            Err(error) => {
                plan.warnings.push(format!("the add-ons could not be compared: {}", error.message()));
                let unknown = |(kind, name)| Change::new(Action::Update, kind, name, "if it differs");
                plan.changes.extend(items.iter().map(|item| unknown(item.title())));
                return Ok(());
            }
        };
        let mut trials = Vec::new();
        for (item, tasks) in items.into_iter().zip(tasks) {
            let is_installed = tasks.iter().any(|task| matches!(task, Task::Install(_)));
            if is_installed {
                trials.push(self.try_out(item, kubernetes.is_some()));
            }
            if let Some(kubernetes) = kubernetes.as_ref().filter(|_| is_installed) {
                let checked = self.check_install(kubernetes, item).await;
                plan.refusals.extend(checked.err().filter(|error| !error.class().may_pass()));
            }
            for change in tasks.iter().filter_map(|task| change(item, task, is_installed)) {
                // Add-ons may share a namespace.
                let is_same = |known: &Change| (known.kind, &known.name) == ("namespace", &change.name);
                if change.kind != "namespace" || !plan.changes.iter().any(is_same) {
                    plan.changes.push(change);
                }
            }
        }
        plan.changes.extend(root);
        plan.warnings.extend(try_join_all(trials).await?.into_iter().flatten());
        Ok(())
    }

    /// What does not render or parse is an error. What cannot be fetched just now gives a warning.
    async fn try_out(&self, item: &Item, has_cluster: bool) -> Result<Option<String>> {
        let environment = &self.cluster.environment;
        let (what, tried) = match &item.content {
            Content::Manifests(manifests) => {
                (format!("`{}`", item.name), manifests.objects(environment).await.map(drop))
            }
            Content::Release(release) => {
                let helm = Helm::new(environment).await?;
                let tried = helm.try_out(&release.addon, &self.blueprint.versions.kubernetes).await;
                (format!("the chart {}", item.origin()), tried)
            }
        };
        let Err(error) = tried else { return Ok(None) };
        // A chart may look in the cluster for the CRDs that are there, or that those before it bring.
        let lacks_cluster = (has_cluster || !item.after.is_empty())
            && item.name != ARGO_CD
            && item.addon().is_some_and(|addon| addon.part_of.is_none())
            && error.message().contains("execution error");
        if error.class().may_pass() || lacks_cluster {
            return Ok(Some(format!("{what} is untried: {}", error.message())));
        }
        let error = if item.addon().is_some() { error.context(item.origin()) } else { error };
        Err(match &item.place {
            Some(place) => error.with_class(ErrorClass::Input).at(place),
            None => error,
        })
    }
}

fn change(item: &Item, task: &Task, is_installed: bool) -> Option<Change> {
    let (kind, name) = item.title();
    match task {
        Task::Namespace(action) => item.namespace.as_ref().map(|(name, level)| {
            let detail = level.map(|level| format!("Pod Security {}", level.as_str()));
            Change::new(*action, "namespace", name, detail.unwrap_or_default())
        }),
        Task::Secret(action, namespace, secret) => {
            Some(Change::new(*action, "secret", format!("{namespace}/{}", secret.name), ""))
        }
        Task::Install(action) => {
            let once = if item.hand_over { ", once" } else { "" };
            Some(Change::new(*action, kind, name, format!("{}{once}", item.origin())))
        }
        Task::Receipt(_) => (!is_installed).then(|| Change::new(Action::Update, kind, name, "handed over as it is")),
    }
}
