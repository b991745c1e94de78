//! What the tests share: the emulated host as its owner sees it, and clusters without Kubernetes.

use std::io::Write;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::Sandbox;
use talos_cloud_sandbox::world::Machine;
use talos_cloud_sdk::{Cluster, Deleted, DownOptions, Event, Stage};
use tempfile::NamedTempFile;
use tokio::process::Command;

const ONE_NODE: &str = "controlPlane: {count: 1}\nworkers: {}\n";

pub async fn lab() -> Result<Lab> {
    Lab::start(&crate::libvirt()).await
}

/// A cluster of one node, with these keys in its block.
pub fn small(lab: &Lab, name: &str, keys: &str) -> Result<Cluster> {
    lab.cluster(name, &format!("{ONE_NODE}libvirt: {{{keys}}}"))
}

/// Makes the machines, and checks that nothing is then left to do.
pub async fn build(cluster: &Cluster) -> Result<()> {
    up(cluster, Stage::Infrastructure).await?;
    let left = changes(cluster).await?;
    ensure!(left.is_empty(), "up left {left:?}");
    Ok(())
}

pub async fn changes(cluster: &Cluster) -> Result<Vec<String>> {
    let changes = cluster.plan(Stage::Infrastructure).await?.changes.into_iter();
    Ok(changes.map(|it| format!("{:?} {} {} {}", it.action, it.kind, it.name, it.detail).trim().to_owned()).collect())
}

/// `up` must fail with these words in its errors and hints, before any write.
pub async fn assert_refused(lab: &Lab, cluster: &Cluster, words: &[&str]) -> Result<()> {
    let writes = lab.writes().len();
    let Err(error) = up(cluster, Stage::Infrastructure).await else { bail!("up did not say {words:?}") };
    let said: String = error.problems().map(|it| format!("{it}\n{}\n", it.hint().unwrap_or_default())).collect();
    ensure!(words.iter().all(|word| said.contains(word)), "expected {words:?} in:\n{said}");
    ensure!(lab.writes().len() == writes, "it wrote {:?}", lab.writes().split_off(writes));
    Ok(())
}

pub async fn down(cluster: &Cluster, choose: impl FnOnce(&mut DownOptions)) -> talos_cloud_sdk::Result<Deleted> {
    let mut options = DownOptions::default();
    choose(&mut options);
    cluster.down(options).await?.apply().await
}

pub fn watched(cluster: Cluster) -> (Cluster, Arc<Mutex<Vec<Event>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    (cluster.with_listener(move |event| heard.lock().unwrap().push(event)), events)
}

/// The guest of a running domain.
pub fn guest(lab: &Lab, domain: &str) -> Result<Machine> {
    let id = lab.sandbox.libvirt().machine_of(domain).context("the domain does not run")?;
    lab.sandbox.world().machine(id).context("the domain has no machine")
}

pub fn volumes(lab: &Lab) -> Vec<String> {
    lab.sandbox.inventory().into_iter().filter(|item| item.kind == "volume").map(|item| item.name).collect()
}

pub async fn virsh(sandbox: &Sandbox, words: &str) -> Result<String> {
    let output = Command::new(sandbox.libvirt().virsh()).arg("--quiet").args(words.split(' ')).output().await?;
    ensure!(output.status.success(), "virsh {words}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a command that takes a `--file`.
pub async fn define(sandbox: &Sandbox, command: &str, content: &str) -> Result<()> {
    let mut file = NamedTempFile::new()?;
    file.write_all(content.as_bytes())?;
    virsh(sandbox, &format!("{command} --file {}", file.path().display())).await.map(drop)
}

pub fn bare_domain(name: &str, devices: &str) -> String {
    format!(
        "<domain type='qemu'><name>{name}</name><memory>262144</memory><os><type>hvm</type></os>\
         <devices>{devices}</devices></domain>"
    )
}
