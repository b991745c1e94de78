//! What the planner knows of a cluster: what the file wants of each node, and what the last look showed.
//!
//! | A node is | If its machine |
//! |---|---|
//! | missing | does not exist |
//! | blank | is missing, or in maintenance mode |
//! | lost | is blank, and was part of the cluster until someone else changed that |
//! | silent | exists, and does not answer |
//! | down | is silent, has a Node, and was not touched by us |
//! | dead | is silent, and Kubernetes or the user confirms that |

use std::collections::BTreeSet;

use talos_cloud_core::NodeName;
use talos_cloud_core::spec::Role;
use talos_cloud_talos::Component;

use crate::state::Intent;

#[derive(Clone, Debug)]
pub(crate) struct View {
    /// Control planes first, then each pool.
    pub nodes: Vec<Node>,
    /// `None` if no control plane lists them, or if the lists differ.
    pub members: Option<Vec<Member>>,
    /// Why Kubernetes could not be asked. No node has a registration then.
    pub kubernetes_silence: Option<String>,
    pub manifests_are_due: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub id: u64,
    /// Its node's name, or else whatever tells it from the others.
    pub name: String,
    pub is_learner: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: NodeName,
    pub role: Role,
    /// Its pool's name and region.
    pub pool: (String, Option<String>),
    pub max_unavailable: usize,
    pub purpose: Purpose,
    /// A run may be limited to one region. The other nodes still count for quorum and for versions.
    pub is_in_scope: bool,
    pub intent: Option<Intent>,
    /// This run has moved its pods away.
    pub is_drained: bool,
    pub replacement: Option<Replacement>,
    pub machine: Presence,
    pub registration: Option<Registration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Wanted,
    /// It stands in while the others of its pool are rebuilt.
    Extra,
    Surplus,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Replacement {
    /// The user named it.
    Asked,
    /// The provider says how its machine differs from the file.
    Outdated(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Presence {
    Missing,
    Silent(String),
    Maintenance,
    Running(Running),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Running {
    /// Why Talos is not fully up.
    pub ailment: Option<String>,
    pub etcd: Etcd,
    pub needs_upgrade: bool,
    pub config: Option<ConfigWork>,
    /// Those that are older than the file's.
    pub old_components: BTreeSet<Component>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Etcd {
    /// It follows a leader as the member with this id.
    Healthy(u64),
    /// It runs and may be voting, but has not shown that.
    Unsure,
    /// It runs, and has raised an alarm.
    Alarmed,
    /// It has not started yet, or is looking for a cluster.
    Starting,
    /// It has no data, and has stopped looking for a cluster.
    GaveUp,
    #[default]
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConfigWork {
    /// Only the names in its certificates change.
    Names,
    /// It was sent to a peer to find etcd, and gets the real endpoint once it votes.
    Detour,
    InPlace,
    Reboot,
}

/// A Node in Kubernetes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registration {
    pub kubelet_is_ready: bool,
    /// Why it is not serving as its config says.
    pub obstacle: Option<String>,
    /// It was made for an earlier machine of this name.
    pub is_stale: bool,
    /// It lacks labels, taints or the mark of its machine.
    pub is_unmarked: bool,
}

impl Node {
    pub fn running(&self) -> Option<&Running> {
        if let Presence::Running(running) = &self.machine { Some(running) } else { None }
    }

    pub fn is_control_plane(&self) -> bool {
        self.role == Role::ControlPlane
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.machine, Presence::Missing)
    }

    /// Whatever it held is gone.
    pub fn is_blank(&self) -> bool {
        matches!(self.machine, Presence::Missing | Presence::Maintenance)
    }

    pub fn is_silent(&self) -> bool {
        matches!(self.machine, Presence::Silent(_))
    }

    pub fn is(&self, intent: Intent) -> bool {
        self.intent == Some(intent)
    }

    /// It has been part of the cluster, and does not answer, although we did nothing to it.
    pub fn is_down(&self) -> bool {
        self.is_silent() && self.intent.is_none() && self.registration.as_ref().is_some_and(|node| !node.is_stale)
    }

    pub fn needs_restart(&self) -> bool {
        self.running().is_some_and(|running| running.needs_upgrade || running.config == Some(ConfigWork::Reboot))
    }

    pub fn needs_talos_work(&self) -> bool {
        self.needs_restart() || self.running().is_some_and(|running| running.config == Some(ConfigWork::InPlace))
    }

    pub fn has_old(&self, component: Component) -> bool {
        self.running().is_some_and(|running| running.old_components.contains(&component))
    }

    pub fn needs_kubernetes_work(&self) -> bool {
        self.running().is_some_and(|running| !running.old_components.is_empty())
    }
}

impl View {
    pub fn in_scope(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.iter().filter(|node| node.is_in_scope)
    }

    pub fn kubernetes_answers(&self) -> bool {
        self.kubernetes_silence.is_none()
    }

    /// The nodes that it shares a limit with: all control planes, or its pool.
    pub fn peers<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> + Clone {
        self.nodes
            .iter()
            .filter(|other| other.role == node.role && (node.is_control_plane() || other.pool == node.pool))
    }

    /// Whether it is to exist for now.
    pub fn keeps(&self, node: &Node) -> bool {
        match node.purpose {
            Purpose::Wanted => true,
            Purpose::Extra => self.nodes.iter().any(|other| other.pool == node.pool && self.needs_stand_in(other)),
            Purpose::Surplus => false,
        }
    }

    /// A dead node's work is lost already, so nothing need stand in for it.
    pub fn needs_stand_in(&self, node: &Node) -> bool {
        node.purpose == Purpose::Wanted
            && node.is_in_scope
            && node.replacement.is_some()
            && !node.is_blank()
            && !node.is(Intent::Doomed)
            && !self.is_dead(node)
    }

    /// Whether its present machine is to be deleted.
    pub fn is_leaving(&self, node: &Node) -> bool {
        let is_rebuilt = match &node.replacement {
            // An extra node of the old type stands in as well as any.
            Some(Replacement::Outdated(_)) => node.purpose == Purpose::Wanted || self.is_dead(node),
            asked => asked.is_some(),
        };
        node.is_in_scope && !node.is_missing() && (is_rebuilt || node.is(Intent::Doomed) || !self.keeps(node))
    }

    /// Silence alone may be our own trouble, so it takes the word of Kubernetes or of the user too.
    pub fn is_dead(&self, node: &Node) -> bool {
        let is_absent = self.kubernetes_answers() && node.registration.as_ref().is_none_or(|it| !it.kubelet_is_ready);
        node.is_silent() && (is_absent || node.replacement == Some(Replacement::Asked))
    }

    /// Its machine has gone or has been wiped behind our back.
    pub fn is_lost(&self, node: &Node) -> bool {
        node.is_blank() && (self.member(node).is_some() || !node.is(Intent::Joining) && !node.is(Intent::Doomed))
    }

    /// Whether a new machine's traces can be told from an earlier one's.
    pub fn is_complete(&self) -> bool {
        self.members.is_some() && self.kubernetes_answers()
    }

    /// Nothing of an earlier machine is seen to stand in the way of a new one.
    pub fn may_create(&self, node: &Node) -> bool {
        self.keeps(node) && node.is(Intent::Joining) && self.member(node).is_none() && node.registration.is_none()
    }

    /// Why Talos, or etcd on it, is not well.
    pub fn ailment(&self, node: &Node) -> Option<String> {
        match &node.machine {
            Presence::Missing => Some("it has no machine".to_owned()),
            Presence::Silent(error) if node.is_control_plane() => Some(format!("waiting for the Talos API: {error}")),
            Presence::Silent(error) if node.is(Intent::Joining) => Some(format!("waiting for it to join: {error}")),
            Presence::Silent(error) => Some(error.clone()),
            Presence::Maintenance => Some("it is in maintenance mode".to_owned()),
            Presence::Running(running) => running.ailment.clone().or_else(|| {
                (node.is_control_plane() && !self.votes(node)).then(|| "it does not vote in etcd".to_owned())
            }),
        }
    }

    /// Why it is not in service.
    pub fn trouble(&self, node: &Node) -> Option<String> {
        self.ailment(node).or_else(|| self.kubernetes_silence.clone()).or_else(|| match &node.registration {
            None => Some("it is not registered in Kubernetes".to_owned()),
            Some(Registration { is_stale: true, .. }) => Some("its Node is an earlier machine's".to_owned()),
            Some(registration) => registration.obstacle.clone(),
        })
    }

    pub fn is_available(&self, node: &Node) -> bool {
        self.trouble(node).is_none()
    }
}
