//! The rules that protect etcd once it runs. They go by its own list of members, not by the file.

use super::view::{Etcd, Member, Node, View};
use super::{Reason, Verdict};

impl View {
    pub fn member(&self, node: &Node) -> Option<&Member> {
        self.members.iter().flatten().find(|member| member.name == node.name.as_str())
    }

    pub fn node_of(&self, member: &Member) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name.as_str() == member.name)
    }

    /// Whether the node is a healthy voting member.
    pub fn votes(&self, node: &Node) -> bool {
        self.member(node).is_some_and(|member| self.is_healthy(member))
    }

    pub(super) fn is_healthy(&self, member: &Member) -> bool {
        let running = self.node_of(member).and_then(Node::running);
        !member.is_learner && running.is_some_and(|running| running.etcd == Etcd::Healthy(member.id))
    }

    pub(super) fn voters(&self) -> usize {
        self.members.iter().flatten().filter(|member| !member.is_learner).count()
    }

    /// A healthy member leaves only while all the others are healthy voters. A sick one needs only a quorum.
    pub(super) fn check_removal(&self, node: &Node) -> Result<(), Verdict> {
        self.check_members_known()?;
        match self.member(node) {
            Some(member) if self.is_healthy(member) && self.voters() < 2 => self.wait_for_company(node),
            Some(member) if self.is_healthy(member) => self.check_others_healthy(node),
            Some(_) => self.check_others_have_quorum(node),
            // If it joined a lone member at the last moment, deleting it would take the quorum along.
            None if self.voters() < 2 && node.running().is_some_and(|it| matches!(it.etcd, Etcd::Starting)) => {
                Err(self.wait_for(node))
            }
            None => Ok(()),
        }
    }

    /// A lone member has no quorum to keep: its restart is an outage, which the plan announces.
    pub(super) fn check_restart(&self, node: &Node) -> Result<(), Verdict> {
        if !node.is_control_plane() || !node.running().is_some_and(|running| running.etcd.runs()) {
            return Ok(());
        }
        self.check_members_known()?;
        if self.votes(node) {
            self.check_others_healthy(node)?;
        }
        if self.voters() == 1 { Ok(()) } else { self.check_others_have_quorum(node) }
    }

    /// A wrong config can cut a member off, so a healthy one gets it only while the others are healthy.
    pub(super) fn check_change(&self, node: &Node) -> Result<(), Verdict> {
        if node.running().is_some_and(|running| matches!(running.etcd, Etcd::Healthy(_))) {
            self.check_members_known()?;
            self.check_others_healthy(node)?;
        }
        Ok(())
    }

    pub(super) fn check_members_known(&self) -> Result<(), Verdict> {
        if self.members.is_some() {
            return Ok(());
        }
        let mut control_planes = self.nodes.iter().filter(|node| node.is_control_plane() && !node.is_missing());
        let unwell = control_planes.find(|node| node.running().is_none_or(|running| running.ailment.is_some()));
        Err(unwell.map_or(Verdict::Wait(Reason::MembersUnknown), |node| self.wait_for(node)))
    }

    fn check_others_healthy(&self, node: &Node) -> Result<(), Verdict> {
        match self.others(node).find(|member| !self.is_healthy(member)) {
            Some(member) => Err(self.wait_for_member(member)),
            None => Ok(()),
        }
    }

    fn check_others_have_quorum(&self, node: &Node) -> Result<(), Verdict> {
        if self.others(node).filter(|member| self.is_healthy(member)).count() > self.voters() / 2 {
            return Ok(());
        }
        self.check_others_healthy(node).and_then(|()| self.wait_for_company(node))
    }

    fn others<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Member> {
        self.members.iter().flatten().filter(|member| member.name != node.name.as_str())
    }

    fn wait_for_member(&self, member: &Member) -> Verdict {
        match self.node_of(member) {
            Some(node) => self.wait_for(node),
            None => Verdict::Refuse(Reason::StrangeMember(member.name.clone())),
        }
    }

    /// etcd has too few members to do without this one.
    fn wait_for_company(&self, node: &Node) -> Result<(), Verdict> {
        let joining = self.peers(node).find(|other| other.name != node.name && self.keeps(other) && !self.votes(other));
        Err(joining.map_or(Verdict::Refuse(Reason::Indispensable(node.name.clone())), |other| self.wait_for(other)))
    }
}

impl Etcd {
    /// Waiting will not mend it.
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Alarmed | Self::GaveUp | Self::Stopped)
    }

    pub fn runs(self) -> bool {
        matches!(self, Self::Healthy(_) | Self::Unsure | Self::Alarmed)
    }
}
