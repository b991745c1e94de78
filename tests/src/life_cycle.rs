use anyhow::{Result, ensure};
use talos_cloud_sandbox::{Fault, Item};
use talos_cloud_sdk::{DownOptions, Stage};

use crate::{Lab, Machines, Subject, up};

/// `up`, an empty plan, a second `up` with no writes, and a `down` that needs no living node and spares strangers.
pub async fn life_cycle(subject: &Subject) -> Result<()> {
    // Users spawn the SDK's futures, and this compiles only while they can.
    let subject = subject.clone();
    tokio::spawn(async move { live(&subject).await }).await?
}

async fn live(subject: &Subject) -> Result<()> {
    let lab = Lab::start(subject).await?;
    (subject.add_strangers)(&lab.sandbox).await?;
    let strangers = lab.sandbox.inventory();
    ensure!(!strangers.is_empty(), "the subject made no strangers");
    let neighbour = lab.cluster_with_own_secrets("lab-two", &lab.size("lab-two", 1))?;
    up(&neighbour, Stage::Infrastructure).await?;
    let (others, writes) = (lab.sandbox.inventory(), lab.writes().len());

    let cluster = lab.cluster_with_own_secrets("lab", &lab.size("lab", 1))?;
    ensure!(!cluster.plan(Stage::ArgoCd).await?.changes.is_empty(), "the first plan is empty");
    ensure!(lab.writes().len() == writes && !cluster.state_path().exists(), "planning wrote something");
    up(&cluster, Stage::ArgoCd).await?;
    let status = cluster.status().await?;
    ensure!(status.healthy && status.etcd_members == ["lab-cp-1"], "after up: {status:#?}");

    let (plan, settled) = (cluster.plan(Stage::ArgoCd).await?, lab.writes().len());
    ensure!(plan.changes.is_empty() && plan.refusals.is_empty(), "the second plan: {plan:#?}");
    let state = std::fs::read(cluster.state_path())?;
    up(&cluster, Stage::ArgoCd).await?;
    ensure!(lab.writes().len() == settled, "the second up wrote {:#?}", lab.writes().split_off(settled));
    ensure!(std::fs::read(cluster.state_path())? == state, "the second up changed the state");

    if let Machines::Made(_) = subject.machines {
        lab.sandbox.fault(Fault::KillNode { name: "lab-cp-1".to_owned() })?;
    }
    cluster.down(DownOptions::default()).await?.apply().await?;
    ensure!(lab.sandbox.inventory() == others, "after down: {:#?}", lab.sandbox.inventory());
    let touches = |path: &str, item: &Item| path.split('/').any(|part| part == item.id);
    let touched =
        lab.writes().split_off(writes).into_iter().find(|write| others.iter().any(|item| touches(&write.path, item)));
    ensure!(touched.is_none(), "a stranger's resource was touched: {touched:?}");
    ensure!(neighbour.plan(Stage::Infrastructure).await?.changes.is_empty(), "the neighbour was changed");

    lab.down(&neighbour).await?;
    ensure!(lab.sandbox.inventory() == strangers, "after down --images: {:#?}", lab.sandbox.inventory());
    Ok(())
}
