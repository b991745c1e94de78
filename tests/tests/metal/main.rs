//! The metal provider through the SDK, against emulated machines.
#![cfg(test)]

mod admission;
mod cluster;
mod down;
mod installing;
mod leaving;
#[path = "../shared/rounds.rs"]
mod rounds;

use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use talos_cloud_conformance::{Lab, Machines, Subject, up};
use talos_cloud_sandbox::world::{Disk, MachineId};
use talos_cloud_sandbox::{Effect, RequestFault, Sandbox, Server};
use talos_cloud_sdk::{Cluster, Stage};
use talos_cloud_tools::Tool;
use tokio::process::Command;
use tokio::time::sleep;

const GB: u64 = 1_000_000_000;
const LONGHORN_SCHEMATIC: &str = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";
const LONGHORN_EXTENSIONS: &str = "talos: {extensions: [siderolabs/util-linux-tools, siderolabs/iscsi-tools]}";

fn metal() -> Subject {
    let mut subject = Subject::new(talos_cloud_metal::Metal, Machines::Listed(block));
    subject.add_strangers = |sandbox| Box::pin(add_stranger(sandbox, "10.0.3.99"));
    subject
}

fn block(name: &str, control_planes: usize) -> String {
    let subnet = format!("10.0.{}", name.len());
    let node =
        |pool, number, last, role| format!("{{name: {name}-{pool}-{number}, ip: {subnet}.{last}, role: {role}}}");
    let mut nodes: Vec<_> =
        (1..=control_planes).map(|number| node("cp", number, 10 + number, "controlplane")).collect();
    nodes.push(node("general", 1, 21, "worker"));
    format!("metal: {{vip: {subnet}.10, nodes: [{}]}}\n", nodes.join(", "))
}

async fn start_lab() -> Result<Lab> {
    Lab::start(&metal()).await
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn add_server(lab: &Lab, address: &str, disks: impl Into<Vec<Disk>>) -> MachineId {
    lab.sandbox.rack().add(Server { disks: disks.into(), ..Server::at(ip(address)) })
}

fn arm(lab: &Lab, call: &str, effect: Effect) {
    lab.sandbox.world().arm(RequestFault { path: Some(call.to_owned()), ..RequestFault::new(effect) });
}

/// Runs `up` until every node is configured and the call to bootstrap is on its way, which never arrives.
async fn configure(lab: &Lab, cluster: &Cluster) -> Result<()> {
    arm(lab, "Bootstrap", Effect::HoldBefore);
    let all_answer = || async {
        let status = cluster.status().await?;
        ensure!(status.nodes.iter().all(|node| node.talos_version.is_some()), "{status:#?}");
        Ok(())
    };
    let ready = async {
        lab.sandbox.world().held().await;
        retry(all_answer).await
    };
    tokio::select! {
        outcome = ready => outcome?,
        outcome = up(cluster, Stage::Talos) => bail!("up has ended: {outcome:?}"),
    }
    lab.sandbox.world().clear_faults();
    Ok(())
}

/// A control plane that somebody made with talosctl, for another cluster of the name `lab`.
async fn add_stranger(sandbox: &Sandbox, address: &str) -> Result<()> {
    sandbox.rack().add(Server { disks: vec![Disk::system("/dev/vda", 64 * GB)], ..Server::at(ip(address)) });
    let folder = tempfile::tempdir()?;
    let node = sandbox.loopback_of_host(address).context("the stranger has no address")?;
    let run = |line| talosctl(folder.path(), line);
    run("gen secrets --talos-version v1.6".to_owned()).await?;
    run(format!("gen config lab https://{address}:6443 --with-secrets secrets.yaml")).await?;
    let apply = format!("apply-config --insecure --nodes {node} --file controlplane.yaml");
    retry(|| run(apply.clone())).await?;
    retry(|| run(format!("version --talosconfig talosconfig --endpoints {node} --nodes {node}"))).await
}

async fn talosctl(folder: &Path, line: String) -> Result<()> {
    let mut command = Command::new(talos_cloud_tools::pinned(Tool::Talosctl).await?);
    let output = command.env_clear().env("HOME", folder).current_dir(folder).args(line.split(' ')).output().await?;
    ensure!(output.status.success(), "talosctl {line}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

async fn retry<F: Future<Output = Result<()>>>(attempt: impl Fn() -> F) -> Result<()> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < Duration::from_mins(2) => sleep(Duration::from_millis(100)).await,
            outcome => return outcome,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_marked_node_is_bootstrapped_or_else_the_first_control_plane() -> Result<()> {
    let check = async |mark, chosen| {
        let lab = start_lab().await?;
        let nodes = format!(
            "{{name: b, ip: 10.0.0.12, role: controlplane}}, {{name: a, ip: 10.0.0.11, role: controlplane, {mark}}}"
        );
        let cluster = lab.cluster("lab", &format!("metal: {{vip: 10.0.0.10, nodes: [{nodes}]}}"))?;
        configure(&lab, &cluster).await?;
        let state: serde_json::Value = serde_json::from_slice(&std::fs::read(cluster.state_path())?)?;
        assert_eq!(state["bootstrap"]["node"], chosen);
        anyhow::Ok(())
    };
    tokio::try_join!(Box::pin(check("", "b")), Box::pin(check("bootstrap: true", "a"))).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn later_stages_survive_interruption() -> Result<()> {
    talos_cloud_conformance::later_stages_survive_interruption(&metal()).await
}
