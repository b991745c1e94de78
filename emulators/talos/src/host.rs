//! One node that has a real machine to itself.

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use tokio::sync::mpsc::UnboundedSender;

/// The machine that [`serve_host`] runs on. It counts as a `nocloud` disk image.
pub struct Host {
    /// The host name that the platform offers.
    pub name: String,
    /// With none, the node waits in maintenance mode.
    pub user_data: Option<String>,
    /// The name of its one link, such as `eth0`.
    pub link: String,
    /// The link's global addresses, of both families.
    pub addresses: Vec<IpNet>,
    /// The Talos release to act as, such as `v1.14.0`.
    pub version: String,
    pub schematic: String,
    /// Where etcd's data and the programs' files and logs go.
    pub data_dir: PathBuf,
    /// Holds `etcd`, `kube-apiserver`, `kube-controller-manager` and `kube-scheduler`, or links to them.
    pub programs_dir: PathBuf,
    /// The receiver changes the link's addresses.
    pub vip: UnboundedSender<Vip>,
}

/// What must happen to a shared address on the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vip {
    Add(IpAddr),
    Remove(IpAddr),
}

/// Runs a Talos node on the machine's real addresses. It returns only if the node cannot start.
pub async fn serve_host(host: Host) -> anyhow::Result<Infallible> {
    anyhow::bail!("{} cannot run on its host's network yet", host.name)
}
