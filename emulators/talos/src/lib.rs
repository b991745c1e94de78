//! Emulated Talos nodes that run real etcd and Kubernetes.
//!
//! [`Nodes`] runs a node for each machine of a [`World`] that boots Talos. A node serves the Talos API on its machine's
//! loopback address, and costs little more than that listener until a cluster is bootstrapped. Control planes then run
//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler with certificates from their configs.
//!
//! No container runs. Stand-ins play the kubelet, the cloud's controller and Argo CD, and stand-in charts install the
//! last two. The discovery service is always out of reach, so nodes find each other through the cluster's endpoint.
//!
//! A [`Rack`] adds machines that belong to no cloud, and [`serve_host`] runs one node on a real machine's network.

mod api;
mod charts;
mod config;
mod election;
mod etcd;
mod fleet;
mod history;
mod host;
mod kubelet;
mod kubernetes;
mod network;
mod node;
mod pki;
mod process;
mod rack;
mod release;
mod site;
mod stand_ins;
mod storage;
mod vip;

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
pub use talos_cloud_emulator_world::Disk;
use talos_cloud_emulator_world::{MachineId, World};
use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;

use crate::charts::Shelf;
pub use crate::charts::repository as chart_repository;
use crate::fleet::{Fleet, lock};
pub use crate::history::{Change, Event, History};
pub use crate::host::{Host, Vip, serve_host};
pub use crate::node::BOOT_TIME;
use crate::node::Service;
pub use crate::rack::{Rack, Server};
use crate::site::Site;

/// The nodes of one world. Dropping this ends them and every program that they run, as does shutting the world down.
pub struct Nodes {
    chart_repository: String,
    shelf: Shelf,
    fleet: Arc<Fleet>,
    rack: Rack,
    tasks: TaskTracker,
    running: DropGuard,
}

impl Nodes {
    /// Follows the machines of `world`. Control planes keep their data and logs in `dir`, in a folder for each.
    pub async fn start(world: World, dir: impl Into<PathBuf>) -> io::Result<Self> {
        let dir = std::path::absolute(dir.into())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let chart_repository = format!("http://{}", listener.local_addr()?);
        let (stop, tasks) = (world.shutdown_token(), TaskTracker::new());
        let shelf = Shelf::default();
        tasks.spawn(stop.clone().run_until_cancelled_owned(axum::serve(listener, shelf.routes()).into_future()));
        let fleet = Fleet::new(world, dir, Site::Modelled);
        tasks.spawn(fleet.clone().run(stop.clone()));
        tasks.close();
        Ok(Self { chart_repository, shelf, rack: Rack::new(fleet.clone()), fleet, tasks, running: stop.drop_guard() })
    }

    /// The URL of the Helm repository that serves the stand-in charts, with no slash at the end.
    pub fn chart_repository(&self) -> &str {
        &self.chart_repository
    }

    /// Puts stand-ins into that repository for the charts and versions under a cluster file's `addons`.
    pub fn stock_charts(&self, addons: &serde_json::Value) {
        self.shelf.stock(addons);
    }

    /// The world's bare-metal machines.
    pub fn rack(&self) -> &Rack {
        &self.rack
    }

    /// Stops a control plane's etcd until its next boot. The node still answers, and stays a member.
    pub fn stop_etcd(&self, machine: MachineId) -> anyhow::Result<()> {
        let runs_etcd = |node: &Arc<node::Node>| node.read(|state| state.etcd_member.is_some());
        let node = self.fleet.nodes().into_iter().find(|node| node.machine.id == machine).filter(runs_etcd);
        node.context("it runs no etcd")?.halt_etcd(Service::failed("Failed running service: task \"etcd\" failed"));
        Ok(())
    }

    /// Makes the machine's next upgrade seem to work, and then boot the old version again.
    pub fn fail_upgrade(&self, machine: MachineId) {
        lock(&self.fleet.storage(machine).saved).fails_next_upgrade = true;
    }

    /// What has happened since the start, or since [`Nodes::clear_history`].
    pub fn history(&self) -> History {
        lock(&self.fleet.chronicle).history.clone()
    }

    pub fn clear_history(&self) {
        lock(&self.fleet.chronicle).history = History::default();
    }

    /// Ends the nodes, and returns once their programs have exited.
    pub async fn stop(self) {
        drop(self.running);
        self.tasks.wait().await;
    }
}
