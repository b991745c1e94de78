//! `plan` and `up`: file, validate, observe, plan; then infrastructure, Talos, add-ons and Argo CD.

mod addon_tasks;
mod addons;
mod apply;
mod edits;
mod evolve;
mod forecast;
mod forecast_addons;
mod forecast_nodes;
mod found;
mod machines;
mod patience;
mod preflight;
mod prepare;
mod restore;
mod root;
mod running;
mod site;
mod usable;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use talos_cloud_core::{Cost, Error, NodeName, Problems, Result, Stage};
use talos_cloud_engine::Change;
use talos_cloud_kube::argocd::{Service, SyncResult};
use talos_cloud_snapshot::Snapshot;
use talos_cloud_store::Locked;

use self::addons::Addons;
use self::site::{Round, Site};
use crate::Cluster;
use crate::blueprint::Blueprint;
use crate::ledger::Ledger;
use crate::nodes::planner::{Reason, Risk, View};
use crate::nodes::{Census, Goal, assess};
use crate::reach::Reach;
use crate::state::State;

/// What `up` would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// Empty if the cluster matches its definition.
    pub changes: Vec<Change>,
    /// Of the whole cluster, not only of the changes.
    pub cost: Option<Cost>,
    /// What a person should know before approving it.
    pub warnings: Vec<String>,
    /// Why the plan cannot be applied, if it cannot.
    pub refusals: Vec<Error>,
}

impl Plan {
    /// Fails with every refusal, if there is one.
    pub fn check_applicable(&self) -> Result<()> {
        let mut problems = Problems::default();
        self.refusals.iter().cloned().for_each(|refusal| problems.add(refusal));
        problems.finish()
    }
}

/// What a run of `up` came to.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// The last stage that was run.
    pub stage: Stage,
    /// The URL of the Kubernetes API.
    pub endpoint: Option<String>,
    /// The records for the names under `endpoint`, unless the provider makes them.
    pub records: Vec<DnsRecord>,
    /// The plan that was carried out.
    pub changes: Vec<Change>,
    /// How Argo CD's root Application is doing, if the run waited for one.
    pub root_application: Option<SyncResult>,
    /// Where Argo CD's web interface is, if the run has seen to Argo CD.
    pub argocd_service: Option<Service>,
}

/// An A or AAAA record that is yours to make.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DnsRecord {
    /// The full name.
    pub name: String,
    /// What it must point at.
    pub address: std::net::IpAddr,
}

/// A run of `up` that is planned and holds the state's lock. Dropping it declines the plan.
#[must_use = "nothing changes until it is applied"]
pub struct Up {
    run: Run,
    plan: Plan,
    lock: Locked,
}

/// What a run does besides making the cluster match the file.
#[derive(Default)]
struct Errand {
    /// The nodes that the user has named, until their machines are deleted.
    replace: BTreeSet<NodeName>,
    restore: Option<Snapshot>,
    /// Nothing is saved, so a new cluster needs no real keys.
    is_only_planned: bool,
}

struct Run {
    cluster: Cluster,
    until: Stage,
    errand: Errand,
    reach: Arc<Reach>,
    /// The file's. The site's has the extra nodes too.
    blueprint: Arc<Blueprint>,
    extras: BTreeSet<NodeName>,
    stored: Option<State>,
    /// As it is to be saved before the first write.
    state: State,
    site: Site,
    round: Round,
    addons: Addons,
    /// What the plan has said may happen to each node.
    approved: BTreeMap<NodeName, Risk>,
    /// The nodes whose pods this run has moved away.
    drained: BTreeSet<NodeName>,
    /// The machines to delete before etcd is started, when they hold nothing yet.
    stillborn: Vec<NodeName>,
    /// The nodes that it has stopped waiting for.
    down: Vec<Reason>,
    expects_usable_nodes: bool,
    /// The plan changes the cloud, which may be all that a silent node lacks.
    repairs_cloud: bool,
    /// A control plane must be rebuilt, so a restore that has wiped them all begins again.
    restore_is_stuck: bool,
}

impl Cluster {
    /// Shows what `up` would do, as far as a stage. It writes nothing and takes no lock.
    pub async fn plan(&self, until: Stage) -> Result<Plan> {
        let errand = Errand { is_only_planned: true, ..Errand::default() };
        Ok(self.cancel.guard(Box::pin(self.prepare(until, errand))).await?.1)
    }

    /// Locks the state and plans. Nothing is written before [`Up::apply`].
    pub async fn up(&self, until: Stage) -> Result<Up> {
        self.lock_and_plan(until, Errand::default()).await
    }

    /// Plans an `up` that also rebuilds these nodes, healthy or dead, under their own names.
    pub async fn replace(&self, nodes: &[NodeName]) -> Result<Up> {
        let (spec, state) = (self.definition.spec(), self.existing_state().await?);
        // The state also has an extra node that has failed to stand in.
        let is_known = |name| state.nodes.contains_key(name) || spec.nodes().any(|(_, node)| node.name == *name);
        if let Some(unknown) = nodes.iter().find(|name| !is_known(name)) {
            return Err(Error::input(format!("the file has no node {unknown}")).with_hint("`status` lists them"));
        }
        self.lock_and_plan(Stage::ArgoCd, Errand { replace: nodes.iter().cloned().collect(), ..Errand::default() })
            .await
    }

    /// Plans an `up` that starts etcd again from a backup. `identity` is a file of age keys, for an encrypted one.
    pub async fn restore(&self, backup: &Path, identity: Option<&Path>) -> Result<Up> {
        let snapshot = self.open_snapshot(backup, identity).await?;
        self.lock_and_plan(Stage::ArgoCd, Errand { restore: Some(snapshot), ..Errand::default() }).await
    }

    async fn lock_and_plan(&self, until: Stage, errand: Errand) -> Result<Up> {
        let lock = self.lock_state().await?;
        match self.cancel.guard(Box::pin(self.prepare(until, errand))).await {
            Ok((run, plan)) => Ok(Up { run, plan, lock }),
            Err(error) => {
                lock.release().await;
                Err(error)
            }
        }
    }
}

impl Up {
    /// What [`apply`](Self::apply) will do.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Carries the plan out, and waits until the cluster is healthy.
    ///
    /// It looks again before each step, and stops if a node would be restarted or deleted that the plan did not name.
    pub async fn apply(mut self) -> Result<Summary> {
        let cancel = self.run.cluster.cancel.clone();
        if let Err(error) = cancel.guard(async { self.plan.check_applicable() }).await {
            self.lock.release().await;
            return Err(error);
        }
        let ledger = Ledger::open(self.lock, self.run.stored.as_ref(), self.run.state.clone()).await?;
        let changes = ledger.lock.while_held(Box::pin(self.run.apply(&ledger, self.plan.changes)));
        let outcome = cancel.guard(changes).await;
        ledger.lock.release().await;
        outcome
    }
}

impl Up {
    /// Makes the run part of a fleet's rollout.
    pub(crate) fn on_behalf_of(mut self, fleet: &str) -> Self {
        self.run.state.rolled_out_by = Some(fleet.to_owned());
        self
    }

    /// Gives the lock up without applying anything.
    pub(crate) async fn abandon(self) {
        self.lock.release().await;
    }
}

impl Run {
    fn view(&self, state: &State, census: &Census) -> View {
        let goal = Goal {
            spec: &self.site.blueprint.spec,
            extras: &self.extras,
            asked: &self.errand.replace,
            outdated: &self.round.declared.outdated,
            drained: &self.drained,
            expects_usable_nodes: self.expects_usable_nodes,
        };
        assess(&goal, state, census)
    }

    /// Goes on with a new round. The add-ons hold handles into its graph.
    fn adopt(&mut self, round: Round) -> Result<()> {
        self.addons.set_platform(&self.blueprint, &round.declared.addons)?;
        self.round = round;
        Ok(())
    }
}
