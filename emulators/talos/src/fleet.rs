//! Powers nodes on and off as their machines change, and lets them find each other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use talos_cloud_emulator_world::{Machine, MachineId, Running, World};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::history::{Change, Chronicle};
use crate::node::Node;
use crate::site::Site;
use crate::storage::Storage;

/// Changes come in bursts, and every waiting node looks again after each.
const SETTLE: Duration = Duration::from_millis(50);
/// More nodes than this do what they repeat less often, so that together they take no more of the processor.
const CROWD: u32 = 60;

/// Whoever holds the lock has won.
type Election = Arc<tokio::sync::Mutex<()>>;

pub(crate) struct Fleet {
    pub world: World,
    pub site: Site,
    dir: PathBuf,
    storages: Mutex<BTreeMap<MachineId, Arc<Storage>>>,
    running: Mutex<BTreeMap<MachineId, Arc<Node>>>,
    changes: watch::Sender<()>,
    /// The modelled address that stands for each etcd member's real one. Members outlive their nodes.
    pub etcd_addresses: Mutex<BTreeMap<IpAddr, IpAddr>>,
    /// API ports that were opened before their nodes had booted.
    pub early_ports: Mutex<BTreeMap<MachineId, TcpListener>>,
    /// Installer images that exist, though the world's factory has not heard of their schematics.
    pub installers: Mutex<BTreeSet<String>>,
    /// The machines that a cloud controller has found, by the ids that it gave their Nodes.
    pub provider_ids: Mutex<BTreeMap<String, MachineId>>,
    pub chronicle: Mutex<Chronicle>,
    /// By etcd cluster and job.
    elections: Mutex<BTreeMap<(u64, String), Election>>,
}

impl Fleet {
    pub fn new(world: World, dir: PathBuf, site: Site) -> Arc<Self> {
        Arc::new(Self {
            world,
            site,
            dir,
            storages: Mutex::default(),
            running: Mutex::default(),
            changes: watch::Sender::new(()),
            etcd_addresses: Mutex::default(),
            early_ports: Mutex::default(),
            installers: Mutex::default(),
            provider_ids: Mutex::default(),
            chronicle: Mutex::default(),
            elections: Mutex::default(),
        })
    }

    /// Returns after `stop`, once every node has ended.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let (mut changes, mut known, machines) = (self.world.subscribe(), BTreeSet::new(), TaskTracker::new());
        loop {
            for id in self.world.machine_ids().into_iter().filter(|id| known.insert(*id)) {
                machines.spawn(self.clone().follow(id, stop.clone()));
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
        let storage = self.storage(id);
        let boot_of = |machine: &Machine| (machine.boots, machine.running.clone(), self.world.is_killed(id));
        while let Some(machine) = self.world.machine(id) {
            let boot = boot_of(&machine);
            let power_change = stop.run_until_cancelled(self.until(|| {
                (self.world.machine(id).map(|machine| boot_of(&machine)).as_ref() != Some(&boot)).then_some(())
            }));
            if matches!(machine.running, Running::Talos { .. }) && !self.world.is_killed(id) {
                storage.power_on(&machine).await;
                self.boot(machine, power_change).await;
            } else {
                power_change.await;
            }
            if stop.is_cancelled() {
                return;
            }
        }
        lock(&self.chronicle).gone(id);
        lock(&self.storages).remove(&id);
        storage.remove_files().await;
    }

    /// Runs a node until it reboots or `end` comes.
    async fn boot(self: &Arc<Self>, machine: Machine, end: impl Future) {
        let Some(node) = Node::new(self.clone(), machine) else { return drop(end.await) };
        lock(&self.running).insert(node.machine.id, node.clone());
        lock(&self.chronicle).note(node.machine.name.clone(), Change::PoweredOn);
        let ending = tokio::select! {
            _ = end => None,
            ending = node.run() => Some(ending),
        };
        let id = node.machine.id;
        lock(&self.running).remove(&id);
        lock(&self.chronicle).member_stopped(id);
        if self.world.machine(id).is_some() {
            lock(&self.chronicle).down(id);
        }
        self.announce();
        node.programs.close();
        node.programs.wait().await;
        if let Some(ending) = ending {
            node.carry_out(ending).await;
        }
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        lock(&self.running).values().cloned().collect()
    }

    /// The first running node that is wanted. `is_wanted` must not call the fleet.
    pub fn find(&self, is_wanted: impl Fn(&Node) -> bool) -> Option<Arc<Node>> {
        lock(&self.running).values().find(|node| is_wanted(node)).cloned()
    }

    pub fn storage(&self, id: MachineId) -> Arc<Storage> {
        let blank = || Arc::new(Storage::new(self.dir.join(id.0.to_string())));
        lock(&self.storages).entry(id).or_insert_with(blank).clone()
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
            tokio::time::sleep(self.spread(SETTLE)).await;
        }
    }

    /// The interval of something that every node repeats, stretched to suit their number.
    pub fn spread(&self, interval: Duration) -> Duration {
        let nodes = u32::try_from(lock(&self.running).len()).unwrap_or(u32::MAX);
        interval * nodes.max(CROWD) / CROWD
    }

    /// Waits to become the one node of a cluster that has this job.
    pub async fn lead(&self, cluster: u64, job: &str) -> tokio::sync::OwnedMutexGuard<()> {
        let election = lock(&self.elections).entry((cluster, job.to_owned())).or_default().clone();
        election.lock_owned().await
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
