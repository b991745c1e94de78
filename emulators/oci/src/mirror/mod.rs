//! Keeps the world's machines and balancers equal to the tenancy's instances and load balancers.

mod exposure;
mod firewall;
mod members;

use std::collections::BTreeSet;

use talos_cloud_emulator_world as world;
use world::{Check, Disk, Exposure, Link, LinkKind, MachineId, Running};

use self::firewall::Firewalls;
use self::members::{Members, members};
use crate::PLATFORM;
use crate::balancer::{Backend, Balancer, CheckProtocol, Listener, ListenerProtocol};
use crate::compute::{Boot, Instance, Power};
use crate::network::{InternetGateway, NatGateway, RouteTable, SecurityGroup, SecurityList, Subnet, Vnic};
use crate::store::{Entry, Kind, Phase};
use crate::tenancy::Tenancy;

/// The kinds that decide how other resources are reached.
const SHARED: [&str; 6] =
    [InternetGateway::NAME, NatGateway::NAME, RouteTable::NAME, SecurityGroup::NAME, SecurityList::NAME, Subnet::NAME];

#[derive(Default)]
pub struct Mirror {
    members: Members,
}

impl Mirror {
    pub fn update(&mut self, tenancy: &mut Tenancy) {
        let changes = tenancy.store.take_changes();
        if changes.is_empty() {
            return;
        }
        let tenancy = &*tenancy;
        let Tenancy { store, world, .. } = tenancy;
        let changes: Vec<_> = changes.iter().filter_map(|id| store.head(id)).collect();
        let mut concerns_all = changes.iter().any(|head| SHARED.contains(&head.kind));
        if changes.iter().any(|head| head.kind == Vnic::NAME) {
            let before = std::mem::replace(&mut self.members, members(store));
            concerns_all |= before != self.members;
        }
        // Oldest first, so an address is released before its next holder appears.
        let instances: Vec<&Entry<Instance>> = match concerns_all {
            true => store.all().collect(),
            false => changes.iter().filter_map(|head| store.get(head.parent.as_ref().unwrap_or(&head.id))).collect(),
        };
        let mut firewalls = Firewalls::new(store, &self.members);
        for instance in instances {
            match machine(tenancy, instance, &mut firewalls) {
                Some(machine) => drop(world.upsert_machine(machine)),
                None => world.remove_machine(instance.machine),
            }
        }
        for entry in store.all::<Balancer>() {
            match balancer(tenancy, entry, &mut firewalls) {
                Some(balancer) => world.upsert_balancer(balancer),
                None => world.remove_balancer(entry.world_id()),
            }
        }
    }
}

/// The instance that holds a backend's address in the balancer's VCN.
pub fn machine_behind(tenancy: &Tenancy, balancer: &Balancer, backend: &Backend) -> Option<MachineId> {
    let vcn = |vnic: &Vnic| tenancy.store.get::<Subnet>(&vnic.subnet_id).map(|subnet| &subnet.vcn_id);
    let own = vcn(tenancy.store.get::<Vnic>(&balancer.vnic)?);
    let vnic =
        tenancy.store.live::<Vnic>().find(|vnic| Some(vnic.private_ip) == backend.ip_address && vcn(vnic) == own)?;
    Some(tenancy.store.get::<Instance>(vnic.head.parent.as_ref()?)?.machine)
}

fn machine(tenancy: &Tenancy, instance: &Entry<Instance>, firewalls: &mut Firewalls) -> Option<world::Machine> {
    let vnic = tenancy.store.get::<Vnic>(&instance.vnic).filter(|_| instance.head.phase == Phase::Ready)?;
    let running = match (instance.power, &instance.boot) {
        (Power::Running, Boot::Talos { version, schematic }) => {
            Running::Talos { version: version.clone(), schematic: schematic.clone() }
        }
        (Power::Running, Boot::OtherSystem) => Running::Other,
        // Firmware answers no packet.
        _ => Running::Off,
    };
    let addresses = vnic.own_addresses().collect();
    let kind = LinkKind::Virtual(exposure::port(&tenancy.store, vnic)?);
    Some(world::Machine {
        id: instance.machine,
        name: instance.hostname.clone(),
        platform: PLATFORM.to_owned(),
        arch: instance.shape.arch,
        running,
        boots: instance.boots,
        user_data: instance.user_data.clone(),
        links: vec![Link { name: "eth0".to_owned(), addresses, kind, default_route: true }],
        disks: vec![Disk::system("/dev/sda", instance.gigabytes << 30)],
        firewall: Some(firewalls.of(vnic)),
    })
}

fn balancer(tenancy: &Tenancy, balancer: &Entry<Balancer>, firewalls: &mut Firewalls) -> Option<world::Balancer> {
    let is_up = matches!(balancer.head.phase, Phase::Ready | Phase::Updating);
    let vnic = tenancy.store.get::<Vnic>(&balancer.vnic).filter(|_| is_up)?;
    let port = exposure::port(&tenancy.store, vnic)?;
    let services: Vec<_> = balancer.listeners.values().filter_map(|it| service(tenancy, balancer, it)).collect();
    let machines: BTreeSet<_> = services.iter().flat_map(|it| it.only.iter().flatten().copied()).collect();
    Some(world::Balancer {
        id: balancer.world_id(),
        public_addresses: if let Exposure::Public(address) = port.ipv4 { vec![address] } else { Vec::new() },
        private: Some(world::PrivateAddress { network: port.network, address: vnic.private_ip.into() }),
        backends: machines.into_iter().map(|machine| world::Backend { machine, use_private_ip: true }).collect(),
        services,
        firewall: Some(firewalls.of(vnic)),
    })
}

/// The world has one destination port for a service, so the first backend's stands for all.
fn service(tenancy: &Tenancy, balancer: &Balancer, listener: &Listener) -> Option<world::Service> {
    // No emulated backend speaks the PROXY protocol, so a listener that sends it cannot work.
    let can_work = listener.protocol != ListenerProtocol::Udp && !listener.is_ppv2_enabled && listener.port != 0;
    let set = balancer.backend_sets.get(&listener.default_backend_set_name).filter(|_| can_work)?;
    let or = |port: u16, fallback| if port == 0 { fallback } else { port };
    let destination_port = or(set.backends.first().map_or(0, |backend| backend.port), listener.port);
    let in_service = set.backends.iter().filter(|backend| !backend.is_drain && !backend.is_offline);
    Some(world::Service {
        listen_port: listener.port,
        destination_port,
        check: match set.health_checker.protocol {
            CheckProtocol::Tcp => Check::Tcp,
            CheckProtocol::Http => Check::Http { path: set.health_checker.url_path.clone()? },
            CheckProtocol::Https => Check::Https,
        },
        check_port: or(set.health_checker.port, destination_port),
        only: Some(in_service.filter_map(|backend| machine_behind(tenancy, balancer, backend)).collect()),
        preserves_source: set.is_preserve_source || balancer.is_preserve_source_destination,
        hairpins: false,
    })
}
