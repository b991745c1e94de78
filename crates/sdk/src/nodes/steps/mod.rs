//! Carries out the planner's steps on nodes, through Talos and Kubernetes. Any of them may be repeated.

mod config;
mod upgrade;

use talos_cloud_core::{Action, Endpoints, Error, ErrorClass, Events, NodeName, Progress, Result};
use talos_cloud_kube::Kubernetes;
use talos_cloud_talos_api::Client;

use super::assess::{is_stale, marks};
use super::census::{Census, Seen};
use super::drain::Drain;
use super::examine::{Comparison, Examined};
use super::planner::{Step, View};
use super::restart::await_next_boot;
use crate::blueprint::Blueprint;
use crate::ledger::Ledger;
use crate::reach::Reach;
use crate::state::{Intent, State};

pub(crate) struct Hands<'a> {
    pub blueprint: &'a Blueprint,
    pub reach: &'a Reach,
    pub events: &'a Events,
    pub ledger: &'a Ledger,
    pub endpoints: Option<&'a Endpoints>,
    pub census: &'a Census,
    pub view: &'a View,
    pub is_forced: bool,
    /// The state as the run found it.
    pub earlier: &'a State,
}

impl Hands<'_> {
    /// Takes any step but those on machines, which are the provider's.
    pub async fn take(&self, name: &NodeName, step: Step) -> Result<()> {
        let (action, kind) = match step {
            Step::Doom => {
                let machine = self.census.nodes.get(name).map(|seen| &seen.machine);
                return self.ledger.update(|state| state.doom(name, machine)).await;
            }
            Step::Configure => (Action::Create, "config"),
            Step::TouchUp | Step::Reconfigure | Step::ReconfigureAndReboot => (Action::Update, "config"),
            Step::Mark => (Action::Update, "labels"),
            Step::Drain => (Action::Delete, "pods"),
            Step::Upgrade => (Action::Update, "talos"),
            Step::UpgradeComponent(component) => (Action::Update, component.name()),
            Step::Release => (Action::Update, "scheduling"),
            Step::LeaveEtcd | Step::RemoveMember(_) => (Action::Delete, "etcd-member"),
            Step::DeleteNode | Step::DeleteMachine => (Action::Delete, "node"),
            Step::Revive | Step::Reregister | Step::CreateMachine => (Action::Update, "node"),
        };
        let progress = self.events.start(action, kind, name);
        match tokio::time::timeout(self.reach.pace.deadline, self.act(name, step, &progress)).await {
            Ok(Err(error)) if error.class().may_pass() => {
                progress.note(format!("looking again: {}", error.message()));
                progress.finish(Err(error))
            }
            Ok(outcome) => progress.finish(outcome),
            Err(_) if step == Step::Drain => progress.finish(Err(self.reach.pace.timed_out(&progress).with_hint(
                "the node stays cordoned until the next `up`. `--timeout` allows longer, and `--force` overrides budgets",
            ))),
            Err(_) => progress.finish(Err(self.reach.pace.timed_out(&progress))),
        }
    }

    async fn act(&self, name: &NodeName, step: Step, progress: &Progress) -> Result<()> {
        match step {
            Step::Configure => self.configure(name, progress).await,
            Step::Revive => self.reboot(name, progress).await,
            Step::Mark => self.mark(name, progress).await,
            Step::Reregister => self.reregister(name, progress).await,
            Step::TouchUp => self.apply(name, &self.comparison(name)?.next).await,
            Step::Drain => self.drain(name, progress).await,
            Step::Upgrade => self.upgrade(name, progress).await,
            Step::Reconfigure => self.reconfigure(name).await,
            Step::ReconfigureAndReboot => self.reconfigure_and_reboot(name, progress).await,
            Step::UpgradeComponent(component) => self.upgrade_component(name, component, progress).await,
            Step::Release => self.release(name).await,
            Step::LeaveEtcd => self.leave_etcd(name, progress).await,
            Step::RemoveMember(id) => self.witness_client()?.remove_etcd_member(id).await,
            Step::DeleteNode => self.kubernetes()?.delete_node(name.as_str()).await,
            Step::Doom | Step::CreateMachine | Step::DeleteMachine => Ok(()),
        }
    }

    /// Nodes create the bootstrap objects that are missing, and never update one.
    pub async fn sync_manifests(&self) -> Result<()> {
        let progress = self.events.start(Action::Update, "manifests", "bootstrap");
        let sync = || async { self.kubernetes()?.sync_manifests(&self.witness_client()?.manifests().await?).await };
        progress.done(sync().await.map_err(|error| error.context("the bootstrap manifests"))?.join(", "));
        self.ledger.update(|state| state.manifests_are_due = false).await
    }

    /// A new Node has several writers, so the patch often meets a newer version of it.
    async fn mark(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let (pool, node) = self.blueprint.spec.nodes().find(|(_, node)| node.name == *name).ok_or_else(unseen)?;
        let (kubernetes, marks) = (self.kubernetes()?, marks(pool, node, &self.seen(name)?.machine));
        loop {
            let report = kubernetes.node(name.as_str()).await?.ok_or_else(unseen)?;
            match kubernetes.mark_node(name.as_str(), &report, &marks).await {
                Err(error) if error.class() == ErrorClass::Conflict => progress.note(error.message()),
                outcome => return outcome,
            }
        }
    }

    async fn reregister(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let registry = self.census.kubernetes.as_ref().map_err(Clone::clone)?;
        let machine = &self.seen(name)?.machine;
        self.ledger.intend(name, Some(Intent::Reregister)).await?;
        match registry.nodes.get(name.as_str()).is_some_and(|report| is_stale(report, machine)) {
            true => registry.client.delete_node(name.as_str()).await?,
            false => registry.client.uncordon(name.as_str()).await?,
        }
        progress.note("restarting its kubelet");
        self.examined(name)?.client.restart_kubelet().await?;
        self.ledger.intend(name, Some(Intent::Joining)).await
    }

    async fn drain(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let seen = self.seen(name)?;
        let is_leaving = self.view.nodes.iter().any(|node| node.name == *name && self.view.is_leaving(node));
        if let Some(comparison) = seen.comparison.as_ref().filter(|it| it.needs_upgrade && !is_leaving) {
            // An installer that cannot be had then costs no pod its place.
            self.pull_installer(name, self.blueprint.installer_of(&comparison.wanted), progress).await?;
        }
        self.ledger.intend(name, Some(Intent::Away)).await?;
        let (kubernetes, node_answers) = (self.kubernetes()?, seen.examined().is_some());
        Drain { kubernetes, node: name, is_forced: self.is_forced, node_answers }.run(self.reach.pace, progress).await
    }

    async fn reboot(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let (seen, examined) = (self.seen(name)?, self.examined(name)?);
        if self.view.nodes.iter().any(|other| other.name != *name && self.view.votes(other)) && examined.etcd().runs() {
            // This only spares the others an election.
            examined.client.forfeit_etcd_leadership().await.ok();
        }
        examined.client.reboot().await?;
        await_next_boot(self.reach, seen, &examined.boot_id, progress).await
    }

    async fn release(&self, name: &NodeName) -> Result<()> {
        if self.earlier.intent(name) == Some(Intent::Away) {
            // A killed run may have staged a config that the file no longer has.
            let node = self.examined(name)?;
            node.client.stage_config(&node.config).await?;
        }
        self.kubernetes()?.uncordon(name.as_str()).await?;
        self.ledger.intend(name, None).await
    }

    async fn leave_etcd(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let client = &self.examined(name)?.client;
        progress.note("handing on etcd's leadership");
        client.forfeit_etcd_leadership().await?;
        progress.note("leaving etcd");
        client.leave_etcd().await
    }

    /// A healthy member that stays.
    fn witness(&self) -> Result<&Seen> {
        let healthy = self.view.nodes.iter().filter(|node| self.view.votes(node));
        let node = healthy.min_by_key(|node| self.view.is_leaving(node));
        self.seen(&node.ok_or_else(|| Error::transient("no etcd member is healthy"))?.name)
    }

    fn witness_client(&self) -> Result<&Client> {
        Ok(&self.witness()?.examined().ok_or_else(unseen)?.client)
    }

    fn kubernetes(&self) -> Result<&Kubernetes> {
        self.census.kubernetes.as_ref().map(|registry| &registry.client).map_err(Clone::clone)
    }

    fn seen(&self, name: &NodeName) -> Result<&Seen> {
        self.census.nodes.get(name).ok_or_else(unseen)
    }

    fn examined(&self, name: &NodeName) -> Result<&Examined> {
        self.seen(name)?.examined().ok_or_else(unseen)
    }

    fn comparison(&self, name: &NodeName) -> Result<&Comparison> {
        self.seen(name)?.comparison.as_deref().ok_or_else(unseen)
    }
}

fn unseen() -> Error {
    Error::transient("the last look did not show it")
}
