//! An emulator of a libvirt host, behind a stand-in for `virsh`.
//!
//! It answers as libvirt 9.0 does, refusals included, and refuses commands and options that it does not know. A domain
//! that starts becomes a machine of the [`World`], which runs Talos only if its firmware, CPU and disks allow it.
//!
//! ```no_run
//! # async fn example() -> std::io::Result<()> {
//! let world = talos_cloud_emulator_world::World::start().await?;
//! let libvirt = talos_cloud_emulator_libvirt::Libvirt::start(&world, "/tmp/rehearsal".as_ref()).await?;
//! tokio::process::Command::new(libvirt.virsh()).args(["list", "--all"]).status().await?;
//! # Ok(())
//! # }
//! ```

mod boot;
mod call;
mod cidata;
mod commands;
mod dhcp;
mod domains;
mod file;
mod host;
mod networks;
mod node;
mod object;
mod outsider;
mod pools;
mod power;
mod print;
mod program;
mod session;
mod volumes;
mod xml;

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ipnet::IpNet;
use talos_cloud_emulator_world::{Item, MachineId, NetworkId, Running, World};
use tokio::net::TcpListener;

use crate::host::Host;
use crate::networks::Network;
use crate::object::{Kind, insert};
use crate::pools::Pool;
use crate::program::Program;
use crate::xml::Element;

/// The name in the journal and the inventory.
const PROVIDER: &str = "libvirt";

/// The names of the commands that are emulated.
pub fn commands() -> impl Iterator<Item = &'static str> {
    commands::COMMANDS.iter().map(|command| command.name)
}

/// Why commands do not get through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The daemon does not run.
    Stopped,
    /// The caller may not open its socket.
    Forbidden,
    /// The host has a daemon for each driver, and the one for storage does not run.
    NoStorage,
    /// Likewise for networks.
    NoNetworks,
}

/// A running emulator. Every URI leads to its one host. It stops when its [`World`] shuts down.
#[derive(Clone)]
pub struct Libvirt {
    virsh: PathBuf,
    host: Arc<Mutex<Host>>,
}

impl Libvirt {
    /// Starts a host with no pool, network or domain, and writes its `virsh` into `dir`. That program needs bash.
    pub async fn start(world: &World, dir: &Path) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let token = format!("{:032x}", rand::random::<u128>());
        let virsh = std::path::absolute(dir.join("virsh"))?;
        program::install(&virsh, listener.local_addr()?.port(), &token)?;
        let libvirt = Self { virsh, host: Arc::new(Mutex::new(Host::new(world.clone()))) };
        world.spawn(libvirt.clone().accept(world.clone(), listener, token));
        Ok(libvirt)
    }

    /// The value for `TALOS_CLOUD_VIRSH`.
    pub fn virsh(&self) -> &Path {
        &self.virsh
    }

    /// Every domain, network, pool and file that a client created and that still exists.
    pub fn inventory(&self) -> Vec<Item> {
        self.host().inventory()
    }

    /// The machine that a running domain is.
    pub fn machine_of(&self, domain: &str) -> Option<MachineId> {
        Some(self.host().domains.0.get(domain)?.live.as_ref()?.machine)
    }

    /// Gives the host a bridge into a LAN with these routers, such as `192.168.1.1/24`, unless it has one of this name.
    pub fn add_bridge(&self, name: &str, gateways: &[IpNet]) {
        let mut host = self.host();
        let lan = networks::lan(NetworkId(host.world.next_id()), gateways, true);
        host.bridges.entry(name.to_owned()).or_insert(lan);
    }

    /// Gives the host the running network `default`, as a fresh installation has it.
    pub fn add_default_network(&self) {
        let range = Element::new("range").with("start", "192.168.122.2").with("end", "192.168.122.254");
        let ip = Element::new("ip").with("address", "192.168.122.1").with("netmask", "255.255.255.0");
        let parts = [Element::new("forward"), ip.holding([Element::new("dhcp").holding([range])])];
        self.add("default", Element::new("network").holding(parts), |host, xml| Network::start(host, xml, false));
    }

    /// Gives the host a running pool, unless it has one of this name.
    pub fn add_pool(&self, name: &str) {
        let folder = format!("/srv/libvirt/{name}");
        let target = Element::new("target").holding([Element::leaf("path", &folder)]);
        self.add(name, Element::new("pool").with("type", "dir").holding([target]), |host, _| {
            host.folders.insert(folder.clone());
            Pool::scan(&folder, &host.files)
        });
    }

    /// Lets the caller dial NAT networks that it starts from now on through a remote URI.
    pub fn add_tunnel(&self) {
        self.host().has_tunnel = true;
    }

    /// Takes any image behind an overlay that is not the emulated factory's to be this Talos. Else it does not boot.
    pub fn assume_images(&self, version: &str, schematic: &str) {
        self.host().other_images =
            Some(Running::Talos { version: version.to_owned(), schematic: schematic.to_owned() });
    }

    /// Makes commands fail, until it is called with `None`.
    pub fn set_outage(&self, outage: Option<Outage>) {
        self.host().outage = outage;
    }

    /// Makes the daemon's part of each error unreadable, as on a host in another language. virsh's part stays English.
    pub fn translate_errors(&self) {
        self.host().is_translated = true;
    }

    /// Makes a domain of this name hang in its kernel from its next start on, as under a KVM that does not work.
    pub fn stall(&self, domain: &str) {
        self.host().stalled.insert(domain.to_owned());
    }

    fn add<K: Kind>(&self, name: &str, xml: Element, start: impl FnOnce(&mut Host, &Element) -> K) {
        let mut host = self.host();
        let Ok(added) = insert::<K>(&mut host, xml.holding([Element::leaf("name", name)])) else { return };
        let xml = added.xml.clone();
        let live = start(&mut host, &xml);
        if let Some(added) = K::table(&mut host).0.get_mut(name) {
            (added.live, added.seeded, added.autostart) = (Some(live), true, true);
        }
    }

    async fn accept(self, world: World, listener: TcpListener, token: String) {
        while let Ok((stream, _)) = listener.accept().await {
            let (libvirt, token) = (self.clone(), token.clone());
            let session = async move { session::serve(libvirt, Program::greet(stream, &token).await?).await };
            // A caller that is killed is no fault of the host's.
            world.spawn(async { drop(session.await) });
        }
    }

    /// A panic in one command must not take the emulator with it.
    fn host(&self) -> MutexGuard<'_, Host> {
        self.host.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
