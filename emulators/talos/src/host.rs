//! One node that has a real machine to itself.

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, bail};
use ipnet::IpNet;
use talos_cloud_emulator_world::{Arch, Disk, Lan, Link, LinkKind, Machine, MachineId, NetworkId, Running, World};
use tokio::sync::mpsc::UnboundedSender;

use crate::fleet::Fleet;
use crate::release::Release;
use crate::site::Site;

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
    /// The node only notes what it would write to them.
    pub disks: Vec<Disk>,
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
    let Host { name, user_data, link, addresses, disks, version, schematic, data_dir, programs_dir, vip } = host;
    Release::parse(&version).with_context(|| format!("{version:?} is not a Talos release"))?;
    let lan = Lan {
        network: NetworkId(1),
        ipv4: addresses.iter().find_map(|address| if let IpNet::V4(own) = address { Some(*own) } else { None }),
        ipv6: addresses.iter().find_map(|address| if let IpNet::V6(own) = address { Some(*own) } else { None }),
        reachable: true,
    };
    let addresses = addresses.iter().map(IpNet::addr).collect();
    let world = World::start().await?;
    world.upsert_machine(Machine {
        id: MachineId(1),
        name,
        platform: "nocloud".to_owned(),
        arch: if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::Amd64 },
        running: Running::Talos { version, schematic },
        boots: 1,
        user_data,
        links: vec![Link { name: link, addresses, kind: LinkKind::Lan(lan), default_route: true }],
        disks,
        firewall: None,
    });
    let stop = world.shutdown_token();
    Fleet::new(world, std::path::absolute(data_dir)?, Site::Real { programs_dir, vip }).run(stop).await;
    bail!("the node has stopped")
}
