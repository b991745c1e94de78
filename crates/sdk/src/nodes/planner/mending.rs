//! What comes before any planned change: finishing what was begun, clearing away the dead, and letting nodes join.

use super::{ConfigWork, Etcd, Node, Presence, Purpose, Replacement, Rule, Step, View, take};
use crate::state::Intent;

impl View {
    pub(super) fn mend(&self) -> Rule {
        let for_each =
            |step: &dyn Fn(&Node) -> Option<Step>| take(self.in_scope().filter_map(|it| Some((it, step(it)?))));
        if self.members.is_some() {
            // One member at a time, since each removal changes the quorum.
            take(self.in_scope().find_map(|node| Some((node, self.leave_etcd(node)?))))?;
            for_each(&|node| self.clear_away(node))?;
        }
        if self.is_complete() {
            for_each(&|node| (node.is_missing() && self.may_create(node)).then_some(Step::CreateMachine))?;
        }
        for_each(&|node| self.welcome(node))?;
        for_each(&|node| self.carry_on(node))
    }

    fn leave_etcd(&self, node: &Node) -> Option<Step> {
        let member = self.member(node)?;
        let is_over = node.is(Intent::Doomed) || matches!(node.machine, Presence::Maintenance);
        let step = if self.is_healthy(member) { Step::LeaveEtcd } else { Step::RemoveMember(member.id) };
        (is_over && self.check_removal(node).is_ok()).then_some(step)
    }

    fn clear_away(&self, node: &Node) -> Option<Step> {
        let is_member = self.member(node).is_some();
        let is_empty = node.is_blank() && self.is_leaving(node);
        // A silent worker may still run pods, so a Ready one is drained like any other.
        let runs_nothing = node.registration.as_ref().is_none_or(|it| !it.kubelet_is_ready) || node.is_drained;
        if node.is(Intent::Doomed) {
            (!is_member && self.check_leaving(node).is_ok()).then_some(Step::DeleteMachine)
        } else if node.is_missing() && self.is_lost(node) || is_empty {
            Some(Step::Doom)
        } else if node.is_blank() {
            (!is_member && node.registration.is_some()).then_some(Step::DeleteNode)
        } else if self.is_leaving(node) && self.is_dead(node) && self.may_give_up(node) {
            self.kubernetes_answers().then_some(if runs_nothing { Step::Doom } else { Step::Drain })
        } else {
            None
        }
    }

    /// Workers that all fall silent at once may have one cause, so each waits for the last one's successor.
    fn may_give_up(&self, node: &Node) -> bool {
        let is_in_the_way = |other: &Node| {
            let is_next = self.is_leaving(other) && self.is_dead(other) && other.name < node.name;
            let is_joining = other.is(Intent::Joining) && self.keeps(other) && !self.is_leaving(other);
            let has_begun = other.is(Intent::Away) && self.is_leaving(other) && !node.is(Intent::Away);
            is_next && !node.is(Intent::Away) || is_joining || has_begun || other.is(Intent::Doomed)
        };
        let may_serve = node.registration.as_ref().is_some_and(|it| it.kubelet_is_ready);
        match node.replacement {
            _ if node.is_control_plane() => self.check_removal(node).is_ok(),
            Some(Replacement::Asked) if !may_serve => true,
            Some(_) if node.purpose == Purpose::Wanted => !self.peers(node).any(is_in_the_way),
            _ => true,
        }
    }

    fn welcome(&self, node: &Node) -> Option<Step> {
        if node.is(Intent::Doomed) || !self.keeps(node) {
            return None;
        }
        let running = match &node.machine {
            Presence::Running(running) => running,
            Presence::Maintenance => {
                let is_clear = self.is_complete() && self.member(node).is_none() && node.registration.is_none();
                return (is_clear && !self.is_leaving(node)).then_some(Step::Configure);
            }
            _ => return None,
        };
        let registration = node.registration.clone().unwrap_or_default();
        let needs_touch_up = match running.config {
            Some(ConfigWork::Names) => !running.needs_upgrade,
            Some(ConfigWork::Detour) => self.votes(node),
            _ => false,
        };
        if node.is_control_plane() && running.etcd == Etcd::GaveUp && self.members.is_some() {
            self.member(node).is_none().then_some(Step::Revive)
        } else if needs_touch_up {
            Some(Step::TouchUp)
        } else if registration.is_stale || node.is(Intent::Reregister) {
            self.kubernetes_answers().then_some(Step::Reregister)
        } else {
            registration.is_unmarked.then_some(Step::Mark)
        }
    }

    /// A node that we have taken out of service gets its own work first, since that may be what mends it. So does
    /// a sick member, which every other control plane waits for.
    fn carry_on(&self, node: &Node) -> Option<Step> {
        let is_sick = node.running().is_some_and(|running| running.etcd.has_failed())
            || node.running().is_some() && node.replacement == Some(Replacement::Asked) && !self.votes(node);
        let is_sick_member = is_sick && self.member(node).is_some() && !node.is(Intent::Doomed);
        if !node.is(Intent::Away) && (!is_sick_member || self.must_wait_its_turn(node)) {
            return None;
        }
        let has_more_to_come = node.is_drained && (self.is_leaving(node) || node.needs_talos_work());
        if self.is_available(node) && !has_more_to_come {
            Some(Step::Release)
        } else if self.is_leaving(node) {
            self.retirement_step(node).ok()
        } else {
            node.needs_talos_work().then(|| self.talos_step(node).ok())?
        }
    }

    /// An alarm makes every member sick at once, while together they still hold the quorum.
    fn must_wait_its_turn(&self, node: &Node) -> bool {
        let is_alarmed = |node: &Node| node.running().is_some_and(|running| running.etcd == Etcd::Alarmed);
        let is_ahead = |other: &Node| {
            other.is(Intent::Away) || is_alarmed(other) && other.needs_talos_work() && other.name < node.name
        };
        is_alarmed(node) && self.peers(node).any(is_ahead)
    }
}
