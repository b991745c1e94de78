//! Fills in the plan: the cloud's changes, then what the look at the nodes and at Kubernetes has shown.

use talos_cloud_core::spec::{NodeSpec, Pool, Role};
use talos_cloud_core::{Action, Error, Result, Stage};
use talos_cloud_engine::Change;

use super::{Plan, Run, edits};
use crate::nodes::Census;
use crate::nodes::planner::{Node, View};

impl Run {
    pub(super) async fn forecast(&mut self, census: &Census, plan: &mut Plan) -> Result<()> {
        let is_half_adopted = self.state.inheritance.as_ref().is_some_and(|record| record.marks_due.is_some());
        if is_half_adopted && self.cluster.trial_state.is_none() {
            plan.refusals.push(Error::refused("an adoption has begun and not ended").with_hint("run `adopt` again"));
        }
        let view = self.view(&self.state, census);
        let held = self.hold_back(&view);
        let infrastructure = self.site.engine.plan(&self.round.graph, &self.round.observed)?;
        self.repairs_cloud = infrastructure.changes.iter().any(|change| change.action == Action::Update);
        plan.changes.extend(infrastructure.changes);
        plan.refusals.extend(infrastructure.refusals);
        plan.warnings.extend(self.round.declared.notes.iter().cloned());
        if self.until == Stage::Infrastructure {
            let machines = self.round.survey.machines.keys();
            let surplus = machines.filter(|name| self.blueprint.pool_of(name).is_none());
            let later = held.iter().chain(surplus).chain(self.round.declared.outdated.keys());
            plan.warnings.extend(later.map(|name| format!("{name} is removed or rebuilt only in the stage `talos`")));
            return Ok(());
        }

        plan.refusals.extend(edits::config_refusals(&self.blueprint, &view, census));
        match &self.errand.restore {
            Some(_) => self.forecast_restore(&view, plan),
            None => self.forecast_obstacles(&view, plan),
        }
        if !self.cluster.is_forced {
            let is_erased =
                |node: &Node| view.is_leaving(node) || self.errand.restore.is_some() && node.is_control_plane();
            let checked = edits::check_volumes(&view, census, is_erased).await;
            plan.refusals.extend(checked.err().filter(|error| !error.class().may_pass()));
        }
        self.forecast_nodes(&view, census, plan);
        let is_founded = self.state.has_etcd() || self.errand.restore.is_some();
        if !is_founded {
            self.stillborn = self.deletable_before_etcd(&view);
            plan.refusals.extend(self.region_cannot_bootstrap());
            plan.changes.push(Change::new(Action::Create, "etcd", &self.state.name, "bootstrap"));
        }
        let kubernetes = census.kubernetes.as_ref().map(|registry| registry.client.clone()).map_err(Clone::clone);
        self.forecast_addons((is_founded && self.until > Stage::Talos).then_some(kubernetes), plan).await
    }

    fn forecast_obstacles(&self, view: &View, plan: &mut Plan) {
        if self.repairs_cloud
            && !self.errand.replace.is_empty()
            && view.nodes.iter().all(|node| node.running().is_none())
        {
            let error = Error::refused("no node answers, and the repairs to the cloud may be all that it takes");
            plan.refusals.extend(self.state.has_etcd().then(|| error.with_hint("run `up` first")));
        }
        // With every control plane gone, the refusal has been made already.
        if let Some(reason) = view.obstacle().filter(|_| plan.refusals.is_empty()) {
            let is_repaired = |change: &Change| reason.node().is_some_and(|node| change.name == node.as_str());
            match plan.changes.iter().any(is_repaired) {
                true => plan.warnings.push(reason.to_string()),
                false => plan.refusals.push(reason.to_error()),
            }
        }
    }

    /// One region may start etcd only if no other can have done so.
    fn region_cannot_bootstrap(&self) -> Option<Error> {
        let spec = &self.blueprint.spec;
        let region = spec.only_region.as_ref()?;
        let (here, elsewhere): (Vec<_>, Vec<_>) = (spec.nodes().filter(|(pool, _)| pool.role == Role::ControlPlane))
            .partition(|(pool, _)| pool.region.as_ref() == Some(region));
        let exists = |(_, node): &(&Pool, &NodeSpec)| self.round.survey.machines.contains_key(&node.name);
        (here.is_empty() || elsewhere.iter().any(exists)).then(|| {
            Error::refused(format!("etcd has not started yet, and {region} cannot start it alone"))
                .with_hint("run `up` without --region first")
        })
    }
}
