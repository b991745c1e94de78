use std::fmt;

use talos_cloud_core::{Error, NodeName};

/// Why the planner waits or refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The node is not well yet, for this cause.
    Unwell(NodeName, String),
    /// The node was a member and is silent now. Nothing else is left to do.
    Down(NodeName, String),
    MembersUnknown,
    KubernetesSilent(String),
    SickMember(NodeName, String),
    /// A member that is none of our nodes, so its health is unknown.
    StrangeMember(String),
    /// etcd would stop without this member.
    Indispensable(NodeName),
    QuorumLost,
    /// The pool's `maxUnavailable` is used up by this dead node.
    NoRoom(NodeName),
    /// Kubernetes cannot be upgraded while this node's versions are unknown.
    Unseen(NodeName),
}

impl Reason {
    /// The node that must get better.
    pub fn node(&self) -> Option<&NodeName> {
        match self {
            Self::Unwell(node, _) | Self::Down(node, _) | Self::SickMember(node, _) => Some(node),
            Self::NoRoom(node) | Self::Unseen(node) => Some(node),
            _ => None,
        }
    }

    pub fn to_error(&self) -> Error {
        let mend = |node| format!("mend it, or rebuild it with `replace {node}`");
        let hint = match self {
            Self::Unwell(node, _) | Self::Down(node, _) | Self::SickMember(node, _) | Self::Unseen(node) => mend(node),
            Self::NoRoom(node) => format!("{}, or raise `maxUnavailable`", mend(node)),
            Self::StrangeMember(_) => "remove it with `talosctl etcd remove-member`".to_owned(),
            Self::Indispensable(_) => "go to three control planes first".to_owned(),
            Self::QuorumLost => "`restore FILE` rebuilds etcd from a backup".to_owned(),
            Self::MembersUnknown | Self::KubernetesSilent(_) => "`status` shows each node".to_owned(),
        };
        Error::refused(self.to_string()).with_hint(hint)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unwell(node, cause) => write!(f, "node {node}: {cause}"),
            Self::Down(node, cause) => write!(f, "{node} does not answer: {cause}"),
            Self::MembersUnknown => f.write_str("the control planes do not agree on etcd's members"),
            Self::KubernetesSilent(cause) => f.write_str(cause),
            Self::SickMember(node, cause) => {
                write!(f, "no other control plane is changed while the etcd member {node} is sick: {cause}")
            }
            Self::StrangeMember(name) => write!(f, "etcd has a member {name} that is none of the cluster's nodes"),
            Self::Indispensable(node) => write!(f, "etcd would lose its quorum without {node}"),
            Self::QuorumLost => f.write_str("too many control planes are gone for etcd to have a quorum"),
            Self::NoRoom(node) => write!(f, "{node} does not answer, so its pool cannot spare another node"),
            Self::Unseen(node) => write!(f, "Kubernetes is not upgraded while {node} does not answer"),
        }
    }
}
