//! All that a run learns before its first write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::thread::available_parallelism;

use talos_cloud_core::{Admins, Error, KubernetesVersion, Result, Stage};
use talos_cloud_http::Dialer;
use talos_cloud_talos::Secrets;
use talos_cloud_talos_api::Factory;
use tokio::sync::Semaphore;

use super::addons::Addons;
use super::site::{Site, Surroundings};
use super::{Errand, Plan, Run, edits, preflight};
use crate::blueprint::Blueprint;
use crate::cloud::Cloud;
use crate::nodes::planner::View;
use crate::nodes::{Census, Fleet, Watcher};
use crate::reach::Reach;
use crate::state::State;
use crate::{Cluster, caller};

impl Cluster {
    pub(super) async fn prepare(&self, until: Stage, errand: Errand) -> Result<(Run, Plan)> {
        let (spec, pace) = (self.definition.spec(), self.environment.pace);
        let stored = self.load_state().await?;
        let mut blueprint = self.blueprint(stored.as_ref())?;
        if let Some(obstacle) = blueprint.obstacles.first() {
            return Err(obstacle.clone());
        }
        let mut plan = Plan { warnings: blueprint.warnings.clone(), ..Plan::default() };
        let (dialer, factory) = (Dialer::new(&self.environment)?, Factory::new(&self.environment)?);
        let git = self.git_access().await?;
        blueprint.references = self.references(self.placeholder_secrets).await?;

        let secrets = async {
            match &stored {
                Some(state) => self.stored_secrets(state),
                None => self.first_secrets(&errand).await.map(Arc::new),
            }
        };
        let admins = async {
            match blueprint.layout.has_firewall {
                true => caller::admins(spec, &self.environment, &dialer).await,
                false => Ok(Admins::default()),
            }
        };
        let outside = async {
            let cloud = self.observe(stored.as_ref()).await?;
            self.refuse_namesakes(&cloud, "is another cluster's")?;
            Ok((cloud, futures::try_join!(admins, preflight::git(spec, &git, &dialer, pace))?))
        };
        // New keys take about a second, which is spent waiting for the cloud anyway.
        let ((cloud, (admins, git_doubt)), secrets) = futures::try_join!(outside, secrets)?;
        plan.warnings.extend(git_doubt.clone());
        blueprint.check_user_data(&secrets)?;

        let continued = stored.as_ref().filter(|it| preflight::continues(it, spec, &cloud.survey, &errand, &mut plan));
        let mut state = self.next_state(&cloud, continued, &blueprint, &secrets);
        let reach = Arc::new(Reach::new(dialer.clone(), secrets, spec.endpoint.bootstrap, pace)?);
        let census = match until {
            Stage::Infrastructure => Census::blind("the nodes were not looked at"),
            _ => {
                Watcher::new(&blueprint, &reach)
                    .census(&Fleet::surveyed(&*cloud.provider, &cloud.survey), &state)
                    .await?
            }
        };
        let floor = edits::kubernetes_floor(&state, &census);
        plan.refusals.extend(edits::check_versions(&blueprint, &state, &floor, &census).err());
        state.versions.kubernetes = floor.min(blueprint.versions.kubernetes.clone());
        blueprint.hold_new_nodes_at(&state.versions.kubernetes);
        let is_upgraded = census.nodes.values().any(|it| it.comparison.as_ref().is_some_and(|it| it.needs_upgrade));
        let is_built = !errand.replace.is_empty() || preflight::lacks_machines(spec, &cloud.survey);
        // A cluster that needs no image and no installer does not depend on the factory.
        let layout = &blueprint.layout;
        let is_asked = is_built && !layout.has_own_image || is_upgraded && layout.installer.is_none();
        if is_asked {
            preflight::image(&blueprint, &factory, &dialer).await?;
        }

        let blueprint = Arc::new(blueprint);
        let surroundings = Surroundings { admins, factory: factory.url().clone() };
        let (site, round) = Site::open(cloud, blueprint.clone(), surroundings, &state).await?;
        state.record_addresses(&round.machines());
        plan.cost = round.declared.cost.clone();
        if !is_asked && !round.declared.outdated.is_empty() && !blueprint.layout.has_own_image {
            preflight::image(&blueprint, &factory, &dialer).await?;
        }

        let has_usable_node =
            census.kubernetes.iter().flat_map(|it| it.nodes.values()).any(|it| it.obstacle().is_none());
        let mut run = Run {
            cluster: self.clone(),
            addons: Addons::new(&blueprint, &round.declared.addons, git, git_doubt.is_some())?,
            expects_usable_nodes: until > Stage::Talos || has_usable_node,
            extras: BTreeSet::new(),
            approved: BTreeMap::new(),
            drained: BTreeSet::new(),
            down: Vec::new(),
            stillborn: Vec::new(),
            repairs_cloud: false,
            restore_is_stuck: false,
            until,
            errand,
            reach,
            blueprint,
            stored,
            state,
            site,
            round,
        };
        run.skip_finished_replacements(&run.view(&run.state, &census));
        run.add_extras(&run.view(&run.state, &census)).await?;
        run.forecast(&census, &mut plan).await?;
        run.state.rolled_out_by.take_if(|_| !plan.changes.is_empty());
        Ok((run, plan))
    }

    /// An RSA key takes a core for about a second. Many clusters queue for that, so that the first need not wait for all.
    async fn first_secrets(&self, errand: &Errand) -> Result<Secrets> {
        static CORES: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, usize::from)));
        if errand.is_only_planned && self.secrets_file.is_none() {
            return Secrets::provisional();
        }
        let _core = CORES.acquire().await;
        self.new_secrets().await
    }

    /// Talos and Kubernetes keep their recorded versions until the nodes have the new ones.
    fn next_state(&self, cloud: &Cloud, continued: Option<&State>, blueprint: &Blueprint, secrets: &Secrets) -> State {
        let (spec, wanted) = (self.definition.spec(), &blueprint.versions);
        let mut state = continued.cloned().unwrap_or_else(|| State {
            id: cloud.id.clone(),
            name: spec.name.clone(),
            provider: spec.provider.clone(),
            scope: None,
            credentials_digest: None,
            config_contract: blueprint.contract,
            versions: wanted.clone(),
            bootstrap: None,
            nodes: BTreeMap::new(),
            manifests_are_due: false,
            restore: None,
            replaced: BTreeSet::new(),
            rolled_out_by: None,
            inheritance: blueprint.inheritance.clone(),
            secrets: secrets.clone(),
        });
        (state.scope, state.credentials_digest) = (cloud.provider.scope(), cloud.provider.credentials_digest());
        state.versions.argocd_chart = wanted.argocd_chart.clone();
        state.versions.cilium_chart = wanted.cilium_chart.clone();
        state.enrol(spec, &cloud.survey.machines);
        state
    }
}

impl Run {
    /// A named node needs no new machine if it has none, or if an interrupted run has just given it one.
    fn skip_finished_replacements(&mut self, view: &View) {
        for node in &view.nodes {
            if node.is_missing()
                || self.state.replaced.contains(&node.name) && (node.is_blank() || view.is_available(node))
            {
                self.errand.replace.remove(&node.name);
            }
        }
    }

    /// Gives each pool that is to be rebuilt one more node, and declares the cloud again with those.
    async fn add_extras(&mut self, view: &View) -> Result<()> {
        if self.blueprint.layout.lists_machines
            || self.until == Stage::Infrastructure
            || self.errand.restore.is_some()
            || !self.state.has_etcd()
        {
            return Ok(());
        }
        let rebuilt: BTreeSet<_> = view.nodes.iter().filter(|it| view.needs_stand_in(it)).map(|it| &it.pool).collect();
        if rebuilt.is_empty() {
            return Ok(());
        }
        let with_extras = |error: Error| error.context("with one more node in each pool that is rebuilt");
        let mut cluster = self.cluster.clone();
        for pool in &mut Arc::make_mut(&mut cluster.definition.spec).pools {
            if rebuilt.contains(&(pool.name.clone(), pool.region.clone())) {
                self.extras.insert(pool.grow().map_err(with_extras)?);
            }
        }
        let mut blueprint = cluster.blueprint(self.stored.as_ref()).map_err(with_extras)?;
        blueprint.references = self.blueprint.references.clone();
        blueprint.hold_new_nodes_at(&self.state.versions.kubernetes);
        self.state.enrol(&blueprint.spec, &self.round.survey.machines);
        self.reconnect(&cluster, blueprint, &self.state.clone()).await.map_err(with_extras)
    }

    pub(super) async fn reconnect(&mut self, cluster: &Cluster, blueprint: Blueprint, state: &State) -> Result<()> {
        let cloud = cluster.observe(Some(state)).await?;
        let (site, round) = Site::open(cloud, Arc::new(blueprint), self.site.surroundings.clone(), state).await?;
        self.site = site;
        self.adopt(round)
    }
}

impl Blueprint {
    pub(super) fn hold_new_nodes_at(&mut self, floor: &KubernetesVersion) {
        self.kubernetes_floor = (*floor < self.versions.kubernetes).then(|| floor.clone());
    }
}
