//! The hand-off: the root Application, and what Argo CD makes of it.

use talos_cloud_core::{Action, Error, Progress, Result, Stage};
use talos_cloud_engine::Change;
use talos_cloud_kube::Kubernetes;
use talos_cloud_kube::argocd::{RootApplication, SyncResult};
use tokio::time::Instant;

use super::Run;
use crate::wait::{Pauses, retry, until};

const KIND: &str = "application";
/// In polls. A starting Argo CD reports errors that pass; what Git deploys may take far longer than `up` should.
const ERROR_PATIENCE: u32 = 40;
const SYNC_PATIENCE: u32 = 240;

impl Run {
    pub(super) async fn root_change(&self, kubernetes: Option<&Kubernetes>) -> Result<Option<Change>> {
        let Some(root) = self.addons.root.as_ref().filter(|_| self.until >= Stage::ArgoCd) else { return Ok(None) };
        let live = match kubernetes {
            Some(kubernetes) => kubernetes.root_application(&self.blueprint.spec.argocd).await?,
            None => None,
        };
        let action = match live {
            None => Action::Create,
            Some(live) if root.is_settled_in(&live) || self.blueprint.spec.only_region.is_some() => return Ok(None),
            Some(_) => Action::Update,
        };
        Ok(Some(Change::new(action, KIND, self.root_name(), "")))
    }

    pub(super) async fn hand_over(&self, kubernetes: &Kubernetes) -> Result<Option<SyncResult>> {
        let Some(root) = &self.addons.root else { return Ok(None) };
        let (events, pace) = (&self.cluster.events, self.cluster.environment.pace);
        let progress = events.start(Action::Wait, "sync", self.root_name());
        let steps = async {
            let change = retry(pace, &progress, || self.root_change(Some(kubernetes))).await?;
            if let Some(change) = &change {
                let step = events.start(change.action, KIND, self.root_name());
                until(pace, step, || kubernetes.apply_root_application(root)).await?;
            }
            let result = self.watch_sync(kubernetes, root, change.is_some(), &progress).await?;
            match &result.error {
                Some(error) if !self.addons.repository_in_doubt => Err(Error::permanent(format!(
                    "Argo CD says: {error}"
                ))
                .with_hint("the cluster is up, and Argo CD keeps trying: mend the repository or `argocd.repository`")),
                _ => Ok(result),
            }
        };
        let result = pace.within(&progress, steps).await?;
        if !result.is_good() {
            events.warn(format!("the root Application is not synced and healthy: {result}"));
        }
        Ok(Some(result))
    }

    fn root_name(&self) -> &str {
        self.blueprint.spec.argocd.root_application()
    }

    /// Watches until the Application is well, or has had its time.
    async fn watch_sync(
        &self,
        kubernetes: &Kubernetes,
        root: &RootApplication,
        is_new: bool,
        progress: &Progress,
    ) -> Result<SyncResult> {
        let pace = self.cluster.environment.pace;
        let (started, mut pauses) = (Instant::now(), Pauses::new(pace));
        let current = || async {
            let live =
                kubernetes.root_application(&self.blueprint.spec.argocd).await?.filter(|live| !root.is_unseen_in(live));
            live.map(|live| live.sync_result()).ok_or_else(|| Error::transient("Argo CD has not looked at it yet"))
        };
        loop {
            let result = retry(pace, progress, current).await?;
            progress.note(result.to_string());
            let patience = match &result.error {
                Some(_) if self.addons.repository_in_doubt => 0,
                Some(_) => ERROR_PATIENCE,
                None if is_new || result.sync == "Unknown" => SYNC_PATIENCE,
                None => 0,
            };
            if result.is_good() || started.elapsed() >= (pace.poll * patience).min(pace.deadline / 2) {
                return Ok(result);
            }
            pauses.sleep().await;
        }
    }
}
