//! Fills in the plan: the cloud's changes, then what a look at the nodes and at Kubernetes shows.

use std::sync::Arc;

use futures::future::try_join_all;
use talos_cloud_core::spec::{Delivery, NodeSpec, Pool, Role};
use talos_cloud_core::{Action, Error, Result, Stage};
use talos_cloud_engine::Change;

use super::{Plan, Run};
use crate::cluster::Cloud;
use crate::nodes::{Facts, Sight, drift_refusal, is_mendable, look};
use crate::reach::Reach;

impl Run {
    pub(super) async fn forecast(&self, plan: &mut Plan) -> Result<()> {
        let infrastructure = self.cloud.engine.plan(&self.graph, &self.cloud.observed)?;
        plan.changes.extend(infrastructure.changes);
        plan.refusals.extend(infrastructure.refusals);
        plan.warnings.extend(self.declared.notes.iter().cloned());
        plan.cost = self.declared.cost.clone();
        if self.until == Stage::Infrastructure {
            return Ok(());
        }

        let reach = self.reach()?;
        let is_bootstrapped = self.state.has_etcd();
        plan.refusals.extend(self.region_cannot_bootstrap().filter(|_| !is_bootstrapped));
        let kubernetes = async {
            match &self.cloud.survey.endpoints {
                _ if !is_bootstrapped || self.until == Stage::Talos => None,
                Some(endpoints) => Some(reach.kubernetes(endpoints).await),
                None => Some(Err(Error::transient("the cluster has no API endpoint"))),
            }
        };
        let (sights, kubernetes) = futures::join!(self.look_at_nodes(&reach), kubernetes);
        self.forecast_nodes(&sights?, plan);
        if !is_bootstrapped {
            plan.changes.push(Change::new(Action::Create, "etcd", &self.state.name, "bootstrap"));
        }
        self.forecast_addons(kubernetes, plan).await
    }

    /// One region may start etcd only if no other can have done so.
    fn region_cannot_bootstrap(&self) -> Option<Error> {
        let spec = &self.blueprint.spec;
        let region = spec.only_region.as_ref()?;
        let (here, elsewhere): (Vec<_>, Vec<_>) = (spec.nodes().filter(|(pool, _)| pool.role == Role::ControlPlane))
            .partition(|(pool, _)| pool.region.as_ref() == Some(region));
        let exists = |(_, node): &(&Pool, &NodeSpec)| self.cloud.survey.machines.contains_key(&node.name);
        (here.is_empty() || elsewhere.iter().any(exists)).then(|| {
            Error::refused(format!("etcd has not started yet, and {region} cannot start it alone"))
                .with_hint("run `up` without --region first")
        })
    }

    pub(super) fn reach(&self) -> Result<Reach> {
        Reach::new(self.dialer.clone(), Arc::new(self.state.secrets.clone()), self.cluster.environment.pace)
    }

    /// A node with no machine has no sight.
    async fn look_at_nodes(&self, reach: &Reach) -> Result<Vec<(&Pool, &NodeSpec, Option<Sight>)>> {
        reach.add_control_planes(&self.blueprint.spec, &self.cloud.survey);
        let mut looks = Vec::new();
        for (pool, node) in self.blueprint.spec.nodes_in_scope() {
            looks.push(async move { Ok((pool, node, self.look_at_node(reach, pool, node).await?)) });
        }
        try_join_all(looks).await
    }

    async fn look_at_node(&self, reach: &Reach, pool: &Pool, node: &NodeSpec) -> Result<Option<Sight>> {
        let Cloud { survey, provider, .. } = &self.cloud;
        let Some(machine) = survey.machines.get(&node.name) else { return Ok(None) };
        let machine = match provider.inspect(&node.name, machine).await {
            Err(error) if error.class().may_pass() => return Ok(Some(Sight::Silent(error.message().to_owned()))),
            outcome => outcome?,
        };
        let config = |endpoints| self.blueprint.config(&self.state.secrets, &node.name, endpoints, Some(&machine));
        let config = survey.endpoints.as_ref().map(config).transpose()?;
        let expected = config.as_ref().map(|config| (config, &self.state.versions.talos));
        Ok(Some(look(reach, &machine, (pool.role, self.blueprint.delivery(pool)), expected).await))
    }

    fn forecast_nodes(&self, sights: &[(&Pool, &NodeSpec, Option<Sight>)], plan: &mut Plan) {
        let is_etcd_member = |node: &NodeSpec| {
            let lists = |facts: &Facts| facts.members.iter().any(|member| member.hostname == node.name.as_str());
            sights.iter().any(|(.., sight)| matches!(sight, Some(Sight::Configured(facts)) if lists(facts)))
        };
        let mut unseen = Vec::new();
        for (pool, node, sight) in sights {
            let name = &node.name;
            match sight {
                None | Some(Sight::Maintenance) if pool.role == Role::ControlPlane && is_etcd_member(node) => {
                    let error =
                        Error::refused(format!("{name} has lost its data, but etcd still counts it as a member"));
                    let hint =
                        "remove it with `talosctl etcd members` and `talosctl etcd remove-member`, then run `up` again";
                    plan.refusals.push(error.with_hint(hint));
                }
                None if self.blueprint.delivery(pool) == Delivery::UserData => {
                    plan.changes.push(Change::new(Action::Create, "config", name, "as user data"));
                }
                None | Some(Sight::Maintenance) => {
                    plan.changes.push(Change::new(Action::Create, "config", name, "over the Talos API"));
                }
                Some(Sight::Configured(facts)) if !facts.drift.is_empty() => {
                    plan.changes.push(Change::new(Action::Update, "config", name, facts.drift.join(", ")));
                    if !is_mendable(&facts.drift) {
                        plan.refusals.push(drift_refusal(&facts.drift).context(format_args!("node {name}")));
                    }
                }
                Some(Sight::Configured(facts)) if facts.etcd_gave_up() => {
                    let detail = "reboot, as its etcd gave up waiting for a cluster";
                    plan.changes.push(Change::new(Action::Update, "node", name, detail));
                }
                Some(Sight::Configured(_)) => {}
                Some(Sight::Silent(error)) => unseen.push((name, error)),
            }
        }
        if let Some((name, error)) = unseen.first() {
            let others = match unseen.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            plan.warnings.push(format!("the config of {name}{others} could not be compared: {error}"));
        }
    }
}
