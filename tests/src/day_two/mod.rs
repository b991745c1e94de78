//! One cluster's life after its first day, with a client writing to Kubernetes throughout.

mod checks;
mod killer;
mod writer;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use talos_cloud_sandbox::Fault;
use talos_cloud_sdk::{Cluster, NodeName, Stage, Status};
use talos_cloud_tools::Tool;

pub use self::killer::Kills;
use self::writer::Writer;
use crate::{Lab, Machines, Subject, up};

/// One thing that happens to the cluster. It starts with one control plane, one worker, Talos 1.12 and Kubernetes 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Act {
    /// Scales the control planes to this many.
    ControlPlanes(usize),
    /// Where machines are made.
    Workers(usize),
    /// Gives every node the other machine type, or where machines are listed, replaces each.
    Retype,
    /// Rebuilds a healthy node.
    Replace(&'static str),
    /// Where machines are made.
    KillAndReplace(&'static str),
    /// Its etcd stops. No healthy member may leave then, and `replace` mends it.
    SickenAndReplace(&'static str),
    /// Where machines are made: someone deletes it in the cloud.
    Lose(&'static str),
    /// A change of config that needs a reboot.
    Reconfigure,
    /// Moves to these versions.
    Upgrade {
        /// Such as `v1.14.0`.
        talos: &'static str,
        /// Such as `1.35.2`.
        kubernetes: &'static str,
    },
    /// Takes a backup, loses every control plane where machines are made, and restores it.
    Restore,
}

impl Act {
    /// Every operation, on three and five control planes, through both of Talos's upgrade calls.
    pub const WHOLE_LIFE: &[Self] = &[
        Self::ControlPlanes(3),
        Self::ControlPlanes(5),
        Self::ControlPlanes(3),
        Self::Retype,
        Self::KillAndReplace("lab-cp-1"),
        Self::Lose("lab-cp-2"),
        Self::SickenAndReplace("lab-cp-1"),
        Self::Workers(3),
        Self::Upgrade { talos: "v1.13.9", kubernetes: "1.35.2" },
        Self::Workers(1),
        Self::Upgrade { talos: "v1.14.0", kubernetes: "1.35.2" },
        Self::Replace("lab-general-1"),
        Self::Reconfigure,
        Self::Restore,
    ];
    /// What differs between providers: machines that come, go and are rebuilt.
    pub const MACHINES: &[Self] =
        &[Self::ControlPlanes(2), Self::Retype, Self::ControlPlanes(1), Self::Lose("lab-general-1")];
}

/// What an act came to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How often its run was killed.
    pub kills: usize,
    /// By the client, during the act.
    pub acknowledged_writes: usize,
}

/// A living cluster on which [`Act`]s are played, one after another.
pub struct DayTwo {
    lab: Lab,
    subject: Subject,
    kills: Kills,
    file: File,
    cluster: Cluster,
    writer: Writer,
}

struct File {
    control_planes: usize,
    workers: usize,
    is_retyped: bool,
    is_reconfigured: bool,
    talos: &'static str,
    kubernetes: &'static str,
}

impl DayTwo {
    /// Builds the cluster, and starts the client.
    pub async fn start(subject: &Subject, kills: Kills) -> Result<Self> {
        let (is_retyped, is_reconfigured) = (false, false);
        let file =
            File { control_planes: 1, workers: 1, is_retyped, is_reconfigured, talos: "v1.12.6", kubernetes: "1.34.1" };
        let lab = Lab::start(subject).await?;
        let cluster = lab.cluster("lab", &file.keys(subject))?;
        up(&cluster, Stage::ArgoCd).await?;
        lab.command(Tool::Kubectl, &cluster).await?;
        let writer = Writer::start(&lab.path("kubeconfig")).await?;
        Ok(Self { lab, subject: subject.clone(), kills, file, cluster, writer })
    }

    /// The acts that this provider can play.
    pub fn parts<'a>(subject: &'a Subject, acts: &'a [Act]) -> impl Iterator<Item = Act> + 'a {
        let needs_a_cloud = |act: &Act| matches!(act, Act::Workers(_) | Act::KillAndReplace(_) | Act::Lose(_));
        acts.iter().copied().filter(move |act| matches!(subject.machines, Machines::Made(_)) || !needs_a_cloud(act))
    }

    /// Ends with a healthy cluster that matches its file, and has kept its quorum and every acknowledged write.
    pub async fn play(&mut self, act: Act) -> Result<Outcome> {
        let (before, written) = (self.cluster.status().await?, self.writer.acknowledged());
        self.lab.sandbox.clear_history();
        let kills = match act {
            Act::Restore => self.restore().await?,
            act => self.change(act, &before).await?,
        };
        let acknowledged = self.writer.acknowledged();
        if act != Act::Restore {
            self.writer.check_stored(&acknowledged).await?;
            self.check_history(act)?;
        }
        self.check_cluster(act, &before).await?;
        let acknowledged_writes = acknowledged.len() - written.len();
        ensure!(acknowledged_writes > 0, "no write was acknowledged");
        Ok(Outcome { kills, acknowledged_writes })
    }

    /// Nothing may be left behind.
    pub async fn end(self) -> Result<()> {
        self.lab.down(&self.cluster).await?;
        ensure!(self.lab.census().is_empty(), "down left {:?}", self.lab.census());
        Ok(())
    }

    async fn change(&mut self, act: Act, before: &Status) -> Result<usize> {
        let file = &mut self.file;
        match act {
            Act::ControlPlanes(count) => file.control_planes = count,
            Act::Workers(count) => file.workers = count,
            Act::Retype if matches!(self.subject.machines, Machines::Made(_)) => file.is_retyped ^= true,
            Act::Retype => {
                let mut kills = 0;
                for node in &before.nodes {
                    kills += self.replace(node.name.as_str()).await?;
                }
                return Ok(kills);
            }
            Act::Replace(node) => return self.replace(node).await,
            Act::KillAndReplace(node) => {
                self.lab.sandbox.fault(Fault::KillNode { name: node.to_owned() })?;
                return self.replace(node).await;
            }
            Act::SickenAndReplace(node) => {
                self.lab.sandbox.fault(Fault::StopEtcd { name: node.to_owned() })?;
                self.check_shrinking_is_refused(node).await?;
                return self.replace(node).await;
            }
            Act::Lose(node) => self.lab.sandbox.fault(Fault::DeleteMachine { name: node.to_owned() })?,
            Act::Reconfigure => file.is_reconfigured ^= true,
            Act::Upgrade { talos, kubernetes } => (file.talos, file.kubernetes) = (talos, kubernetes),
            Act::Restore => {}
        }
        self.cluster = self.lab.cluster("lab", &self.file.keys(&self.subject))?;
        self.kills.survive(&self.lab, &self.cluster, |cluster| async move { up(&cluster, Stage::ArgoCd).await }).await
    }

    async fn check_shrinking_is_refused(&self, sick: &str) -> Result<()> {
        let smaller = self.lab.cluster("lab", &File { control_planes: 1, ..self.file }.keys(&self.subject))?;
        let refusal = up(&smaller, Stage::ArgoCd).await.err().context("control planes left beside a sick member")?;
        ensure!(refusal.message().contains(&format!("the etcd member {sick} is sick")), "{refusal}");
        Ok(())
    }

    /// Once the node is doomed, a plain `up` must finish the job.
    async fn replace(&self, node: &str) -> Result<usize> {
        let (names, mut has_begun) = ([NodeName::new(node)?], false);
        let command = |cluster: Cluster| {
            has_begun |= matches!(state(&cluster)["nodes"][node]["intent"].as_str(), Some("doomed" | "joining"));
            let names = names.clone();
            async move {
                if has_begun { cluster.up(Stage::ArgoCd).await } else { cluster.replace(&names).await }?.apply().await
            }
        };
        self.kills.survive(&self.lab, &self.cluster, command).await
    }

    async fn restore(&mut self) -> Result<usize> {
        let (file, saved) = (self.lab.path("etcd.db"), self.writer.acknowledged());
        self.cluster.backup(&file, &[]).await?;
        self.lab.run(Tool::Kubectl, &self.cluster, &["create", "configmap", "too-late"]).await?;
        for number in (1..=self.file.control_planes).filter(|_| matches!(self.subject.machines, Machines::Made(_))) {
            self.lab.sandbox.fault(Fault::DeleteMachine { name: format!("lab-cp-{number}") })?;
        }
        let mut has_begun = false;
        let command = |cluster: Cluster| {
            let is_open = state(&cluster).get("restore").is_some();
            let (has_ended, file) = (has_begun && !is_open, file.clone());
            has_begun |= is_open;
            async move {
                if has_ended { cluster.up(Stage::ArgoCd).await } else { cluster.restore(&file, None).await }?
                    .apply()
                    .await
            }
        };
        let kills = self.kills.survive(&self.lab, &self.cluster, command).await?;
        self.writer.check_stored(&saved).await?;
        ensure!(!self.writer.stored().await?.contains("too-late"), "etcd was not restored");
        Ok(kills)
    }
}

impl File {
    fn keys(&self, subject: &Subject) -> String {
        let Self { control_planes, workers, talos, kubernetes, .. } = self;
        let patches = if self.is_reconfigured { "[{machine: {env: {LAB: changed}}}]" } else { "[]" };
        let machines = match subject.machines {
            Machines::Made(types) => {
                let kind = types[usize::from(self.is_retyped)];
                format!(
                    "controlPlane: {{count: {control_planes}, type: {kind}}}\nworkers: {{general: {{count: {workers}, type: {kind}}}}}\n"
                )
            }
            Machines::Listed(block) => block("lab", *control_planes),
        };
        format!("{machines}talos: {{version: {talos}, patches: {patches}}}\nkubernetes: {{version: {kubernetes}}}\n")
    }
}

fn state(cluster: &Cluster) -> Value {
    std::fs::read(cluster.state_path()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
