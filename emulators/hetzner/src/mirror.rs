//! Keeps the world's machines, balancers, routes and names equal to what the project has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use talos_cloud_emulator_world as world;
use tokio_util::sync::DropGuard;
use world::{Arch, BalancerId, Link, LinkKind, MachineId, NetworkId, Running};

use crate::cloud::Cloud;
use crate::project::Project;
use crate::resources::{Attachment, Balancer, Boot, Direction, Disk, Family, Network, Protocol, Rule, Server, Service};
use crate::table::{Entry, Id};
use crate::{PLATFORM, assumed, rescue};

/// What the Internet calls a NAT gateway that is only assumed.
const ASSUMED_GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 201, 1);

#[derive(Default)]
pub struct Mirror {
    servers: BTreeSet<Id>,
    balancers: BTreeSet<Id>,
    /// By server and boot. Dropping the guard closes the SSH port and its sessions.
    rescue_systems: BTreeMap<(Id, u64), DropGuard>,
}

impl Mirror {
    pub fn update(&mut self, project: &Project, cloud: &Cloud) {
        // Removals go first, since a new resource may have been given a released address.
        let world = &project.world;
        for id in self.servers.extract_if(.., |id| project.servers.get(*id).is_err()) {
            world.remove_machine(MachineId(id));
        }
        for id in self.balancers.extract_if(.., |id| project.balancers.get(*id).is_err()) {
            world.remove_balancer(BalancerId(id));
        }

        let mut earlier = std::mem::take(&mut self.rescue_systems);
        for server in project.servers.iter() {
            self.servers.insert(server.id);
            let loopback = world.upsert_machine(machine(server, project));
            world.set_forwarded(MachineId(server.id), forwarded(server, project));
            if let Some(Boot::Rescue { keys }) = &server.boot {
                let boot = (server.id, server.boots);
                let start = || rescue::start(project, cloud.clone(), server.id, loopback, keys.clone());
                self.rescue_systems.insert(boot, earlier.remove(&boot).unwrap_or_else(start));
            }
        }
        for entry in project.balancers.iter() {
            self.balancers.insert(entry.id);
            world.upsert_balancer(balancer(entry, project));
        }
        for network in project.networks.iter() {
            world.set_nat(NetworkId(network.id), nat(network, project));
        }
        for ip in project.floating_ips.iter() {
            world.share(ip.host);
        }
        world.set_records(records(project).chain(assumed::records(project)));
    }
}

fn machine(server: &Entry<Server>, project: &Project) -> world::Machine {
    let running = match (&server.boot, &server.disk) {
        (None, _) => Running::Off,
        (Some(Boot::Disk), Disk::Talos(image)) => {
            Running::Talos { version: image.version.clone(), schematic: image.schematic.clone() }
        }
        (Some(_), _) => Running::Other,
    };
    world::Machine {
        id: MachineId(server.id),
        name: server.name.clone(),
        platform: PLATFORM.to_owned(),
        arch: arch(server),
        running,
        boots: server.boots,
        user_data: server.user_data.clone(),
        links: links(server, project),
        disks: vec![world::Disk::system("/dev/sda", 80_000_000_000)],
        firewall: firewall(server.id, project),
    }
}

pub fn arch(server: &Server) -> Arch {
    if server.server_type.architecture() == "arm" { Arch::Arm64 } else { Arch::Amd64 }
}

/// The public link is `eth0`. Without one, the first private link takes that name.
fn links(server: &Entry<Server>, project: &Project) -> Vec<Link> {
    let public = || (LinkKind::Public, project.public_ips(server.id).map(|ip| ip.host).collect());
    let private = |place: &Attachment| {
        let gateway = project.networks.get(place.network).ok()?.gateway().into();
        Some((LinkKind::Private { network: NetworkId(place.network), gateway }, vec![place.ip.into()]))
    };
    let links = server.is_public().then(public).into_iter().chain(server.attached().filter_map(private));
    let name = |(index, (kind, addresses))| Link {
        name: format!("eth{index}"),
        addresses,
        kind,
        default_route: kind == LinkKind::Public,
    };
    links.enumerate().map(name).collect()
}

/// The server's floating and alias addresses, each with the link at which it arrives.
fn forwarded(server: &Entry<Server>, project: &Project) -> Vec<(String, IpAddr)> {
    let floating = project.floating_ips.iter().filter(|ip| ip.server == Some(server.id)).map(|ip| (0, ip.host));
    let private = (usize::from(server.is_public())..).zip(server.attached());
    let aliases = private.flat_map(|(index, place)| place.aliases.iter().map(move |alias| (index, (*alias).into())));
    floating.chain(aliases).map(|(index, address)| (format!("eth{index}"), address)).collect()
}

/// The public address of the network's default gateway. Any running distribution is taken to be set up as one.
fn nat(network: &Entry<Network>, project: &Project) -> Option<IpAddr> {
    let gateway = network.default_gateway()?;
    let is_gateway = |place: &Attachment| place.network == network.id && place.ip == gateway;
    match project.servers.iter().find(|server| server.attached().any(is_gateway)) {
        Some(server) if server.boot.is_none() || server.disk != Disk::Linux => None,
        Some(server) => project.public_ip(server.id, Family::V4).map(|ip| ip.host),
        None => project.assumed.gateways.contains(&gateway).then_some(ASSUMED_GATEWAY.into()),
    }
}

fn records(project: &Project) -> impl Iterator<Item = (String, Vec<IpAddr>)> {
    project.rrsets.iter().filter(|set| set.holds_addresses()).filter_map(|set| {
        let addresses = set.values().filter_map(|value| value.parse().ok()).collect();
        Some((set.host(&project.zones.get(set.zone).ok()?.name), addresses))
    })
}

fn firewall(server: Id, project: &Project) -> Option<world::Firewall> {
    let firewalls: Vec<_> = project.firewalls.iter().filter(|firewall| firewall.protects(server)).collect();
    let rules = |direction| firewalls.iter().flat_map(|it| &it.rules).filter(move |rule| rule.direction == direction);
    (!firewalls.is_empty()).then(|| world::Firewall {
        inbound: rules(Direction::In).filter_map(rule).collect(),
        outbound: rules(Direction::Out).next().map(|_| rules(Direction::Out).filter_map(rule).collect()),
    })
}

fn rule(rule: &Rule) -> Option<world::Rule> {
    let protocol = match rule.protocol {
        Protocol::Tcp => world::Protocol::Tcp,
        Protocol::Udp => world::Protocol::Udp,
        Protocol::Icmp | Protocol::Esp | Protocol::Gre => return None,
    };
    Some(world::Rule { protocol, ports: rule.ports()?, peers: rule.peers().to_vec() })
}

fn balancer(balancer: &Entry<Balancer>, project: &Project) -> world::Balancer {
    let private = |at: &Attachment| world::PrivateAddress { network: NetworkId(at.network), address: at.ip.into() };
    let backend = |(id, use_private_ip)| world::Backend { machine: MachineId(id), use_private_ip };
    world::Balancer {
        id: BalancerId(balancer.id),
        public_addresses: project.public_ips(balancer.id).filter(|_| balancer.public).map(|ip| ip.host).collect(),
        private: balancer.attached().map(private),
        // No emulated backend speaks the PROXY protocol, so a service that sends it cannot work.
        services: balancer.services.iter().filter(|service| !service.proxyprotocol).map(service).collect(),
        backends: balancer.backends(project).take(balancer.balancer_type.targets).map(backend).collect(),
        firewall: None,
    }
}

fn service(service: &Service) -> world::Service {
    world::Service {
        listen_port: service.listen_port.get(),
        destination_port: service.destination_port.get(),
        check: match &service.health_check.http {
            None => world::Check::Tcp,
            Some(http) if http.tls => world::Check::Https,
            Some(http) => world::Check::Http { path: http.path.clone() },
        },
        check_port: service.health_check.port.get(),
        only: None,
        preserves_source: false,
        hairpins: false,
    }
}
