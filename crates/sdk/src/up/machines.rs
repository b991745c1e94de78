//! The planner's steps on machines, which go through the provider.

use std::collections::BTreeSet;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Action, Error, NodeName, Result, Stage};

use super::Run;
use super::site::Round;
use crate::ledger::Ledger;
use crate::nodes::Census;
use crate::nodes::planner::{Node, Presence, Purpose, View};
use crate::state::Intent;
use crate::wait::{retry, until};

impl Run {
    /// Keeps the round from touching a machine that is to be deleted, and from making one before its time.
    pub(super) fn hold_back(&mut self, view: &View) -> BTreeSet<NodeName> {
        let is_missing = |node: &Node| !self.round.survey.machines.contains_key(&node.name);
        let is_held = |node: &&Node| node.is(Intent::Doomed) || is_missing(node) && !view.may_create(node);
        let declared = view.nodes.iter().filter(|node| node.purpose != Purpose::Surplus && self.state.has_etcd());
        let held: BTreeSet<_> = declared.filter(is_held).map(|node| node.name.clone()).collect();
        self.site.hold(&mut self.round, held.iter());
        held
    }

    /// A first run that has failed can be corrected with another type or `replace`, without waiting for what is broken.
    pub(super) fn deletable_before_etcd(&self, view: &View) -> Vec<NodeName> {
        let holds_nothing = |node: &&Node| match &node.machine {
            Presence::Maintenance => true,
            _ if view.members.is_some() || self.state.bootstrap.is_some() => false,
            Presence::Silent(_) => !self.blueprint.layout.lists_machines,
            _ => true,
        };
        view.nodes.iter().filter(|node| view.is_leaving(node)).filter(holds_nothing).map(|it| it.name.clone()).collect()
    }

    pub(super) async fn observe_again(&mut self, ledger: &Ledger) -> Result<()> {
        let round = self.site.round(&ledger.state()).await?;
        self.adopt(round)
    }

    pub(super) async fn create_machines(&mut self, view: &View, ledger: &Ledger) -> Result<()> {
        self.observe_again(ledger).await?;
        self.hold_back(view);
        self.apply_round(ledger).await
    }

    /// New machines can change the endpoints, and a list that lacks one would have it made twice.
    pub(super) async fn apply_round(&mut self, ledger: &Ledger) -> Result<()> {
        self.site.apply(&mut self.round).await?;
        let machines = self.round.machines();
        ledger.update(|state| state.record_addresses(&machines)).await?;
        let is_listed = |name: &NodeName, round: &Round| round.survey.machines.contains_key(name);
        let made: Vec<_> = machines.into_keys().filter(|name| !is_listed(name, &self.round)).collect();
        if made.is_empty() || self.blueprint.layout.lists_machines || self.until == Stage::Infrastructure {
            return Ok(());
        }
        self.await_listing(&made, true, ledger).await
    }

    /// Observes the cloud until it lists all of these machines, or none of them.
    async fn await_listing(&mut self, names: &[NodeName], exist: bool, ledger: &Ledger) -> Result<()> {
        let state = ledger.state();
        let has_caught_up = || async {
            let round = self.site.round(&state).await?;
            match names.iter().find(|name| round.survey.machines.contains_key(*name) != exist) {
                Some(name) => Err(Error::transient(format!("the list is behind on {name}"))),
                None => Ok(round),
            }
        };
        let progress = self.cluster.events.start(Action::Wait, "cloud", "inventory");
        let round = until(self.reach.pace, progress, has_caught_up).await?;
        self.adopt(round)
    }

    /// Returns once the cloud no longer lists them, so that the next look does not take one for its successor.
    pub(super) async fn delete_machines(&mut self, names: &[NodeName], census: &Census, ledger: &Ledger) -> Result<()> {
        self.observe_again(ledger).await?;
        let mut deletions = Vec::new();
        for name in names {
            deletions.push(self.delete_machine(name, census, ledger));
        }
        futures::future::try_join_all(deletions).await?;
        match self.blueprint.layout.lists_machines {
            true => self.observe_again(ledger).await?,
            false => self.await_listing(names, false, ledger).await?,
        }
        for name in names {
            let was_asked_for = self.errand.replace.remove(name);
            ledger
                .update(|state| {
                    state.set_intent(name, Some(Intent::Joining));
                    state.replaced.extend(was_asked_for.then(|| name.clone()));
                })
                .await?;
            self.drained.remove(name);
            if self.blueprint.layout.lists_machines && self.round.survey.machines.contains_key(name) {
                self.forget_unwiped(name, ledger).await?;
            }
        }
        Ok(())
    }

    async fn delete_machine(&self, name: &NodeName, census: &Census, ledger: &Ledger) -> Result<()> {
        let (events, pace) = (&self.cluster.events, self.reach.pace);
        if ledger.state().nodes.get(name).is_some_and(|record| record.role == Role::ControlPlane) {
            let progress = events.start(Action::Delete, "backend", name);
            let withdraw = || self.site.provider.withdraw(name, &self.round.observed, &progress);
            pace.within(&progress, retry(pace, &progress, withdraw)).await?;
        }
        let is_silent = census.nodes.get(name).is_some_and(|seen| seen.examined().is_none());
        if self.blueprint.layout.lists_machines && is_silent && self.blueprint.pool_of(name).is_none() {
            return Ok(());
        }
        self.site.delete_parts(&self.round, name).await
    }

    /// Taking a dead machine out of the file is how a person says that it is gone for good.
    async fn forget_unwiped(&mut self, name: &NodeName, ledger: &Ledger) -> Result<()> {
        self.cluster
            .events
            .warn(format!("{name} does not answer, so it was not wiped and still holds the cluster's keys"));
        ledger.update(|state| _ = state.nodes.entry(name.clone()).and_modify(|record| record.address = None)).await?;
        self.reconnect(&self.cluster.clone(), (*self.site.blueprint).clone(), &ledger.state()).await
    }

    /// Once the nodes are right, deletes what only those that have left needed, and forgets them.
    pub(super) async fn tidy_cloud(&mut self, ledger: &Ledger) -> Result<()> {
        let (state, spec) = (ledger.state(), self.blueprint.spec.clone());
        let has_left = |name: &&NodeName| {
            let region = state.nodes.get(*name).and_then(|record| record.region.as_ref());
            self.blueprint.pool_of(name).is_none() && spec.only_region.as_ref().is_none_or(|only| region == Some(only))
        };
        let left: Vec<_> = state.nodes.keys().filter(has_left).cloned().collect();
        if left.is_empty() && self.blueprint.kubernetes_floor.is_none() {
            return Ok(());
        }
        let mut blueprint = (*self.blueprint).clone();
        blueprint.hold_new_nodes_at(&state.versions.kubernetes);
        self.extras.clear();
        self.reconnect(&self.cluster.clone(), blueprint, &state).await?;
        // A run that was killed while it made one of them may have left some of its parts.
        for name in left.iter().filter(|name| !self.round.survey.machines.contains_key(*name)) {
            self.site.delete_parts(&self.round, name).await?;
        }
        self.site.apply(&mut self.round).await?;
        let is_gone = |name: &NodeName| left.contains(name) && !self.round.survey.machines.contains_key(name);
        ledger.update(|state| state.nodes.retain(|name, _| !is_gone(name))).await
    }
}
