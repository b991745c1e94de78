//! Planned changes: control planes one at a time, then in each pool one canary and batches of `maxUnavailable`.

use talos_cloud_core::spec::Role;
use talos_cloud_talos::Component;

use super::{Node, Purpose, Rule, Step, Verdict, View, take};
use crate::state::Intent;

impl View {
    /// Rebuilds the nodes that are to be replaced, and then removes those that the file no longer has.
    pub(super) fn retire(&self, role: Role) -> Rule {
        let leaving: Vec<_> = self.in_scope().filter(|node| node.role == role && self.is_leaving(node)).collect();
        // The sick go first.
        let order = |node: &&&Node| (!self.is_available(node), node.purpose == Purpose::Wanted);
        let Some(&first) = leaving.iter().rev().max_by_key(order) else { return Ok(()) };
        self.check_kubernetes_answers()?;
        self.check_nothing_open()?;
        if first.is_silent() {
            return Err(self.wait_for(first));
        }
        if self.is_available(first) || !first.is_control_plane() {
            self.check_successors(first)?;
        }
        let is_rebuilt = first.purpose == Purpose::Wanted;
        if is_rebuilt && self.is_available(first) {
            self.room_beside(first)?;
        }
        let size = if is_rebuilt || first.is_control_plane() { 1 } else { first.max_unavailable };
        let goes_along = |node: &&Node| {
            node.name != first.name && node.pool == first.pool && node.purpose != Purpose::Wanted && !node.is_silent()
        };
        let batch = [first].into_iter().chain(leaving.iter().copied().filter(goes_along)).take(size);
        take(batch.map(|node| Ok((node, self.retirement_step(node)?))).collect::<Result<Vec<_>, _>>()?)
    }

    /// Those who take over must be in service: every other control plane, or every new worker.
    fn check_successors(&self, leaving: &Node) -> Rule {
        let is_new =
            |node: &Node| (node.is(Intent::Joining) || node.purpose == Purpose::Extra) && !self.is_leaving(node);
        let others = self.in_scope().filter(|node| node.role == leaving.role && node.name != leaving.name);
        let mut successors = others.filter(|node| self.keeps(node) && (node.is_control_plane() || is_new(node)));
        successors.find(|node| !self.is_available(node)).map_or(Ok(()), |node| Err(self.wait_for(node)))
    }

    pub(super) fn retirement_step(&self, node: &Node) -> Result<Step, Verdict> {
        self.check_kubernetes_answers()?;
        self.check_leaving(node)?;
        Ok(if node.is_drained { Step::Doom } else { Step::Drain })
    }

    pub(super) fn check_leaving(&self, node: &Node) -> Rule {
        if node.is_control_plane() { self.check_removal(node) } else { Ok(()) }
    }

    /// Upgrades Talos and changes configs. Each node gets its config once it runs the version that it is written for.
    pub(super) fn roll_talos(&self, role: Role) -> Rule {
        let batch = self.batch(role, Node::needs_talos_work, Node::needs_restart)?;
        take(batch.into_iter().map(|node| Ok((node, self.talos_step(node)?))).collect::<Result<Vec<_>, _>>()?)
    }

    pub(super) fn talos_step(&self, node: &Node) -> Result<Step, Verdict> {
        if !node.needs_restart() {
            return self.check_change(node).map(|()| Step::Reconfigure);
        }
        self.check_restart(node)?;
        // Where Kubernetes is down for want of this node, it cannot be drained first.
        let may_be_the_cause = node.is_control_plane()
            && (self.ailment(node).is_some() && self.members.is_none() || node.is(Intent::Away) && self.voters() == 1);
        if !node.is_drained && (self.kubernetes_answers() || !may_be_the_cause) {
            return self.check_kubernetes_answers().map(|()| Step::Drain);
        }
        let needs_upgrade = node.running().is_some_and(|running| running.needs_upgrade);
        Ok(if needs_upgrade { Step::Upgrade } else { Step::ReconfigureAndReboot })
    }

    /// Each component on every node before the next one, and the bootstrap manifests last.
    pub(super) fn roll_kubernetes(&self) -> Rule {
        let staying = || self.nodes.iter().filter(|node| node.purpose == Purpose::Wanted);
        if let Some(component) = Component::ALL.into_iter().find(|&it| staying().any(|node| node.has_old(it))) {
            let is_old = |node: &Node| node.has_old(component);
            let role = staying().find(|node| is_old(node)).map_or(Role::Worker, |node| node.role);
            // What is left in other regions holds the rest back, until a run there has done it.
            if staying().any(|node| node.running().is_some_and(|running| running.needs_upgrade))
                || !staying().any(|node| node.is_in_scope && node.role == role && is_old(node))
            {
                return Ok(());
            }
            self.check_kubernetes_answers()?;
            staying().find(|node| node.running().is_none()).map_or(Ok(()), |node| Err(self.wait_for(node)))?;
            self.check_nothing_open()?;
            let batch = self.batch(role, is_old, |_| false)?;
            batch.iter().try_for_each(|node| self.check_change(node))?;
            return take(batch.into_iter().map(|node| (node, Step::UpgradeComponent(component))));
        }
        if self.manifests_are_due {
            self.check_kubernetes_answers()?;
            self.check_nothing_open()?;
            return Err(Verdict::SyncManifests);
        }
        Ok(())
    }

    /// The nodes of one pool that may have their change now.
    fn batch(
        &self,
        role: Role,
        is_due: impl Fn(&Node) -> bool,
        restarts: impl Fn(&Node) -> bool,
    ) -> Result<Vec<&Node>, Verdict> {
        let due = self.in_scope().filter(|node| node.role == role && node.purpose == Purpose::Wanted && is_due(node));
        let due: Vec<_> = due.collect();
        let Some(&first) = due.first() else { return Ok(Vec::new()) };
        self.check_nothing_open()?;
        if role == Role::Worker {
            self.check_kubernetes_answers()?;
        }
        let in_pool = due.into_iter().filter(|node| role == Role::ControlPlane || node.pool == first.pool);
        let (well, sick): (Vec<_>, Vec<_>) = in_pool.partition(|node| self.is_available(node));
        let room = match role == Role::ControlPlane || well.iter().any(|node| restarts(node)) {
            true => self.room_beside(first),
            false => Ok(first.max_unavailable),
        };
        let has_canary = self.peers(first).any(|node| !is_due(node) && self.is_available(node));
        match room {
            Ok(room) if !well.is_empty() => Ok(well.into_iter().take(if has_canary { room } else { 1 }).collect()),
            Err(wait) if sick.is_empty() => Err(wait),
            // It is out of service anyway, and the change may be what it lacks.
            _ => Ok(sick.into_iter().take(1).collect()),
        }
    }

    /// How many more of the node's peers may be out of service.
    fn room_beside(&self, node: &Node) -> Result<usize, Verdict> {
        let out: Vec<_> =
            self.peers(node).filter(|it| it.purpose == Purpose::Wanted && !self.is_available(it)).collect();
        match out.first() {
            Some(out_of_service) if out.len() >= node.max_unavailable => Err(self.wait_for(out_of_service)),
            _ => Ok(node.max_unavailable - out.len()),
        }
    }

    /// No change begins before the last one has ended well.
    pub(super) fn check_nothing_open(&self) -> Rule {
        let Some(open) = self.in_scope().find(|node| node.is(Intent::Away) || node.is(Intent::Doomed)) else {
            return Ok(());
        };
        if self.is_leaving(open) || open.is(Intent::Doomed) {
            self.check_leaving(open)?;
        } else if open.needs_talos_work() {
            self.talos_step(open)?;
        }
        Err(self.wait_for(open))
    }
}
