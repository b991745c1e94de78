//! Installers: one that is at work, one that fails, and one that is named by tag and digest.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use talos_cloud_conformance::up;
use talos_cloud_sdk::Stage;
use talos_cloud_talos::Secrets;
use talos_cloud_talos_api::{Client, PORT, Trust};
use tokio::net::TcpStream;

use crate::down::file;
use crate::{LONGHORN_EXTENSIONS, configure, ip, retry, start_lab};

/// It answers while it installs, as the ISO, which lacks the file's extensions.
#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_installs_is_not_taken_for_one_to_upgrade() -> Result<()> {
    let lab = start_lab().await?;
    let alone = format!("{LONGHORN_EXTENSIONS}\n{}", file(&[11]));
    let with_worker = alone.replace("nodes: [", "nodes: [{name: new, ip: 10.0.0.21, role: worker}, ");
    for keys in [alone, with_worker] {
        up(&lab.cluster("lab", &keys)?, Stage::Talos).await?;
    }
    let pulls = Vec::from_iter(lab.writes().into_iter().filter(|request| request.path.contains("Pull")));
    assert_eq!(pulls, []);
    Ok(())
}

/// Talos 1.14 stays up meanwhile, answers the cluster's admin, and says only that it is booting.
#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_fails_to_install_says_why() -> Result<()> {
    let lab = start_lab().await?;
    let unpublished = "metal: {installerImage: 'ghcr.io/siderolabs/installer:v1.14.0', ";
    let keys = format!("talos: {{configContract: 1.14}}\n{}", file(&[11]).replace("metal: {", unpublished));
    let cluster = lab.cluster("lab", &keys)?;
    let says_why = || async {
        let problem = cluster.status().await?.nodes[0].problem.clone().unwrap_or_default();
        ensure!(problem.starts_with("installing Talos (installer: failed to pull image"), "{problem}");
        Ok(())
    };
    tokio::select! {
        outcome = retry(says_why) => outcome,
        outcome = up(&cluster, Stage::Talos) => bail!("up has ended: {outcome:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_installer_is_run_by_the_name_that_its_pull_gives() -> Result<()> {
    let lab = start_lab().await?;
    let cluster = lab.cluster("lab", &file(&[11]))?;
    configure(&lab, &cluster).await?;
    let state: serde_json::Value = serde_json::from_slice(&std::fs::read(cluster.state_path())?)?;
    let admin = serde_json::from_value::<Secrets>(state["secrets"].clone())?.talos_admin(Duration::from_hours(1))?;
    let node = lab.sandbox.loopback_of_host("10.0.0.11").context("the node has no address")?;
    let stream = TcpStream::connect(format!("{node}:{PORT}")).await?;
    let (trust, patience) = (Trust::mutual(&admin.ca, &admin.certificate, &admin.key)?, Duration::from_mins(1));
    let client = Client::open(stream, ip("10.0.0.11"), &trust, patience).await?;
    let pinned = format!("registry.example.com/installer:v1.14.0@sha256:{}", "a".repeat(64));
    for installer in [pinned.as_str(), "example/installer:v1.14.0"] {
        client.install(installer, patience).await?;
    }
    Ok(())
}
