//! Fills in the plan: the cloud's changes, then what a look at the nodes and at Kubernetes shows.

use std::sync::Arc;

use futures::future::join_all;
use talos_cloud_core::spec::{Delivery, NodeSpec, Pool, Role};
use talos_cloud_core::{Action, Error, Result, Stage};
use talos_cloud_engine::Change;

use super::{Plan, Run};
use crate::nodes::{Facts, Sight, drift_refusal, look};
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
        let is_bootstrapped = self.state.bootstrap.as_ref().is_some_and(|record| record.confirmed);
        let kubernetes = async {
            let endpoints =
                self.cloud.survey.endpoints.as_ref().filter(|_| is_bootstrapped && self.until > Stage::Talos)?;
            Some(reach.kubernetes(endpoints).await)
        };
        let (sights, kubernetes) = futures::join!(self.look_at_nodes(&reach), kubernetes);
        self.forecast_nodes(&sights?, plan);
        if !is_bootstrapped {
            plan.changes.push(Change::new(Action::Create, "etcd", &self.state.name, "bootstrap"));
        }
        self.forecast_addons(kubernetes, plan).await
    }

    pub(super) fn reach(&self) -> Result<Reach> {
        Reach::new(self.dialer.clone(), Arc::new(self.state.secrets.clone()), self.cluster.environment.pace)
    }

    /// A node with no machine has no sight.
    async fn look_at_nodes(&self, reach: &Reach) -> Result<Vec<(&Pool, &NodeSpec, Option<Sight>)>> {
        let survey = &self.cloud.survey;
        reach.add_control_planes(&self.blueprint.spec, survey);
        let mut looks = Vec::new();
        for (pool, node) in self.blueprint.spec.nodes() {
            let machine = survey.machines.get(&node.name);
            let endpoints = survey.endpoints.as_ref().filter(|_| machine.is_some());
            let config = endpoints
                .map(|endpoints| self.blueprint.config(&self.state.secrets, &node.name, endpoints))
                .transpose()?;
            looks.push(async move {
                let Some(machine) = machine else { return (pool, node, None) };
                let expected = config.as_ref().map(|config| (config, &self.state.versions.talos));
                (pool, node, Some(look(reach, machine, (pool.role, self.blueprint.delivery(pool)), expected).await))
            });
        }
        Ok(join_all(looks).await)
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
                    plan.refusals.push(drift_refusal(&facts.drift).context(format_args!("node {name}")));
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
