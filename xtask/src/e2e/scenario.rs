//! One cluster's life. To save time, the `up` that makes it is the one that resumes a killed one.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::Signal;
use serde_json::Value;

use super::cli::Cli;
use super::clients::Clients;
use super::virsh::{Kind, Thing, Virsh};
use crate::process::{output, watch};
use crate::report::Report;

/// `size` is the number of nodes in the file. The cluster is deleted after a failure or Ctrl-C too.
pub async fn run(cli: Cli, virsh: &Virsh, size: usize) -> Report {
    let mut report = Report::default();
    let Some(before) = report.time("libvirt answers", virsh.contents()).await else { return report };

    let is_interrupted = tokio::select! {
        _ = bring_up_and_use(&cli, virsh, size, &before, &mut report) => false,
        Ok(()) = tokio::signal::ctrl_c() => true,
    };
    if is_interrupted {
        report.add::<()>("the run", Err(anyhow!("it was interrupted")));
    } else if report.has_failures()
        && let Err(error) = virsh.print_serial_logs().await
    {
        println!("There are no serial logs: {error:#}");
    }

    let deleted = report.time("down", watch(&mut cli.command("down --yes --images"))).await;
    let kinds = if virsh.nvram().is_some() { "volume or nvram file" } else { "or volume (nvram cannot be seen)" };
    let nothing_is_left = async { same(&before, &virsh.contents().await?) };
    report.time(&format!("nothing is left: no domain, network, pool, {kinds}"), nothing_is_left).await;
    if deleted.is_none() {
        println!("The cluster's file and state are in {}", cli.keep_folder().display());
    }
    report
}

async fn bring_up_and_use(
    cli: &Cli,
    virsh: &Virsh,
    size: usize,
    before: &BTreeSet<Thing>,
    report: &mut Report,
) -> Option<()> {
    let survivors = report.time("up is killed once a domain exists", kill_up(cli, virsh)).await?;
    report.time("up resumes and finishes", watch(&mut cli.command("up --yes"))).await?;
    let has_cluster = holds_cluster(virsh, size, before, &survivors);
    report.time("libvirt runs one domain for each node, the killed run's among them", has_cluster).await;
    let clients = report.time("status is healthy, with IPv4 and IPv6 on every node", Clients::new(cli)).await?;
    clients.check(report).await;
    report.time("a second up changes nothing", up_changes_nothing(cli, virsh, &clients)).await
}

/// Returns the domains that it leaves. Only the CLI is killed: as in life, a virsh that it has started goes on.
async fn kill_up(cli: &Cli, virsh: &Virsh) -> Result<BTreeSet<String>> {
    let mut up = cli.command("up --yes").stdout(std::io::stderr()).kill_on_drop(true).spawn()?;
    loop {
        if let Some(status) = up.try_wait()? {
            bail!("it ended first ({status}); its output is above");
        }
        let domains = virsh.domains().await?;
        if !domains.is_empty() {
            up.start_kill()?;
            let status = up.wait().await?;
            ensure!(status.signal() == Some(Signal::KILL.as_raw()), "it ended first ({status})");
            return Ok(domains);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn holds_cluster(
    virsh: &Virsh,
    size: usize,
    before: &BTreeSet<Thing>,
    survivors: &BTreeSet<String>,
) -> Result<()> {
    let (domains, running) = (virsh.domains().await?, virsh.starts().await?);
    ensure!(domains.len() == size && running.len() == size, "it has {domains:?}, and runs {running:?}");
    ensure!(domains.is_superset(survivors), "it had {survivors:?}, and has {domains:?}");

    // Finding nothing after `down` means little, unless the same look finds something now.
    let contents = virsh.contents().await?;
    let kinds = [Kind::Domain, Kind::Network, Kind::Pool, Kind::Volume];
    for kind in kinds.into_iter().chain(virsh.nvram().map(|_| Kind::Nvram)) {
        ensure!(contents.difference(before).any(|thing| thing.0 == kind), "it has no new {kind:?}");
    }
    Ok(())
}

/// By the CLI's own account, and by libvirt's, Talos's and Helm's.
async fn up_changes_nothing(cli: &Cli, virsh: &Virsh, clients: &Clients) -> Result<()> {
    let look = async || tokio::try_join!(virsh.contents(), virsh.starts(), clients.revisions());
    let before = look().await?;
    let printed = output(&mut cli.command("up --yes --output json")).await?;
    let events = printed.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let plan = events.iter().find(|event| event["event"] == "plan").context("it printed no plan")?;
    ensure!(plan["changes"].as_array().is_some_and(Vec::is_empty), "it planned {plan}");
    if let Some(step) = events.iter().find(|event| event["event"] == "step" && event["action"] != "wait") {
        bail!("it took the step {step}");
    }
    let after = look().await?;
    same(&before.0, &after.0)?;
    same(&before.1, &after.1)?;
    same(&before.2, &after.2)
}

fn same<T: Ord + Display>(before: &BTreeSet<T>, after: &BTreeSet<T>) -> Result<()> {
    let gone = before.difference(after).map(|thing| format!("gone: {thing}"));
    let differences: Vec<_> = gone.chain(after.difference(before).map(|thing| format!("new: {thing}"))).collect();
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}
