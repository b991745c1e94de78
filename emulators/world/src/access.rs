//! Ordered access lists, and peerings between networks.

use ipnet::IpNet;

use crate::world::State;
use crate::{MachineId, NetworkId, Protocol, Rule, World};

/// A stateful filter whose first matching entry decides. What none matches is dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccessList {
    pub inbound: Vec<AccessEntry>,
    pub outbound: Vec<AccessEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessEntry {
    pub allows: bool,
    pub rule: Rule,
    /// Peers that it does not match, although its rule names them.
    pub except: Vec<IpNet>,
}

impl World {
    /// A flow must pass each of these as well as the machine's firewall. They may be set before the machine is added.
    pub fn set_access_lists(&self, id: MachineId, lists: Vec<AccessList>) {
        self.change(|state| state.access_lists.insert(id, lists.clone()) != Some(lists));
    }

    /// Lets two networks reach each other, but not each other's peers.
    pub fn set_peered(&self, one: NetworkId, other: NetworkId, peered: bool) {
        let pair = (one.min(other), one.max(other));
        self.change(|state| if peered { state.peerings.insert(pair) } else { state.peerings.remove(&pair) });
    }

    /// Whether two networks are the same or peered.
    pub fn are_joined(&self, one: NetworkId, other: NetworkId) -> bool {
        self.state().are_joined(one, other)
    }
}

impl State {
    pub(crate) fn are_joined(&self, one: NetworkId, other: NetworkId) -> bool {
        one == other || self.peerings.contains(&(one.min(other), one.max(other)))
    }
}

pub(crate) fn passes(entries: &[AccessEntry], protocol: Protocol, port: u16, is_peer: impl Fn(&IpNet) -> bool) -> bool {
    let matches =
        |entry: &&AccessEntry| entry.rule.matches(protocol, port, &is_peer) && !entry.except.iter().any(&is_peer);
    entries.iter().find(matches).is_some_and(|entry| entry.allows)
}

impl Rule {
    pub(crate) fn matches(&self, protocol: Protocol, port: u16, is_peer: impl Fn(&IpNet) -> bool) -> bool {
        self.protocol == protocol && self.ports.contains(&port) && self.peers.iter().any(is_peer)
    }
}
