//! Decides the next safe steps from what the file wants and what was observed. No I/O.
//!
//! `founding` takes a cluster as far as a running etcd. From then on [`next`] is asked after every look. It first mends
//! what is broken or half done, and then makes one planned change at a time.

pub(crate) mod founding;
mod mending;
mod obstacles;
mod quorum;
mod reason;
mod rolling;
mod view;

use talos_cloud_core::NodeName;
use talos_cloud_core::spec::Role;
use talos_cloud_talos::Component;

pub(crate) use self::reason::Reason;
pub(crate) use self::view::{
    ConfigWork, Etcd, Member, Node, Presence, Purpose, Registration, Replacement, Running, View,
};
use crate::state::Intent;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// They may run at the same time.
    Steps(Vec<(NodeName, Step)>),
    SyncManifests,
    Wait(Reason),
    Refuse(Reason),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    CreateMachine,
    /// Sends the first config, in maintenance mode.
    Configure,
    /// Reboots a control plane whose etcd gave up. Talos cannot start that service alone.
    Revive,
    /// Gives its Node labels, taints and the mark of its machine.
    Mark,
    /// Deletes a stale Node, and restarts the kubelet so that it registers again.
    Reregister,
    /// Changes its config in a way that takes nothing out of service.
    TouchUp,
    Drain,
    Upgrade,
    Reconfigure,
    ReconfigureAndReboot,
    UpgradeComponent(Component),
    /// Uncordons it, and closes the change.
    Release,
    /// Records that its machine will be deleted, whatever the file says later.
    Doom,
    LeaveEtcd,
    /// Has another control plane remove the member with this id.
    RemoveMember(u64),
    DeleteMachine,
    DeleteNode,
}

/// What a step costs, if the user must have agreed to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Risk {
    Restart,
    Loss,
}

impl Step {
    pub fn risk(self) -> Option<Risk> {
        match self {
            Self::Drain | Self::Upgrade | Self::ReconfigureAndReboot => Some(Risk::Restart),
            Self::Doom | Self::LeaveEtcd | Self::RemoveMember(_) | Self::DeleteMachine => Some(Risk::Loss),
            _ => None,
        }
    }
}

/// A rule either has nothing to say, or ends the search with its verdict. That is the `Err`, so that `?` passes it up.
type Rule = Result<(), Verdict>;

pub(crate) fn next(view: &View) -> Verdict {
    let search = || -> Rule {
        view.obstacle().map_or(Ok(()), |reason| Err(Verdict::Refuse(reason)))?;
        view.mend()?;
        for role in [Role::ControlPlane, Role::Worker] {
            view.retire(role)?;
            view.roll_talos(role)?;
        }
        view.roll_kubernetes()?;
        view.settle()
    };
    search().err().unwrap_or(Verdict::Done)
}

fn take<'a>(steps: impl IntoIterator<Item = (&'a Node, Step)>) -> Rule {
    let steps: Vec<_> = steps.into_iter().map(|(node, step)| (node.name.clone(), step)).collect();
    if steps.is_empty() { Ok(()) } else { Err(Verdict::Steps(steps)) }
}

impl View {
    fn wait_for(&self, node: &Node) -> Verdict {
        let cause = self.trouble(node).unwrap_or_else(|| "its change is not finished".to_owned());
        Verdict::Wait(Reason::Unwell(node.name.clone(), cause))
    }

    fn check_kubernetes_answers(&self) -> Rule {
        self.kubernetes_silence.clone().map_or(Ok(()), |cause| Err(Verdict::Wait(Reason::KubernetesSilent(cause))))
    }

    /// With nothing left to change, every node must be well.
    fn settle(&self) -> Rule {
        self.check_members_known()?;
        self.check_nothing_open()?;
        if self.in_scope().any(|node| node.purpose != Purpose::Wanted || node.is_blank() || node.is(Intent::Reregister))
        {
            self.check_kubernetes_answers()?;
        }
        let mut joining = self.in_scope().filter(|node| self.keeps(node) && node.is(Intent::Joining));
        joining.find(|node| !self.is_available(node)).map_or(Ok(()), |node| Err(self.wait_for(node)))?;
        let unwell = self.in_scope().filter(|node| self.keeps(node)).filter_map(|it| Some((it, self.ailment(it)?)));
        match unwell.min_by_key(|(node, _)| node.is_down()) {
            Some((node, cause)) if node.is_down() => Err(Verdict::Wait(Reason::Down(node.name.clone(), cause))),
            Some((node, _)) => Err(self.wait_for(node)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
