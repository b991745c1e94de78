//! One cluster's life. To save time, the `up` that makes it is the one that resumes the killed ones.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::Signal;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use super::cli::Cli;
use super::clients::Clients;
use super::virsh::{self, Contents, Kind, Thing};
use crate::process::{output, watch};
use crate::report::Report;

/// Where every cluster of the machine keeps its disks, and the images that they share.
const SHARED_POOL: &str = "talos-cloud";
const IMAGE_PREFIX: &str = "talos-cloud_image_";
const DATA_DISK_SUFFIX: &str = "_data.qcow2";
const LOG_LINES: usize = 40;

struct Scenario<'a> {
    cli: &'a Cli,
    /// How many nodes the file has.
    size: usize,
    before: Contents,
}

/// Says whether the cluster was deleted, which is tried after a failure, Ctrl-C or SIGTERM too.
pub async fn run(cli: &Cli, size: usize, report: &mut Report) -> Result<bool> {
    let before = virsh::contents().await.context("libvirt does not answer; docs/e2e.md says what it needs")?;
    let scenario = Scenario { cli, size, before };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let is_interrupted = tokio::select! {
        biased;
        _ = interrupt.recv() => true,
        _ = terminate.recv() => true,
        _ = scenario.bring_up_and_use(report) => false,
    };
    if is_interrupted {
        report.add::<()>("the run", Err(anyhow!("it was interrupted")));
    } else if report.has_failures() {
        scenario.print_serial_logs().await;
    }
    Ok(scenario.take_down(report).await)
}

impl Scenario<'_> {
    async fn bring_up_and_use(&self, report: &mut Report) -> Option<()> {
        report.time("up is killed once a volume exists", self.kill_up_at(Kind::Volume)).await?;
        let survivors =
            report.time("up resumes, and is killed once a domain runs", self.kill_up_at(Kind::Start)).await?;
        report.time("up resumes and finishes, Argo CD included", watch(&mut self.cli.command("up --yes"))).await?;
        let holds_cluster = self.holds_cluster(&survivors);
        report.time("virsh: one domain runs for each node, the killed run's among them", holds_cluster).await;
        let clients = Clients::new(self.cli);
        let clients = report.time("status is healthy, with IPv4 and IPv6 on every node", clients).await?;
        clients.check(report).await;
        report.time("a second up changes nothing", self.up_changes_nothing(&clients)).await?;
        let (file, contents) = report.time("up adds a worker, which is Ready", self.add_worker()).await?;
        let removed = self.remove_worker(&file, &contents, &clients);
        report.time("up removes it, with its Node, its domain and all but its data disk", removed).await
    }

    /// Returns the file and libvirt's contents as they were before.
    async fn add_worker(&self) -> Result<(Value, Contents)> {
        let (file, contents) = (self.cli.read_file()?, virsh::contents().await?);
        let mut larger = file.clone();
        let count = &mut larger["workers"]["general"]["count"];
        *count = (count.as_u64().unwrap_or_default() + 1).into();
        self.cli.write_file(&larger)?;
        watch(&mut self.cli.command("up --yes")).await?;
        Clients::new(self.cli).await?.has_nodes(self.size + 1).await?;
        Ok((file, contents))
    }

    async fn remove_worker(&self, file: &Value, before: &Contents, clients: &Clients) -> Result<()> {
        self.cli.write_file(file)?;
        watch(&mut self.cli.command("up --yes")).await?;
        clients.has_nodes(self.size).await?;
        let mut after = virsh::contents().await?;
        let is_kept = |thing: &Thing| !before.contains(thing) && thing.name.ends_with(DATA_DISK_SUFFIX);
        ensure!(after.iter().any(is_kept), "its data disk has gone");
        after.retain(|thing| !is_kept(thing));
        same(before, &after)
    }

    /// Returns the new things of that kind. Only the CLI is killed: as in life, a virsh that it has started goes on.
    async fn kill_up_at(&self, kind: Kind) -> Result<Contents> {
        let mut up = self.cli.command("up --yes").stdout(std::io::stderr()).kill_on_drop(true).spawn()?;
        loop {
            if let Some(status) = up.try_wait()? {
                bail!("it ended first ({status}); its output is above");
            }
            let made: Contents = self.made().await?.into_iter().filter(|thing| thing.kind == kind).collect();
            if !made.is_empty() {
                up.start_kill()?;
                let status = up.wait().await?;
                ensure!(status.signal() == Some(Signal::KILL.as_raw()), "it ended first ({status})");
                return Ok(made);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn holds_cluster(&self, survivors: &Contents) -> Result<()> {
        let made = self.made().await?;
        let count = |kind| made.iter().filter(|thing| thing.kind == kind).count();
        ensure!(count(Kind::Domain) == self.size && count(Kind::Start) == self.size, "it has {made:#?}");
        ensure!(made.is_superset(survivors), "it had {survivors:#?}, and has {made:#?}");
        // Finding nothing after `down` means little, unless the same look finds something now.
        for kind in [Kind::Network, Kind::Volume].into_iter().chain(virsh::sees_files().then_some(Kind::File)) {
            ensure!(count(kind) > 0, "it has no new {kind:?}");
        }
        Ok(())
    }

    /// By the CLI's own account, and by libvirt's, Talos's and Helm's.
    async fn up_changes_nothing(&self, clients: &Clients) -> Result<()> {
        let look = async || tokio::try_join!(virsh::contents(), clients.revisions());
        let before = look().await?;
        let printed = output(&mut self.cli.command("up --yes --output json")).await?;
        let events = printed.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        let plan = events.iter().find(|event| event["event"] == "plan").context("it printed no plan")?;
        ensure!(plan["changes"].as_array().is_some_and(Vec::is_empty), "it planned {plan}");
        if let Some(step) = events.iter().find(|event| event["event"] == "step" && event["action"] != "wait") {
            bail!("it took the step {step}");
        }
        let after = look().await?;
        same(&before.0, &after.0)?;
        same(&before.1, &after.1)
    }

    async fn take_down(&self, report: &mut Report) -> bool {
        // `--images` would take the images of the user's own clusters too.
        let keeps_images = self.before.iter().any(|thing| thing.kind == Kind::Pool && thing.name == SHARED_POOL);
        let down = if keeps_images { "down --yes --volumes" } else { "down --yes --volumes --images" };
        let deleted = report.time(down, watch(&mut self.cli.command(down))).await;

        let nothing_is_left = async {
            let mut after = virsh::contents().await?;
            let is_kept = |thing: &Thing| keeps_images && thing.name.starts_with(IMAGE_PREFIX);
            after.retain(|thing| self.before.contains(thing) || !is_kept(thing));
            same(&self.before, &after)
        };
        let files = if virsh::sees_files() { "and files" } else { "(only root can see its files)" };
        let name = format!("virsh: libvirt is as it was: domains, networks, pools, volumes {files}");
        report.time(&name, nothing_is_left).await.and(deleted).is_some()
    }

    async fn print_serial_logs(&self) {
        for domain in self.made().await.iter().flatten().filter(|thing| thing.kind == Kind::Domain) {
            let log = virsh::serial_log(&domain.name).await.unwrap_or_else(|error| format!("{error:#}"));
            let lines: Vec<_> = log.lines().collect();
            println!("The end of {}'s serial log:", domain.name);
            for line in &lines[lines.len().saturating_sub(LOG_LINES)..] {
                println!("          {}", line.replace(char::is_control, ""));
            }
        }
    }

    /// What libvirt has gained since the start.
    async fn made(&self) -> Result<Contents> {
        Ok(&virsh::contents().await? - &self.before)
    }
}

fn same<T: Ord + Display>(before: &BTreeSet<T>, after: &BTreeSet<T>) -> Result<()> {
    let gone = before.difference(after).map(|thing| format!("gone: {thing}"));
    let differences: Vec<_> = gone.chain(after.difference(before).map(|thing| format!("new: {thing}"))).collect();
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}
