//! `plan` and `up`: file, validate, observe, plan; then infrastructure, Talos, add-ons and Argo CD.

mod addons;
mod apply;
mod forecast;
mod preflight;
mod root;
mod usable;

use std::sync::Arc;

use serde::Serialize;
use talos_cloud_core::{Cost, Declared, Error, Graph, Image, Problems, Request, Result, Stage};
use talos_cloud_engine::{Change, LockedState};
use talos_cloud_http::Dialer;
use talos_cloud_kube::argocd::SyncResult;
use talos_cloud_talos_api::Factory;

use self::addons::Addons;
use crate::blueprint::{Blueprint, BootConfigs};
use crate::cluster::Cloud;
use crate::state::{ConfigContract, State};
use crate::{Cluster, caller};

/// What `up` would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Plan {
    pub changes: Vec<Change>,
    /// Of the whole cluster, not only of the changes.
    pub cost: Option<Cost>,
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

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// The last stage that was run.
    pub stage: Stage,
    /// The URL of the Kubernetes API.
    pub endpoint: Option<String>,
    /// Where a DNS record for `endpoint.host` must point.
    pub addresses: Vec<std::net::IpAddr>,
    pub changes: Vec<Change>,
    pub root_application: Option<SyncResult>,
}

/// A run of `up` that is planned and holds the state's lock.
pub struct Up {
    run: Run,
    plan: Plan,
    lock: LockedState,
}

/// All that a run has learnt before its first write.
struct Run {
    cluster: Cluster,
    until: Stage,
    dialer: Dialer,
    blueprint: Arc<Blueprint>,
    /// As it is to be saved.
    state: State,
    cloud: Cloud,
    graph: Graph,
    declared: Declared,
    addons: Addons,
}

impl Cluster {
    /// Shows what `up` would do, as far as a stage. It writes nothing and takes no lock.
    pub async fn plan(&self, until: Stage) -> Result<Plan> {
        Ok(self.prepare(until).await?.1)
    }

    /// Locks the state and plans. Nothing is written before [`Up::apply`].
    pub async fn up(&self, until: Stage) -> Result<Up> {
        let lock = self.state_file().lock()?;
        let (run, plan) = self.prepare(until).await?;
        Ok(Up { run, plan, lock })
    }

    async fn prepare(&self, until: Stage) -> Result<(Run, Plan)> {
        let spec = self.definition.spec();
        let stored = self.load_state()?;
        let mut blueprint = self.blueprint(stored.as_ref())?;
        if let Some(obstacle) = blueprint.obstacles.first() {
            return Err(obstacle.clone());
        }
        let mut plan = Plan { warnings: blueprint.warnings.clone(), ..Plan::default() };
        let (dialer, factory) = (Dialer::new(&self.environment)?, Factory::new(&self.environment)?);
        let git = self.git_access().await?;
        blueprint.registry_passwords = self.registry_passwords(self.placeholder_secrets).await?;
        let blueprint = Arc::new(blueprint);

        let cloud = self.observe(stored.as_ref()).await?;
        self.refuse_namesakes(&cloud, "is another cluster's")?;
        let secrets = async {
            match &stored {
                Some(state) => self.stored_secrets(state),
                None => self.new_secrets().await.map(Arc::new),
            }
        };
        let admin_cidrs = async {
            if blueprint.layout.has_firewall {
                caller::admin_cidrs(spec, &self.environment, &dialer).await
            } else {
                Ok(Vec::new())
            }
        };
        let (secrets, admin_cidrs, git_doubt, ()) = futures::try_join!(
            secrets,
            admin_cidrs,
            preflight::git(spec, &git, &dialer, self.environment.pace),
            preflight::image(&blueprint, &cloud.survey, &factory, &dialer),
        )?;
        plan.warnings.extend(git_doubt.clone());
        blueprint.check_user_data(&secrets)?;

        let state = State {
            id: cloud.id.clone(),
            name: spec.name.clone(),
            provider: spec.provider.clone(),
            scope: cloud.provider.scope(),
            credentials_digest: cloud.provider.credentials_digest(),
            config_contract: stored.as_ref().map_or(ConfigContract::V1_12, |state| state.config_contract),
            versions: blueprint.versions.clone(),
            bootstrap: stored
                .as_ref()
                .and_then(|stored| preflight::continuity(stored, &blueprint, &cloud.survey, &mut plan)),
            secrets: (*secrets).clone(),
        };
        let request = Request {
            addresses: &Default::default(),
            observed: &cloud.observed,
            admin_cidrs: &admin_cidrs,
            image: &Image {
                version: state.versions.talos.clone(),
                schematic: blueprint.schematic.id(),
                factory: factory.url().clone(),
            },
            kubernetes: &state.versions.kubernetes,
            user_data: &BootConfigs { blueprint: blueprint.clone(), secrets },
        };
        let mut graph = Graph::default();
        let declared = cloud.provider.declare(&request, &mut graph).await?;
        let addons = Addons::new(&blueprint, &declared.addons, git, git_doubt.is_some())?;

        let run = Run { cluster: self.clone(), until, dialer, blueprint, state, cloud, graph, declared, addons };
        run.forecast(&mut plan).await?;
        Ok((run, plan))
    }
}

impl Up {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Carries the plan out, and waits until the cluster is healthy.
    pub async fn apply(self) -> Result<Summary> {
        self.plan.check_applicable()?;
        self.run.apply(&self.lock, self.plan.changes).await
    }
}
