//! Founds a cluster: takes each node from a switched-on machine to a healthy member, all at once.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::{Action, Endpoints, ErrorClass, Events, Machine, NodeName, Progress, Result};
use talos_cloud_snapshot::Snapshot;
use talos_cloud_talos::MachineConfig;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::look::{Sight, look};
use super::planner::founding::{self as planner, Next, View};
use crate::backup::upload;
use crate::blueprint::Blueprint;
use crate::ledger::Ledger;
use crate::reach::Reach;
use crate::state::Bootstrap;
use crate::wait::Pauses;

/// How many times `pace.answer` a node gets to show the effect of a step that it accepted, before it is sent again.
const PATIENCE: u32 = 12;
pub(crate) const LOCKED_OUT: &str = "no node answers: this machine must be able to dial TCP port 50000, from an address in \
                          `network.adminCidrs`. The same command carries on from here";

pub(crate) struct Nursery<'a> {
    blueprint: &'a Blueprint,
    reach: &'a Reach,
    events: &'a Events,
    ledger: &'a Ledger,
    /// What etcd starts from, if not from nothing.
    snapshot: Option<&'a Snapshot>,
    view: Mutex<View>,
    /// Held from a decision until its record is saved, so that none rests on an unsaved one.
    turn: tokio::sync::Mutex<()>,
    etcd_runs: SetOnce<()>,
}

impl<'a> Nursery<'a> {
    pub fn new(
        blueprint: &'a Blueprint,
        reach: &'a Reach,
        events: &'a Events,
        (ledger, snapshot): (&'a Ledger, Option<&'a Snapshot>),
        new_machines: BTreeSet<NodeName>,
    ) -> Self {
        let control_planes = blueprint.spec.nodes_in_scope().filter(|(pool, _)| pool.role == Role::ControlPlane);
        let control_planes: Vec<_> = control_planes.map(|(_, node)| node.name.clone()).collect();
        let view = View { control_planes, new_machines, bootstrap: ledger.state().bootstrap, ..View::default() };
        let (view, turn) = (Mutex::new(view), tokio::sync::Mutex::default());
        Self { blueprint, reach, events, ledger, snapshot, view, turn, etcd_runs: SetOnce::new() }
    }

    /// Returns once etcd has been seen running in this run.
    pub async fn etcd_runs(&self) {
        self.etcd_runs.wait().await;
    }

    /// See [`planner::culprit`].
    pub fn culprit(&self, name: &NodeName) -> Option<(NodeName, String)> {
        planner::culprit(name, &self.view()).map(|(other, reason)| (other, reason.to_string()))
    }

    pub async fn tend(&self, pool: &Pool, name: &NodeName, machine: &Machine, endpoints: &Endpoints) -> Result<()> {
        if pool.role == Role::ControlPlane {
            self.reach.add_control_plane(machine);
        }
        let config = self.blueprint.first_config(&self.ledger.secrets(), name, endpoints, Some(machine))?;
        let progress = self.events.start(Action::Wait, "node", name);
        let steps = self.step_until_done(pool, name, machine, &config, &progress);
        self.reach.pace.within(&progress, Box::pin(steps)).await.map_err(|error| match error.class() {
            ErrorClass::TimedOut if self.may_be_locked_out() => error.with_hint(LOCKED_OUT),
            _ => error,
        })
    }

    fn may_be_locked_out(&self) -> bool {
        self.blueprint.layout.has_firewall && self.view().sights.values().all(|sight| matches!(sight, Sight::Silent(_)))
    }

    async fn step_until_done(
        &self,
        pool: &Pool,
        name: &NodeName,
        machine: &Machine,
        config: &MachineConfig,
        progress: &Progress,
    ) -> Result<()> {
        let mut pauses = Pauses::new(self.reach.pace);
        let mut expected = Some((config, &self.blueprint.versions.talos));
        let mut accepted: Option<(Next, Instant)> = None;
        loop {
            let sight = Box::pin(look(self.reach, machine, (pool.role, self.blueprint.delivery(pool)), expected)).await;
            if matches!(&sight, Sight::Configured(facts) if facts.drift.is_none()) {
                expected = None;
            }
            let next = self.decide(name, sight).await?;
            let is_taking_effect =
                |(step, at): &(Next, Instant)| *step == next && at.elapsed() < self.reach.pace.answer * PATIENCE;
            let outcome = match &next {
                Next::Done => return Ok(()),
                Next::Wait(reason) => {
                    progress.note(reason.to_string());
                    None
                }
                _ if accepted.as_ref().is_some_and(is_taking_effect) => None,
                Next::Configure => Some(self.configure(name, machine, config, progress).await),
                Next::Recertify | Next::Reconfigure => {
                    Some(self.reconfigure(pool.role, machine, config, progress).await)
                }
                Next::Reboot => Some(self.reboot(machine, progress).await),
                Next::Bootstrap => Some(self.bootstrap(machine, progress).await),
            };
            match outcome {
                Some(Ok(())) => accepted = Some((next, Instant::now())),
                Some(Err(error)) if error.class().may_pass() => progress.note(error.message()),
                Some(Err(error)) => return Err(error),
                None => {}
            }
            pauses.sleep().await;
        }
    }

    /// Asks the planner, and has in the state whatever a later run must know before the answer is acted on.
    async fn decide(&self, name: &NodeName, sight: Sight) -> Result<Next> {
        let _turn = self.turn.lock().await;
        let (next, witness, recorded) = {
            let mut view = self.view();
            view.sights.insert(name.clone(), sight);
            (planner::next(name, &view), view.etcd_witness().cloned(), view.bootstrap.clone())
        };
        let record = match (&witness, &recorded) {
            (Some(witness), record) => {
                let node = record.as_ref().map_or(witness, |record| &record.node).clone();
                Some(Bootstrap { node, confirmed: true })
            }
            (None, _) if next == Next::Bootstrap => Some(Bootstrap { node: name.clone(), confirmed: false }),
            (None, record) => record.clone(),
        };
        if record != recorded {
            let save = self.ledger.update(|state| {
                state.bootstrap = record.clone();
                state.restore = state.restore.take().filter(|_| !state.has_etcd());
            });
            save.await?;
            self.view().bootstrap = record;
        }
        if witness.is_some() {
            self.etcd_runs.set(()).ok();
        }
        Ok(next)
    }

    async fn configure(
        &self,
        name: &NodeName,
        machine: &Machine,
        config: &MachineConfig,
        progress: &Progress,
    ) -> Result<()> {
        progress.note("sending its config");
        let client = self.reach.node_in_maintenance(machine).await?;
        let warnings =
            client.apply_first_config(&config.to_yaml()?).await.map_err(|error| error.context("sending its config"))?;
        warnings.into_iter().for_each(|warning| self.events.warn(format!("Talos on {name} says: {warning}")));
        Ok(())
    }

    async fn reconfigure(
        &self,
        role: Role,
        machine: &Machine,
        config: &MachineConfig,
        progress: &Progress,
    ) -> Result<()> {
        progress.note("changing its config");
        // Talos reboots if it must, which new names for its certificates never need.
        let applied = self.reach.client(role, machine).await?.apply_first_config(&config.to_yaml()?).await;
        applied.map(drop).map_err(|error| error.context("changing its config"))
    }

    async fn reboot(&self, machine: &Machine, progress: &Progress) -> Result<()> {
        progress.note("rebooting, as its etcd gave up waiting for a cluster");
        self.reach.node(machine).await?.reboot().await.map_err(|error| error.context("rebooting"))
    }

    async fn bootstrap(&self, machine: &Machine, progress: &Progress) -> Result<()> {
        let client = self.reach.node(machine).await?;
        let Some(snapshot) = self.snapshot else {
            progress.note("bootstrapping etcd");
            return client.bootstrap().await.map_err(|error| error.context("bootstrapping etcd"));
        };
        progress.note("uploading the snapshot");
        upload(&client, snapshot, self.reach.pace).await.map_err(|error| error.context("uploading the snapshot"))?;
        progress.note("starting etcd from the snapshot");
        client.bootstrap_from_snapshot().await.map_err(|error| error.context("starting etcd from the snapshot"))
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
