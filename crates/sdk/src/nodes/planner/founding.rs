//! A node's next step while the cluster is founded, or restored. The rules that keep etcd from starting twice are here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use talos_cloud_core::NodeName;
use talos_cloud_core::spec::Role;
use talos_cloud_talos::Effect;

use crate::nodes::look::Sight;
use crate::state::Bootstrap;

/// What is known of the whole cluster.
#[derive(Debug, Default)]
pub(crate) struct View {
    /// In the file's order.
    pub control_planes: Vec<NodeName>,
    /// The last look at each node that has been looked at.
    pub sights: BTreeMap<NodeName, Sight>,
    /// Machines that did not exist when the run began. They can have etcd data only by joining an older one.
    pub new_machines: BTreeSet<NodeName>,
    pub bootstrap: Option<Bootstrap>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Configure,
    /// Its config lacks only names for its certificates.
    Recertify,
    /// Its config differs, and there is no etcd yet that a reboot could harm.
    Reconfigure,
    /// Its etcd has no data and has stopped looking for a cluster. Talos cannot start that service alone.
    Reboot,
    Bootstrap,
    Wait(Reason),
    Done,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reason {
    Silent(String),
    /// A worker gets its API certificate from a control plane, possibly only once its kubelet has joined.
    WorkerNotJoined(String),
    Starting(String),
    NotBootstrapped(NodeName),
    MayHaveEtcd(NodeName),
    NotVoting(NodeName),
}

pub(crate) fn next(node: &NodeName, view: &View) -> Next {
    let role = if view.control_planes.contains(node) { Role::ControlPlane } else { Role::Worker };
    let facts = match view.sights.get(node) {
        None => return Next::Wait(Reason::Silent("not looked at yet".to_owned())),
        Some(Sight::Silent(error)) if role == Role::Worker => {
            return Next::Wait(Reason::WorkerNotJoined(error.clone()));
        }
        Some(Sight::Silent(error)) => return Next::Wait(Reason::Silent(error.clone())),
        Some(Sight::Maintenance) => return Next::Configure,
        Some(Sight::Configured(facts)) => facts,
    };
    match facts.drift {
        Some(Effect::Names) => return Next::Recertify,
        Some(Effect::InPlace | Effect::Reboot) if !view.has_etcd() => return Next::Reconfigure,
        _ => {}
    }
    if facts.etcd_gave_up() {
        return Next::Reboot;
    }
    if role == Role::ControlPlane && facts.awaits_a_cluster() && !view.has_etcd() {
        return towards_bootstrap(node, view);
    }
    if let Some(ailment) = facts.ailment(role) {
        return Next::Wait(Reason::Starting(ailment));
    }
    // Each control plane must list all the others, which proves that they formed one cluster.
    let votes =
        |name: &&NodeName| facts.members.iter().any(|member| member.hostname == name.as_str() && !member.is_learner);
    match view.control_planes.iter().find(|name| !votes(name)) {
        Some(absent) if role == Role::ControlPlane => Next::Wait(Reason::NotVoting(absent.clone())),
        _ => Next::Done,
    }
}

/// The silent control plane that holds up a node which itself answers, and what was last seen of it.
pub(crate) fn culprit(node: &NodeName, view: &View) -> Option<(NodeName, Reason)> {
    let silence = |name: &NodeName| match view.sights.get(name)? {
        Sight::Silent(error) => Some((name.clone(), Reason::Silent(error.clone()))),
        Sight::Maintenance | Sight::Configured(_) => None,
    };
    view.control_planes.iter().find_map(silence).filter(|_| silence(node).is_none())
}

/// `Bootstrap` checks only the node's own disk, so sending it while any other node has etcd data splits the cluster.
fn towards_bootstrap(node: &NodeName, view: &View) -> Next {
    let recorded = view.bootstrap.as_ref().map(|record| &record.node).filter(|node| view.control_planes.contains(node));
    if let Some(chosen) = recorded.or(view.control_planes.first()).filter(|chosen| *chosen != node) {
        return Next::Wait(Reason::NotBootstrapped(chosen.clone()));
    }
    let has_no_etcd = |other: &&NodeName| match view.sights.get(*other) {
        Some(Sight::Maintenance) => true,
        Some(Sight::Configured(facts)) if facts.awaits_a_cluster() => true,
        _ => view.new_machines.contains(*other),
    };
    match view.control_planes.iter().find(|other| !has_no_etcd(other)) {
        Some(other) => Next::Wait(Reason::MayHaveEtcd(other.clone())),
        None => Next::Bootstrap,
    }
}

impl View {
    /// Whether etcd has ever been seen running.
    pub fn has_etcd(&self) -> bool {
        self.bootstrap.as_ref().is_some_and(|record| record.confirmed) || self.etcd_witness().is_some()
    }

    /// A control plane whose etcd lists members.
    pub fn etcd_witness(&self) -> Option<&NodeName> {
        let lists_members = |name: &&NodeName| matches!(self.sights.get(*name), Some(Sight::Configured(facts)) if !facts.members.is_empty());
        self.control_planes.iter().find(lists_members)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Silent(error) => write!(f, "waiting for the Talos API: {error}"),
            Self::WorkerNotJoined(error) => write!(f, "waiting for it to join: {error}"),
            Self::Starting(ailment) => f.write_str(ailment),
            Self::NotBootstrapped(node) => write!(f, "waiting for {node} to start etcd"),
            Self::MayHaveEtcd(node) => write!(f, "not bootstrapping until {node} shows that it has no etcd"),
            Self::NotVoting(node) => write!(f, "waiting for {node} to vote in etcd"),
        }
    }
}

#[cfg(test)]
mod tests;
