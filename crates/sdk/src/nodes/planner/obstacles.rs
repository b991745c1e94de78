//! What would stop a change halfway is found before it begins.

use super::{Node, Presence, Purpose, Reason, View};
use crate::state::Intent;

impl View {
    pub fn obstacle(&self) -> Option<Reason> {
        (self.lost_quorum())
            .or_else(|| self.sick_member())
            .or_else(|| self.too_few_control_planes())
            .or_else(|| self.dead_node())
    }

    fn lost_quorum(&self) -> Option<Reason> {
        let is_gone = |node: &Node| node.is_blank() || self.is_dead(node) && node.replacement.is_some();
        let is_voter = |node: &&Node| match self.members {
            Some(_) => self.member(node).is_some_and(|member| !member.is_learner),
            None => node.is_control_plane() && !node.is(Intent::Joining) && !node.is(Intent::Doomed),
        };
        let voters = self.nodes.iter().filter(is_voter);
        let (gone, all) = (voters.clone().filter(|node| is_gone(node)).count(), voters.count().max(self.voters()));
        (gone > 0 && all - gone <= all / 2).then_some(Reason::QuorumLost)
    }

    /// One that nothing in this run will mend, while another control plane is to change or to join.
    fn sick_member(&self) -> Option<Reason> {
        let is_touched = |node: &Node| {
            self.is_leaving(node)
                || node.needs_talos_work()
                || node.needs_kubernetes_work()
                || self.keeps(node) && node.is_blank()
        };
        self.in_scope().find(|node| node.is_control_plane() && is_touched(node))?;
        self.members.iter().flatten().find_map(|member| {
            let Some(node) = self.node_of(member) else { return Some(Reason::StrangeMember(member.name.clone())) };
            let is_sick = match &node.machine {
                Presence::Running(running) => running.etcd.has_failed(),
                _ => node.is_silent() || !node.is_in_scope,
            };
            let is_mended = node.is_in_scope && (self.is_leaving(node) || node.needs_talos_work());
            let cause = self.ailment(node).filter(|_| is_sick && !is_mended && node.intent.is_none())?;
            Some(Reason::SickMember(node.name.clone(), cause))
        })
    }

    fn too_few_control_planes(&self) -> Option<Reason> {
        let staying = self.nodes.iter().filter(|node| node.is_control_plane() && self.keeps(node));
        let wanted = staying.clone().filter(|node| node.purpose == Purpose::Wanted).count();
        let is_indispensable = |node: &&Node| match node.replacement {
            _ if !node.is_in_scope || node.purpose != Purpose::Wanted || !self.votes(node) => false,
            Some(_) => self.voters() == 1 && staying.clone().count() == 1,
            None => wanted == 2 && node.needs_restart(),
        };
        staying.clone().find(is_indispensable).map(|node| Reason::Indispensable(node.name.clone()))
    }

    fn dead_node(&self) -> Option<Reason> {
        let is_dead = |node: &&Node| node.is_down() && !self.is_leaving(node);
        let staying = self.in_scope().filter(|node| node.purpose == Purpose::Wanted);
        let is_taken_out =
            |node: &&Node| !node.is_control_plane() && (node.needs_restart() || self.needs_stand_in(node));
        let no_room = staying
            .clone()
            .filter(is_taken_out)
            .filter(|node| self.is_available(node))
            .find_map(|node| self.peers(node).filter(is_dead).nth(node.max_unavailable.saturating_sub(1)));
        let unseen = self.nodes.iter().find(is_dead).filter(|_| staying.clone().any(Node::needs_kubernetes_work));
        no_room.map(|dead| Reason::NoRoom(dead.name.clone())).or(unseen.map(|dead| Reason::Unseen(dead.name.clone())))
    }
}
