//! Clusters that are made at the same time in one account.

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{DownOptions, Stage};

use crate::{Lab, Subject, up};

/// Three clusters build the image as often as one, and leave what one leaves. So do two, if the one that builds is
/// cancelled. `build` is a part of the path of a write that only a build makes.
pub async fn clusters_share_one_image(subject: &Subject, build: &str) -> Result<()> {
    let alone = come_and_go(&Lab::start(subject).await?, &["a"], build).await?;
    ensure!(alone.0 > 0, "no write's path holds {build}");
    let together = come_and_go(&Lab::start(subject).await?, &["a", "b", "c"], build).await?;
    ensure!(together == alone, "three clusters gave {together:?}, and one {alone:?}");

    let lab = Lab::start(subject).await?;
    let world = lab.sandbox.world();
    world.arm(RequestFault { path: Some(build.to_owned()), ..RequestFault::new(Effect::HoldAfter) });
    let (first, second) = (lab.cluster("a", &lab.size("a", 1))?, lab.cluster("b", &lab.size("b", 1))?);
    let waiting = second.up(Stage::Infrastructure).await?;
    tokio::select! {
        _ = world.held() => world.clear_faults(),
        outcome = up(&first, Stage::Infrastructure) => bail!("the run ended without that write: {outcome:?}"),
    }
    waiting.apply().await?;
    let (_, left) = come_and_go(&lab, &["a", "b"], build).await?;
    ensure!(left == alone.1, "a cancelled build left {left:?}, not {:?}", alone.1);
    Ok(())
}

/// How many writes were the build's, and what outlives the clusters.
async fn come_and_go(lab: &Lab, names: &[&str], build: &str) -> Result<(usize, Vec<String>)> {
    let clusters = names.iter().map(|name| lab.cluster(name, &lab.size(name, 1))).collect::<Result<Vec<_>>>()?;
    try_join_all(clusters.iter().map(|cluster| up(cluster, Stage::Infrastructure))).await?;
    let builds = lab.writes().iter().filter(|write| write.path.contains(build)).count();
    for cluster in &clusters {
        let plan = cluster.plan(Stage::Infrastructure).await?;
        ensure!(plan.changes.is_empty(), "up left changes: {:?}", plan.changes);
    }
    let downs = clusters.iter().map(|cluster| async { cluster.down(DownOptions::default()).await?.apply().await });
    try_join_all(downs).await?;
    Ok((builds, lab.census()))
}
