//! Powers nodes on and off as their machines change, and lets them find each other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use talos_cloud_emulator_world::{Machine, MachineId, Running, World};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::node::{Disk, Node};

/// Changes come in bursts, and every waiting node looks again after each.
const SETTLE: Duration = Duration::from_millis(50);

pub(crate) struct Fleet {
    pub world: World,
    dir: PathBuf,
    running: Mutex<BTreeMap<MachineId, Arc<Node>>>,
    changes: watch::Sender<()>,
    /// The modelled address that stands for each etcd member's loopback one. Members outlive their nodes.
    pub etcd_addresses: Mutex<BTreeMap<Ipv4Addr, IpAddr>>,
    /// By etcd cluster: whoever holds the lock runs the controllers.
    elections: Mutex<BTreeMap<u64, Arc<tokio::sync::Mutex<()>>>>,
}

impl Fleet {
    pub fn new(world: World, dir: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            world,
            dir,
            running: Mutex::default(),
            changes: watch::Sender::new(()),
            etcd_addresses: Mutex::default(),
            elections: Mutex::default(),
        })
    }

    /// Returns after `stop`, once every node has ended.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let (mut changes, mut known, machines) = (self.world.subscribe(), BTreeSet::new(), TaskTracker::new());
        loop {
            for machine in self.world.machines().into_iter().filter(|machine| known.insert(machine.id)) {
                machines.spawn(self.clone().follow(machine.id, stop.clone()));
            }
            self.announce();
            if stop.run_until_cancelled(changes.changed()).await.is_none() {
                break;
            }
        }
        machines.close();
        machines.wait().await;
    }

    /// One machine's life.
    async fn follow(self: Arc<Self>, id: MachineId, stop: CancellationToken) {
        let disk = Arc::new(Disk::new(self.dir.join(id.0.to_string())));
        let boot_of = |machine: &Machine| (machine.boots, machine.running.clone(), self.world.is_killed(id));
        let mut installed = None;
        while let Some(machine) = self.world.machine(id) {
            let boot = boot_of(&machine);
            let power_change = stop.run_until_cancelled(self.until(|| {
                (self.world.machine(id).map(|machine| boot_of(&machine)).as_ref() != Some(&boot)).then_some(())
            }));
            if matches!(machine.running, Running::Talos { .. }) && !self.world.is_killed(id) {
                // Another image on the disk means that the cloud has rebuilt the machine.
                if installed.replace(machine.running.clone()).as_ref() != Some(&machine.running) {
                    disk.wipe().await;
                }
                self.boot(machine, &disk, power_change).await;
            } else {
                power_change.await;
            }
            if stop.is_cancelled() {
                return;
            }
        }
        disk.wipe().await;
    }

    /// Runs a node until it reboots or `end` comes.
    async fn boot(self: &Arc<Self>, machine: Machine, disk: &Arc<Disk>, end: impl Future) {
        let Some(node) = Node::new(self.clone(), machine, disk.clone()) else { return drop(end.await) };
        lock(&self.running).insert(node.machine.id, node.clone());
        tokio::select! {
            _ = end => {}
            () = node.run() => {}
        }
        lock(&self.running).remove(&node.machine.id);
        self.announce();
        node.programs.close();
        node.programs.wait().await;
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        lock(&self.running).values().cloned().collect()
    }

    pub fn node(&self, id: MachineId) -> Option<Arc<Node>> {
        lock(&self.running).get(&id).cloned()
    }

    /// Wakes whoever is in [`Fleet::until`].
    pub fn announce(&self) {
        self.changes.send_replace(());
    }

    /// Looks again after each change to the world or to a node, until `check` finds something.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            changes.mark_unchanged();
            if let Some(found) = check() {
                return found;
            }
            changes.changed().await.ok();
            tokio::time::sleep(SETTLE).await;
        }
    }

    /// Waits to become the one node of a cluster that runs its controllers.
    pub async fn lead(&self, cluster: u64) -> tokio::sync::OwnedMutexGuard<()> {
        let election = lock(&self.elections).entry(cluster).or_default().clone();
        election.lock_owned().await
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
