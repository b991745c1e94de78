//! What happened to the nodes, as no client can see it: which were down together, and whether etcd had its quorum.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use talos_cloud_emulator_world::MachineId;

/// Events in the order in which they happened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History(pub Vec<Event>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Its host name.
    pub node: String,
    pub change: Change,
    pub at: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// It begins to boot, under its machine's name.
    PoweredOn,
    /// It has finished booting.
    Up,
    /// It was up, and has rebooted, been switched off or been killed.
    Down,
    /// Its machine was deleted, or is back in maintenance mode.
    Gone,
    /// It has accepted `Bootstrap`, and so starts an etcd cluster.
    Bootstrapped,
    /// It is configured as a control plane, and is ready to found etcd or to join it.
    AwaitsEtcd,
    /// It was bootstrapped, has found a cluster, or has a member's data.
    StartsEtcd,
    JoinedEtcd,
    LeftEtcd,
    /// Its member stopped, and left a cluster of several voters without a running majority.
    LostQuorum,
}

impl History {
    pub fn lost_quorum(&self) -> bool {
        self.0.iter().any(|event| event.change == Change::LostQuorum)
    }

    /// The nodes that had this change, once for each time.
    pub fn nodes_with(&self, change: Change) -> Vec<&str> {
        self.0.iter().filter(|event| event.change == change).map(|event| event.node.as_str()).collect()
    }

    /// The most nodes that were down at one time, among those whose names contain `part`.
    pub fn most_down_at_once(&self, part: &str) -> usize {
        let (mut down, mut most) = (BTreeSet::new(), 0);
        for Event { node, change, .. } in self.0.iter().filter(|event| event.node.contains(part)) {
            match change {
                Change::Down => drop(down.insert(node)),
                Change::Up | Change::Gone => drop(down.remove(node)),
                _ => {}
            }
            most = most.max(down.len());
        }
        most
    }
}

/// Writes the history.
#[derive(Default)]
pub(crate) struct Chronicle {
    pub history: History,
    /// The machines that have been up, with their names and latest changes.
    nodes: BTreeMap<MachineId, (String, Change)>,
    /// By member id.
    voters: BTreeMap<u64, Voter>,
    removed: BTreeSet<u64>,
}

struct Voter {
    cluster: u64,
    name: String,
    runs_on: Option<MachineId>,
}

impl Chronicle {
    pub fn up(&mut self, machine: MachineId, name: String) {
        self.note(name.clone(), Change::Up);
        self.nodes.insert(machine, (name, Change::Up));
    }

    pub fn down(&mut self, machine: MachineId) {
        if let Some((name, latest @ Change::Up)) = self.nodes.get_mut(&machine) {
            *latest = Change::Down;
            let name = name.clone();
            self.note(name, Change::Down);
        }
    }

    pub fn gone(&mut self, machine: MachineId) {
        if let Some((name, _)) = self.nodes.remove(&machine) {
            self.note(name, Change::Gone);
        }
    }

    pub fn member_votes(&mut self, cluster: u64, member: u64, machine: MachineId, name: String) {
        let voter = Voter { cluster, name: name.clone(), runs_on: Some(machine) };
        if !self.removed.contains(&member) && self.voters.insert(member, voter).is_none() {
            self.note(name, Change::JoinedEtcd);
        }
    }

    pub fn member_removed(&mut self, member: u64) {
        self.removed.insert(member);
        if let Some(voter) = self.voters.remove(&member) {
            self.note(voter.name, Change::LeftEtcd);
        }
    }

    pub fn member_stopped(&mut self, machine: MachineId) {
        let Some(voter) = self.voters.values_mut().find(|voter| voter.runs_on == Some(machine)) else { return };
        voter.runs_on = None;
        let (cluster, name) = (voter.cluster, voter.name.clone());
        let peers = self.voters.values().filter(|voter| voter.cluster == cluster);
        let (all, running) = (peers.clone().count(), peers.filter(|voter| voter.runs_on.is_some()).count());
        if all > 1 && running <= all / 2 {
            self.note(name, Change::LostQuorum);
        }
    }

    pub fn note(&mut self, node: String, change: Change) {
        self.history.0.push(Event { node, change, at: SystemTime::now() });
    }
}
