//! Keeps the world's machines, balancers and peerings equal to the resources.

mod balancers;
mod exposure;
mod filters;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use talos_cloud_emulator_world::{BalancerId, Disk, Link, LinkKind, Machine, MachineId, NetworkId, Virtual};

use self::exposure::Outside;
use self::filters::Filters;
use crate::PROVIDER;
use crate::arm::Arm;
use crate::compute::Guest;
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::network::{INTERFACE, NETWORK, connected_peers, private_address};
use crate::store::{Resource, Store};

/// Where a load balancer's probes come from. Like every modelled address, it is never dialled.
const PROBE_SOURCE: IpAddr = IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16));

#[derive(Default)]
pub struct Mirror {
    machines: BTreeMap<Id, MachineId>,
    /// By front end.
    balancers: BTreeMap<Id, BalancerId>,
    peerings: BTreeSet<(NetworkId, NetworkId)>,
}

/// A machine or an instance that has been started.
pub struct Host<'a> {
    pub id: MachineId,
    pub machine: &'a Resource,
    pub guest: &'a Guest,
    pub interface: &'a Resource,
    network: &'a Resource,
}

pub fn hosts(store: &Store) -> impl Iterator<Item = Host<'_>> {
    store.everything().filter_map(|machine| Host::of(store, machine))
}

impl<'a> Host<'a> {
    fn of(store: &'a Store, machine: &'a Resource) -> Option<Self> {
        let guest = machine.unseen.guest.as_ref()?;
        let interface = store.get(&machine.body.target("/properties/networkProfile/networkInterfaces/0")?)?;
        let network = store.get(&interface.network()?)?;
        Some(Self { id: MachineId(machine.unseen.number), machine, guest, interface, network })
    }
}

impl Mirror {
    pub fn update(&mut self, arm: &mut Arm) {
        let touched = std::mem::take(&mut arm.store.touched);
        if !touched.is_empty() {
            self.update_peerings(arm);
            self.update_machines(arm, &touched);
            self.update_balancers(arm);
        }
    }

    fn update_peerings(&mut self, Arm { store, world, .. }: &Arm) {
        let pairs = store.all(&NETWORK).flat_map(|network| {
            connected_peers(store, network).map(|(peer, _)| (network_id(network), network_id(peer)))
        });
        let before = std::mem::replace(&mut self.peerings, pairs.collect());
        before.difference(&self.peerings).for_each(|(one, other)| world.set_peered(*one, *other, false));
        self.peerings.iter().for_each(|(one, other)| world.set_peered(*one, *other, true));
    }

    fn update_machines(&mut self, Arm { store, world, .. }: &Arm, touched: &BTreeMap<Id, &Kind>) {
        let mut ids: BTreeSet<_> = touched.keys().cloned().collect();
        // An interface bears on its own machine, and the rest of a network on any.
        if touched.values().any(|kind| kind.is_network() && *kind != &INTERFACE) {
            ids.extend(self.machines.keys().cloned());
        }
        ids.extend(touched.keys().flat_map(|id| store.referrers(id)).map(|user| user.id.clone()));
        let hosts: Vec<_> = ids.iter().filter_map(|id| Host::of(store, store.get(id)?)).collect();

        // The dead go first, so that an address is released before its next holder appears.
        let before: BTreeSet<_> = ids.iter().filter_map(|id| self.machines.remove(id)).collect();
        let living: BTreeSet<_> = hosts.iter().map(|host| host.id).collect();
        before.difference(&living).for_each(|id| world.remove_machine(*id));
        self.machines.extend(hosts.iter().map(|host| (host.machine.id.clone(), host.id)));
        let mut filters = Filters::new(store);
        for host in &hosts {
            let outside = [true, false].map(|is_ipv4| Outside::of(store, host.interface, is_ipv4));
            world.set_access_lists(host.id, filters.of(host, &outside));
            world.upsert_machine(machine(host, &outside));
        }
    }

    fn update_balancers(&mut self, Arm { store, world, .. }: &Arm) {
        let mut before = std::mem::take(&mut self.balancers);
        for (id, balancer, front_end) in balancers::front_ends(store) {
            let interfaces = store.referrers(&balancer.id).filter(|user| user.kind == &INTERFACE);
            let machines = interfaces.flat_map(|interface| store.referrers(&interface.id));
            let hosts: Vec<_> = machines.filter_map(|machine| Host::of(store, machine)).collect();
            let world_id = before.remove(&id).unwrap_or_else(|| BalancerId(world.next_id()));
            world.upsert_balancer(balancers::describe(store, &hosts, balancer, front_end, world_id));
            self.balancers.insert(id, world_id);
        }
        before.into_values().for_each(|id| world.remove_balancer(id));
    }
}

fn network_id(network: &Resource) -> NetworkId {
    NetworkId(network.unseen.number)
}

fn machine(host: &Host<'_>, [ipv4, ipv6]: &[Outside; 2]) -> Machine {
    let Host { machine, guest, .. } = host;
    let mut addresses: Vec<_> = host.interface.configurations().iter().filter_map(private_address).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    let kind =
        LinkKind::Virtual(Virtual { network: network_id(host.network), ipv4: ipv4.exposure, ipv6: ipv6.exposure });
    let gigabytes = machine.body.at("/properties/storageProfile/osDisk/diskSizeGB").as_u64().unwrap_or_default();
    Machine {
        id: host.id,
        name: machine.body.text("/properties/osProfile/computerName").to_ascii_lowercase(),
        platform: PROVIDER.to_owned(),
        arch: guest.size.arch(),
        running: guest.running(),
        boots: guest.boots,
        user_data: machine.unseen.custom_data.clone(),
        links: vec![Link { name: "eth0".to_owned(), addresses, kind, default_route: true }],
        disks: vec![Disk::system(if guest.size.is("nvme") { "/dev/nvme0n1" } else { "/dev/sda" }, gigabytes << 30)],
        firewall: None,
    }
}
