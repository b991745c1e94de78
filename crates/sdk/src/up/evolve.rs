//! Changes a running cluster's nodes: look, ask the planner, take its steps, until it is done.

use std::collections::BTreeMap;

use futures::future::join_all;
use talos_cloud_core::{Endpoints, Error, NodeName, Problems, Result};

use super::patience::{Patience, Waited};
use super::{Run, edits};
use crate::ledger::Ledger;
use crate::nodes::planner::{self, Node, Purpose, Reason, Risk, Step, Verdict, View};
use crate::nodes::{Census, Fleet, Hands, LOCKED_OUT, Watcher};
use crate::state::{Intent, State};

/// A step that has succeeded this often and is asked for again has no effect.
const MAX_REPEATS: usize = 3;

type Steps = Vec<(NodeName, Step)>;

impl Run {
    /// Returns the nodes that are down.
    pub(super) async fn evolve(&mut self, ledger: &Ledger) -> Result<Vec<Reason>> {
        let (blueprint, reach) = (self.site.blueprint.clone(), self.reach.clone());
        let watcher = Watcher::new(&blueprint, &reach);
        let mut patience = Patience::new(reach.pace, self.cluster.events.clone(), self.repairs_cloud);
        let (mut taken, mut proposed, mut has_platform) = (BTreeMap::new(), None, false);
        let mut given_up = BTreeMap::new();
        loop {
            let census = self.census(&watcher, &given_up, ledger).await?;
            let view = self.view(&ledger.state(), &census);
            self.check_edits(&view, &census, &ledger.state())?;
            self.keep_books(&view, &census, ledger).await?;
            let view = self.view(&ledger.state(), &census);
            // Each look at a dead machine costs a timeout. A member is still asked, since the quorum may rest on it.
            let has_no_vote = |node: &Node| view.members.is_some() && view.member(node).is_none();
            let dead = view.nodes.iter().filter(|it| it.is(Intent::Doomed) && it.is_silent() && has_no_vote(it));
            given_up = dead.filter_map(|node| Some((node.name.clone(), view.ailment(node)?))).collect();
            if let (false, Ok(registry)) = (has_platform, &census.kubernetes) {
                has_platform = passing(self.ready_platform(&registry.client, ledger).await)?.is_none();
            }

            let verdict = planner::next(&view);
            let is_confirmed = proposed.replace(verdict.clone()).as_ref() == Some(&verdict);
            let failure = match &verdict {
                Verdict::Done => {
                    patience.end_wait();
                    return Ok(Vec::new());
                }
                Verdict::Steps(steps) if !is_confirmed && self.rest_on_absence(steps, &view) => {
                    tokio::time::sleep(reach.pace.poll).await;
                    passing(self.observe_again(ledger).await)?;
                    continue;
                }
                Verdict::Steps(steps) => {
                    patience.end_wait();
                    self.check_steps(steps, &taken)?;
                    let outcome = passing(self.take(steps, &view, &census, ledger).await)?;
                    if outcome.is_none() {
                        count(&mut taken, steps);
                    }
                    outcome
                }
                Verdict::SyncManifests => {
                    patience.end_wait();
                    let endpoints = self.round.endpoints();
                    passing(self.hands(&view, &census, ledger, endpoints.as_ref()).sync_manifests().await)?
                }
                Verdict::Wait(reason) | Verdict::Refuse(reason) => {
                    match patience.wait(reason, matches!(verdict, Verdict::Refuse(_))).await {
                        Waited::Briefly => {}
                        Waited::AWhile => _ = passing(self.observe_again(ledger).await)?,
                        Waited::Enough(_) if matches!(reason, Reason::Down(..)) => return Ok(down(&view)),
                        Waited::Enough(error) => return Err(self.explain(error, reason, &view).await),
                    }
                    continue;
                }
            };
            match failure {
                None => patience.note_progress(),
                Some(error) => patience.after_failure(error).await?,
            }
        }
    }

    pub(super) async fn census(
        &self,
        watcher: &Watcher<'_>,
        silent: &BTreeMap<NodeName, String>,
        ledger: &Ledger,
    ) -> Result<Census> {
        let (machines, endpoints) = (self.round.machines(), self.round.endpoints());
        let provider = &*self.site.provider;
        let fleet = Fleet { provider, machines: &machines, silent, endpoints: endpoints.as_ref() };
        watcher.census(&fleet, &ledger.state()).await
    }

    /// Records which nodes have joined, and the versions that all have reached.
    async fn keep_books(&self, view: &View, census: &Census, ledger: &Ledger) -> Result<()> {
        let wanted = &self.blueprint.versions;
        ledger
            .update(|state| {
                for node in view.nodes.iter().filter(|node| node.is(Intent::Joining) && view.is_available(node)) {
                    state.set_intent(&node.name, None);
                }
                state.versions.kubernetes = edits::kubernetes_floor(state, census).min(wanted.kubernetes.clone());
                let is_upgraded = |node: &Node| node.running().is_some_and(|running| !running.needs_upgrade);
                if view.nodes.iter().filter(|node| node.purpose == Purpose::Wanted).all(is_upgraded) {
                    state.versions.talos = wanted.talos.clone();
                }
            })
            .await
    }

    /// The plan may not have seen every node.
    fn check_edits(&self, view: &View, census: &Census, state: &State) -> Result<()> {
        edits::check_versions(&self.blueprint, state, &edits::kubernetes_floor(state, census), census)?;
        edits::config_refusals(&self.blueprint, view, census).into_iter().next().map_or(Ok(()), Err)
    }

    /// A list can lag and a call can fail, so what is missing or silent is looked at twice before it is given up.
    fn rest_on_absence(&self, steps: &Steps, view: &View) -> bool {
        steps.iter().any(|(name, step)| match step {
            Step::Doom | Step::Upgrade | Step::ReconfigureAndReboot => !self.drained.contains(name),
            Step::Drain => view.nodes.iter().any(|node| node.name == *name && node.is_silent()),
            Step::RemoveMember(_) => true,
            _ => false,
        })
    }

    fn check_steps(&self, steps: &Steps, taken: &BTreeMap<(NodeName, Step), usize>) -> Result<()> {
        for entry @ (name, step) in steps {
            if let Some(risk) = step.risk().filter(|risk| self.approved.get(name) < Some(risk)) {
                let fate = if risk == Risk::Loss { "rebuilt or removed" } else { "restarted" };
                let error = Error::refused(format!("{name} would now be {fate}, which the plan did not show"));
                return Err(error.with_hint("run the command again, for a plan of the cluster as it is now"));
            }
            if *step != Step::Release && taken.get(entry).is_some_and(|times| *times >= MAX_REPEATS) {
                return Err(Error::permanent(format!("node {name}: the step {step:?} succeeds and changes nothing")));
            }
        }
        Ok(())
    }

    async fn take(&mut self, steps: &Steps, view: &View, census: &Census, ledger: &Ledger) -> Result<()> {
        let named = |wanted| steps.iter().filter(move |(_, step)| *step == wanted).map(|(name, _)| name.clone());
        if named(Step::CreateMachine).next().is_some() {
            return self.create_machines(view, ledger).await;
        }
        let doomed: Vec<_> = named(Step::DeleteMachine).collect();
        if !doomed.is_empty() {
            return self.delete_machines(&doomed, census, ledger).await;
        }
        if named(Step::Drain).next().is_some() && !self.cluster.is_forced {
            edits::check_volumes(view, census, |node| view.is_leaving(node)).await?;
        }
        let endpoints = self.round.endpoints();
        let hands = self.hands(view, census, ledger, endpoints.as_ref());
        let takes: Vec<_> = steps.iter().map(|(name, step)| hands.take(name, *step)).collect();
        let outcomes = join_all(takes).await;
        let (mut problems, mut passing_error) = (Problems::default(), Ok(()));
        for ((name, step), outcome) in steps.iter().zip(outcomes) {
            match (step, outcome) {
                (Step::Drain, Ok(())) => _ = self.drained.insert(name.clone()),
                (Step::Release, Ok(())) => _ = self.drained.remove(name),
                (_, Ok(())) => {}
                (_, Err(error)) if error.class().may_pass() => passing_error = Err(error),
                (_, Err(error)) => problems.add(error),
            }
        }
        problems.finish().and(passing_error)
    }

    fn hands<'a>(
        &'a self,
        view: &'a View,
        census: &'a Census,
        ledger: &'a Ledger,
        endpoints: Option<&'a Endpoints>,
    ) -> Hands<'a> {
        let (blueprint, reach, events) = (&self.site.blueprint, &self.reach, &self.cluster.events);
        Hands {
            blueprint,
            reach,
            events,
            ledger,
            endpoints,
            census,
            view,
            is_forced: self.cluster.is_forced,
            earlier: &self.state,
        }
    }

    async fn explain(&self, error: Error, reason: &Reason, view: &View) -> Error {
        let is_silent = |name: &NodeName| view.nodes.iter().any(|node| node.name == *name && node.is_silent());
        match reason.node().filter(|name| is_silent(name)) {
            _ if self.blueprint.layout.has_firewall && view.nodes.iter().all(Node::is_silent) => {
                error.with_hint(LOCKED_OUT)
            }
            Some(name) => self.with_console(error, name).await,
            None => error,
        }
    }
}

/// A machine that comes or goes can change the others' configs again, so their counts start afresh.
fn count(taken: &mut BTreeMap<(NodeName, Step), usize>, steps: &Steps) {
    let is_on_machine = |step: &Step| matches!(step, Step::CreateMachine | Step::DeleteMachine);
    if steps.iter().any(|(_, step)| is_on_machine(step)) {
        taken.retain(|(_, step), _| is_on_machine(step));
    }
    steps.iter().for_each(|entry| *taken.entry(entry.clone()).or_default() += 1);
}

/// Sets aside an error that may pass.
fn passing(outcome: Result<()>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if error.class().may_pass() => Ok(Some(error)),
        outcome => outcome.map(|()| None),
    }
}

fn down(view: &View) -> Vec<Reason> {
    let down = view.in_scope().filter(|node| node.is_down());
    down.filter_map(|node| Some(Reason::Down(node.name.clone(), view.ailment(node)?))).collect()
}
