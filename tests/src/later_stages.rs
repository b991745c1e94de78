//! One cluster, whose `up` is killed at every step from the first config to the root Application.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{Cluster, Event, Stage, StepState};
use talos_cloud_tools::Tool;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Notify;

use crate::{Lab, Machines, Subject, up};

/// The chart's own hook is switched on, so that Helm stays long enough in mid-install to be killed there.
const ARGOCD: &str = "
argocd:
  values: {redisSecretInit: {enabled: true}}
  repository: {url: 'https://git.example.com/lab.git', path: clusters/lab}
";

/// Kills the `up` of three control planes and a worker at each step after the machines exist, and sees it finish.
pub async fn later_stages_survive_interruption(subject: &Subject) -> Result<()> {
    let lab = Lab::start(subject).await?;
    let cluster = lab.cluster_with_own_secrets("lab", &(lab.size("lab", 3) + ARGOCD))?;
    let uses_api = cluster.plan(Stage::Talos).await?.changes.iter().any(|change| change.detail == "over the Talos API");
    up(&cluster, Stage::Infrastructure).await?;
    let (census, keys) = (lab.census(), stored_keys(&cluster)?);

    let calls = uses_api.then_some("ApplyConfiguration").into_iter().chain(["Bootstrap"]);
    for (path, effect) in calls.flat_map(|path| [(path, Effect::HoldBefore), (path, Effect::HoldAfter)]) {
        let world = lab.sandbox.world();
        world.arm(RequestFault { path: Some(path.to_owned()), ..RequestFault::new(effect) });
        kill_at(&cluster, world.held()).await.with_context(|| format!("{effect:?} {path}"))?;
        world.clear_faults();
    }

    let steps = Arc::new(Steps::default());
    let watched = cluster.clone().with_listener({
        let steps = steps.clone();
        move |event| steps.notice(event)
    });
    let mut kills = steps.kill_at_each(&watched, Stage::Addons).await?;
    kill_at(&cluster, pending_install(&lab, &cluster).await?).await.context("in mid-install")?;
    kills += steps.kill_at_each(&watched, Stage::ArgoCd).await?;
    ensure!(kills >= 10, "up was killed at only {kills} steps");

    let status = cluster.status().await?;
    ensure!(status.healthy && status.etcd_members == ["lab-cp-1", "lab-cp-2", "lab-cp-3"], "{status:#?}");
    ensure!(status.argocd.root_application.is_some_and(|root| root.is_good()), "the root Application is not synced");
    ensure!(stored_keys(&cluster)? == keys, "the keys have changed");
    // Listed machines enter the inventory only as they are configured.
    ensure!(matches!(subject.machines, Machines::Listed(_)) || lab.census() == census, "the machines have changed");
    let releases = lab.run(Tool::Helm, &cluster, &["list", "--all-namespaces", "--deployed", "--short"]).await?;
    ensure!(releases.lines().any(|name| name == "argocd"), "Helm lists {releases}");
    let plan = cluster.plan(Stage::ArgoCd).await?;
    ensure!(plan.changes.is_empty(), "changes remain: {:?}", plan.changes);

    lab.down(&cluster).await?;
    ensure!(lab.census().is_empty(), "down left {:?}", lab.census());
    Ok(())
}

async fn kill_at(cluster: &Cluster, moment: impl Future) -> Result<()> {
    tokio::select! {
        _ = moment => Ok(()),
        outcome = up(cluster, Stage::ArgoCd) => bail!("up ended before it could be killed: {outcome:?}"),
    }
}

/// A future that ends when Helm has recorded the start of an install.
async fn pending_install(lab: &Lab, cluster: &Cluster) -> Result<impl Future> {
    let mut kubectl = lab.command(Tool::Kubectl, cluster).await?;
    kubectl.args([
        "get",
        "secrets",
        "--all-namespaces",
        "--selector=status=pending-install",
        "--watch",
        "--output=name",
    ]);
    let mut watch = kubectl.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("kubectl has no output")?).lines();
    Ok(async move {
        if !matches!(lines.next_line().await, Ok(Some(_))) {
            std::future::pending::<()>().await;
        }
        drop(watch);
    })
}

fn stored_keys(cluster: &Cluster) -> Result<serde_json::Value> {
    let state: serde_json::Value = serde_json::from_slice(&std::fs::read(cluster.state_path())?)?;
    state.get("secrets").cloned().context("the state has no secrets")
}

/// The starts and ends of steps that some run has reached.
#[derive(Default)]
struct Steps {
    reached: Mutex<HashSet<String>>,
    news: Notify,
}

impl Steps {
    fn notice(&self, event: Event) {
        if let Event::Step { kind, name, state: state @ (StepState::Started | StepState::Done), .. } = event
            && self.reached.lock().unwrap_or_else(PoisonError::into_inner).insert(format!("{kind} {name} {state:?}"))
        {
            self.news.notify_waiters();
        }
    }

    /// Runs `up` again and again, killing it at the first step that no run has reached, until one run ends.
    async fn kill_at_each(&self, cluster: &Cluster, until: Stage) -> Result<usize> {
        let mut kills = 0;
        loop {
            tokio::select! {
                biased;
                () = self.news.notified() => kills += 1,
                outcome = up(cluster, until) => return outcome.map(|_| kills).with_context(|| format!("after {kills} kills")),
            }
        }
    }
}
