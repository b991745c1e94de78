//! Everything that the emulated libvirtd and its machine hold.

use std::collections::{BTreeMap, BTreeSet};

use talos_cloud_emulator_world::{Item, Lan, Link, LinkKind, Machine, MachineId, Running, World};

use crate::domains::Domain;
use crate::file::File;
use crate::networks::Network;
use crate::object::Table;
use crate::pools::Pool;
use crate::{Outage, PROVIDER};

const LOGS: &str = "/var/log/libvirt/qemu";

pub struct Host {
    pub world: World,
    pub outage: Option<Outage>,
    pub is_translated: bool,
    /// Whether a caller from another machine can dial what the host can.
    pub has_tunnel: bool,
    /// What an image that did not come from the factory boots.
    pub other_images: Option<Running>,
    /// Names of domains that start and then do nothing.
    pub stalled: BTreeSet<String>,
    pub folders: BTreeSet<String>,
    /// By path.
    pub files: BTreeMap<String, File>,
    /// Names of domains whose firmware has a file of variables.
    pub nvram: BTreeSet<String>,
    /// Bridges that libvirt did not make.
    pub bridges: BTreeMap<String, Lan>,
    pub pools: Table<Pool>,
    pub networks: Table<Network>,
    pub domains: Table<Domain>,
    /// Those that this host has put into the world, with the Talos that each last ran. An upgrade outlasts a power cut.
    pub machines: BTreeMap<MachineId, Option<Running>>,
    pub domains_started: u64,
}

impl Host {
    pub fn new(world: World) -> Self {
        Self {
            world,
            outage: None,
            is_translated: false,
            has_tunnel: false,
            other_images: None,
            stalled: BTreeSet::new(),
            folders: ["/var/lib/libvirt/images", LOGS].map(str::to_owned).into(),
            files: BTreeMap::new(),
            nvram: BTreeSet::new(),
            bridges: BTreeMap::new(),
            pools: Table(BTreeMap::new()),
            networks: Table(BTreeMap::new()),
            domains: Table(BTreeMap::new()),
            machines: BTreeMap::new(),
            domains_started: 0,
        }
    }

    /// A file that no pool lists counts too, as it is still on the user's disk. Logs are libvirt's to rotate.
    pub fn inventory(&self) -> Vec<Item> {
        let volumes = self
            .files
            .keys()
            .filter(|path| split_path(path).0 != LOGS)
            .map(|path| item("volume", path, split_path(path).1));
        self.domains.items().chain(self.networks.items()).chain(self.pools.items()).chain(volumes).collect()
    }

    /// Follows a change through: to what only lived while it ran, and to the world's machines.
    pub fn settle(&mut self) {
        self.pools.forget_stopped_transients();
        self.networks.forget_stopped_transients();
        self.domains.forget_stopped_transients();

        let lans = self.networks.running().map(|(_, network)| &network.lan).chain(self.bridges.values());
        let lans: Vec<_> = lans.map(|lan| lan.network).collect();
        let is_plugged = |link: &Link| matches!(link.kind, LinkKind::Lan(lan) if lans.contains(&lan.network));
        self.machines.retain(|&id, installed| {
            let Some(mut machine) = self.world.machine(id) else { return false };
            if self.domains.running().any(|(_, domain)| domain.machine == id) {
                if !machine.links.iter().all(is_plugged) {
                    machine.links.retain(is_plugged);
                    self.world.upsert_machine(machine);
                }
                return true;
            }
            let has_disk = self.files.values().any(|file| file.id == id.0);
            if !has_disk {
                self.world.remove_machine(id);
            } else if machine.running != Running::Off {
                *installed = Some(machine.running.clone()).filter(|it| *it != Running::Other).or(installed.take());
                self.world.upsert_machine(Machine { running: Running::Off, links: Vec::new(), ..machine });
            }
            has_disk
        });
    }
}

pub fn item(kind: &str, id: &str, name: &str) -> Item {
    Item { provider: PROVIDER.to_owned(), kind: kind.to_owned(), id: id.to_owned(), name: name.to_owned() }
}

/// The folder and the name.
pub fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
