//! Several clusters from one base file, changed in waves that each stand behind a gate.

mod check;
mod definition;
mod event;
mod file;
mod fingerprint;
mod gate;
mod health;
mod outcome;
mod overrides;
mod plan;
mod planning;
mod process;
mod record;
mod rollout;
mod schedule;
mod status;
mod together;
mod turn;
mod waves;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use talos_cloud_core::{ClusterName, Environment, Problems, Result};
use talos_cloud_store::{Entry, Store};

pub use self::definition::FleetDefinition;
pub use self::event::{FleetEvent, FleetEventKind, Phase};
pub use self::gate::Candidate;
pub use self::outcome::{Halt, RolloutSummary, WaveOutcome};
pub use self::plan::{FleetPlan, MemberPlan, RolloutOptions, WavePlan};
pub use self::record::Dropped;
pub use self::rollout::Rollout;
pub use self::schedule::Work;
pub use self::status::{FleetStatus, MemberStatus};
use self::together::Failures;
use crate::{Access, Cancel, Cluster, Definition, Validated};

type Hook<Given, Answer> = Arc<dyn Fn(Given) -> BoxFuture<'static, Answer> + Send + Sync>;

/// The clusters of a fleet file, whether or not they exist yet.
///
/// ```no_run
/// use talos_cloud_sdk::{Environment, Error, Fleet, FleetDefinition, Registry, Result, RolloutOptions};
///
/// async fn roll(registry: &Registry) -> Result<()> {
///     let definition = FleetDefinition::load("fleet.yaml", registry, None)?;
///     let fleet = Fleet::new(definition, Environment::new(std::env::vars()));
///     let fleet = fleet.with_gate("three voters", |candidate| async move {
///         match candidate.status.etcd_members.len() {
///             3.. => Ok(()),
///             _ => Err(Error::permanent("etcd has too few members")),
///         }
///     });
///     fleet.rollout(&RolloutOptions::default()).await?.apply().await?;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Fleet {
    definition: Arc<FleetDefinition>,
    environment: Environment,
    store: Store,
    cancel: Cancel,
    listener: Arc<dyn Fn(FleetEvent) + Send + Sync>,
    make_cluster: Arc<dyn Fn(Definition, Environment) -> Cluster + Send + Sync>,
    own_gates: Vec<(String, Hook<Candidate, Result<()>>)>,
    approver: Hook<WavePlan, bool>,
    relocate: Hook<(ClusterName, Access), Result<Access>>,
}

impl Fleet {
    /// Its members share the environment, and so each account's rate limit and image builds. Their state is kept in
    /// `.talos-cloud` beside the fleet file.
    pub fn new(definition: FleetDefinition, environment: Environment) -> Self {
        Self {
            store: Store::in_folder(definition.folder.join(".talos-cloud")),
            definition: Arc::new(definition),
            environment,
            cancel: Cancel::default(),
            listener: Arc::new(drop),
            make_cluster: Arc::new(Cluster::new),
            own_gates: Vec::new(),
            approver: Arc::new(|_| ready(false).boxed()),
            relocate: Arc::new(|(_, access)| ready(Ok(access)).boxed()),
        }
    }

    /// Keeps the members' state, and the record of passed gates, in a store.
    #[must_use]
    pub fn with_state(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// Lets `cancel` stop its plans, changes and gates.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// Calls `listener` for each event, from any thread.
    #[must_use]
    pub fn with_listener(mut self, listener: impl Fn(FleetEvent) + Send + Sync + 'static) -> Self {
        self.listener = Arc::new(listener);
        self
    }

    /// Makes each member in place of [`Cluster::new`], to give it options or other credentials. The fleet then gives
    /// it its own store, listener and [`Cancel`].
    #[must_use]
    pub fn with_clusters(mut self, make: impl Fn(Definition, Environment) -> Cluster + Send + Sync + 'static) -> Self {
        self.make_cluster = Arc::new(make);
        self
    }

    /// Adds a condition to every wave's gate. It is tried for each cluster, after `check` and as often, and an error
    /// fails the wave. A gate that has passed without this `name` is due again.
    #[must_use]
    pub fn with_gate<F>(
        mut self,
        name: impl Into<String>,
        gate: impl Fn(Candidate) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.own_gates.push((name.into(), Arc::new(move |candidate| gate(candidate).boxed())));
        self
    }

    /// Asks `approver` before a wave that waits for approval and has work to do. Without one, the rollout halts there.
    #[must_use]
    pub fn with_approver<F>(mut self, approver: impl Fn(WavePlan) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.approver = Arc::new(move |wave| approver(wave).boxed());
        self
    }

    /// Changes what a gate's kubeconfig points at, such as a tunnel: see [`Access::relocated`].
    #[must_use]
    pub fn with_access<F>(mut self, relocate: impl Fn(ClusterName, Access) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Access>> + Send + 'static,
    {
        self.relocate = Arc::new(move |(name, access)| relocate(name, access).boxed());
        self
    }

    /// Checks every member and each wave's `check` program, offline. The error holds every problem that was found.
    pub fn validate(&self) -> Result<Validated> {
        let (mut all, mut failures) =
            (Validated { nodes: 0, warnings: self.definition.warnings() }, Failures::default());
        for (name, member) in &self.definition.members {
            if let Some(validated) = failures.check(name, self.cluster(&member.definition).validate()) {
                all.nodes += validated.nodes;
                all.warnings.extend(validated.warnings.iter().map(|warning| format!("{name}: {warning}")));
            }
        }
        let mut problems = Problems::default();
        problems.check(failures.finish());
        problems.check(waves::find_checks(&self.definition.waves));
        problems.finish_with(Some(all))
    }

    fn cluster(&self, definition: &Definition) -> Cluster {
        let cluster = (self.make_cluster)(definition.clone(), self.environment.clone());
        cluster.with_state(self.store.clone()).with_cancel(self.cancel.clone())
    }

    fn record_entry(&self) -> Entry {
        self.store.entry("fleet", &self.definition.name)
    }
}
