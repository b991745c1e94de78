//! Bare-metal machines, which exist before any client does and wait in maintenance mode.

mod disks;
mod seed;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use ipnet::{Ipv4Net, Ipv6Net};
use talos_cloud_emulator_world::{
    Arch, BalancerId, Disk, Item, Lan, Link, LinkKind, Machine, MachineId, NetworkId, Running,
};

use crate::api;
use crate::fleet::{Fleet, lock};
use crate::release::PLAIN_SCHEMATIC;

const PLATFORM: &str = "metal";
const DEFAULT_VERSION: &str = "v1.14.0";

/// The bare-metal machines of a world, all on one LAN. Clones share them.
#[derive(Clone)]
pub struct Rack {
    fleet: Arc<Fleet>,
    network: NetworkId,
    /// The owner's own load balancers, by the host that the file calls each. Seeding holds the lock throughout.
    balancers: Arc<Mutex<BTreeMap<String, (BalancerId, IpAddr)>>>,
}

/// A machine for a [`Rack`].
#[derive(Clone, Debug)]
pub struct Server {
    /// In a /24 or a /64.
    pub addresses: Vec<IpAddr>,
    /// The name of its one link.
    pub link: String,
    /// With a [`Disk::system`] Talos is installed. Without, the machine has booted an ISO.
    pub disks: Vec<Disk>,
    /// The Talos that it runs, such as `v1.14.0`.
    pub version: String,
    pub schematic: String,
}

impl Server {
    /// A machine with a blank `/dev/vda`, which has booted the ISO of Talos v1.14.0 with no extensions.
    pub fn at(address: IpAddr) -> Self {
        Self {
            addresses: vec![address],
            link: "enp1s0".to_owned(),
            disks: vec![Disk::new(disks::DEFAULT_PATH, disks::DEFAULT_SIZE)],
            version: DEFAULT_VERSION.to_owned(),
            schematic: PLAIN_SCHEMATIC.to_owned(),
        }
    }
}

impl Rack {
    pub(crate) fn new(fleet: Arc<Fleet>) -> Self {
        Self { network: NetworkId(fleet.world.next_id()), fleet, balancers: Arc::default() }
    }

    /// Adds a machine whose API takes calls at once.
    pub fn add(&self, server: Server) -> MachineId {
        self.add_named(None, server)
    }

    /// The machines that hold a config.
    pub fn inventory(&self) -> Vec<Item> {
        let item = |machine: Machine| {
            let config = lock(&self.fleet.storage(machine.id).saved).config.clone()?;
            let address = machine.links.first()?.addresses.first()?;
            let name = config.hostname().unwrap_or(machine.name);
            Some(Item { provider: PLATFORM.to_owned(), kind: "machine".to_owned(), id: address.to_string(), name })
        };
        self.fleet
            .world
            .machines()
            .into_iter()
            .filter(|machine| machine.platform == PLATFORM)
            .filter_map(item)
            .collect()
    }

    fn add_named(&self, name: Option<&str>, server: Server) -> MachineId {
        let Server { addresses, link, disks, version, schematic } = server;
        let id = MachineId(self.fleet.world.next_id());
        let mut lan = Lan { network: self.network, ipv4: None, ipv6: None, reachable: true };
        for address in addresses.iter().rev() {
            match address {
                IpAddr::V4(own) => lan.ipv4 = Ipv4Net::new(Ipv4Addr::from_bits(own.to_bits() >> 8 << 8 | 1), 24).ok(),
                IpAddr::V6(own) => lan.ipv6 = Ipv6Net::new(Ipv6Addr::from_bits(own.to_bits() >> 64 << 64 | 1), 64).ok(),
            }
        }
        self.fleet.world.upsert_machine(Machine {
            id,
            name: name.map_or_else(|| format!("talos-{}", id.0), str::to_owned),
            platform: PLATFORM.to_owned(),
            arch: Arch::Amd64,
            running: Running::Talos { version, schematic },
            boots: 1,
            user_data: None,
            links: vec![Link { name: link, addresses, kind: LinkKind::Lan(lan), default_route: true }],
            disks,
            firewall: None,
        });
        api::open_early(&self.fleet, id);
        id
    }
}
