//! Machines, as a cloud describes them.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::{Disk, Protocol, World};

/// Unique in the world; see [`World::next_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineId(pub u64);

/// A private network. Several may use the same address range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NetworkId(pub u64);

#[derive(Clone, PartialEq, Eq)]
pub struct Machine {
    pub id: MachineId,
    /// The cloud's name for it, which is also the host name that the platform offers.
    pub name: String,
    /// The Talos platform, such as `hcloud`.
    pub platform: String,
    pub arch: Arch,
    pub running: Running,
    /// The cloud raises this at every power-on, reboot and reset.
    pub boots: u64,
    pub user_data: Option<String>,
    pub links: Vec<Link>,
    pub disks: Vec<Disk>,
    /// Covers public and virtual links. `None` admits everything.
    pub firewall: Option<Firewall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    Amd64,
    Arm64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Running {
    Off,
    /// A rescue system or another OS. The cloud emulator runs its listeners.
    Other,
    /// `version` is a tag such as `v1.14.0`, and `schematic` an Image Factory id.
    Talos {
        version: String,
        schematic: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// Such as `eth0`.
    pub name: String,
    /// Modelled addresses. Public ones stay out of 192.0.2.0/24, which is kept for operators.
    pub addresses: Vec<IpAddr>,
    pub kind: LinkKind,
    pub default_route: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    Public,
    Private { network: NetworkId, gateway: IpAddr },
    Lan(Lan),
    Virtual(Virtual),
}

/// A port of a cloud's virtual network. The firewall judges its neighbours too, and the cloud translates its
/// addresses, so the machine does not know what the Internet calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Virtual {
    pub network: NetworkId,
    pub ipv4: Exposure,
    pub ipv6: Exposure,
}

/// How the Internet sees one address family of a virtual link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    None,
    /// It can call out from this address, which others may share.
    Outbound(IpAddr),
    /// It can also be called there.
    Public(IpAddr),
    /// It is called at one address, and calls out from another.
    Split {
        inbound: IpAddr,
        outbound: IpAddr,
    },
}

/// A segment with no firewall, behind a router that leads to the Internet and to other reachable segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lan {
    pub network: NetworkId,
    /// The gateway's address with the segment's prefix length, such as `192.168.122.1/24`.
    pub ipv4: Option<Ipv4Net>,
    pub ipv6: Option<Ipv6Net>,
    /// Whether anyone outside can dial into it. A NAT network on a remote host is not reachable.
    pub reachable: bool,
}

/// A stateful firewall: it judges who opens a flow, and lets replies pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Firewall {
    /// What no rule admits is dropped.
    pub inbound: Vec<Rule>,
    /// `None` lets everything out.
    pub outbound: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub protocol: Protocol,
    /// Destination ports.
    pub ports: RangeInclusive<u16>,
    /// Sources for an inbound rule, destinations for an outbound one.
    pub peers: Vec<IpNet>,
}

pub(crate) struct PlacedMachine {
    pub(crate) machine: Machine,
    pub(crate) loopback: Ipv4Addr,
    /// By the name of the link.
    pub(crate) shared: BTreeSet<(String, IpAddr)>,
    /// What the cloud sends its way, by the name of the link.
    pub(crate) forwarded: Vec<(String, IpAddr)>,
    killed: bool,
    links_without_dhcp: BTreeSet<String>,
    added_default_routes: BTreeSet<String>,
}

impl World {
    /// Adds a machine, or replaces the one with its id. A new boot undoes [`World::kill`],
    /// [`World::hold`], [`World::set_dhcp`] and [`World::set_default_route`]. Returns its loopback address.
    pub fn upsert_machine(&self, machine: Machine) -> Ipv4Addr {
        let mut state = self.state();
        let loopback = match state.machines.get_mut(&machine.id) {
            Some(placed) if placed.machine == machine => return placed.loopback,
            Some(placed) => {
                if placed.machine.boots != machine.boots {
                    placed.killed = false;
                    placed.shared.clear();
                    placed.links_without_dhcp.clear();
                    placed.added_default_routes.clear();
                }
                placed.machine = machine;
                placed.loopback
            }
            None => {
                let loopback = state.allocate_loopback();
                let (shared, forwarded, links_without_dhcp, added_default_routes) = Default::default();
                let placed = PlacedMachine {
                    machine,
                    loopback,
                    shared,
                    forwarded,
                    killed: false,
                    links_without_dhcp,
                    added_default_routes,
                };
                state.machines.insert(placed.machine.id, placed);
                loopback
            }
        };
        self.0.changes.send_replace(());
        loopback
    }

    pub fn remove_machine(&self, id: MachineId) {
        self.change(|state| {
            state.access_lists.remove(&id);
            state.machines.remove(&id).is_some()
        });
    }

    /// Every machine as its cloud described it, killed ones included, by id.
    pub fn machines(&self) -> Vec<Machine> {
        self.state().machines.values().map(|placed| placed.machine.clone()).collect()
    }

    pub fn machine_ids(&self) -> Vec<MachineId> {
        self.state().machines.keys().copied().collect()
    }

    pub fn machine(&self, id: MachineId) -> Option<Machine> {
        self.state().machines.get(&id).map(|placed| placed.machine.clone())
    }

    /// Where the machine's listeners bind. It stays the same for the machine's life.
    pub fn loopback(&self, id: MachineId) -> Option<Ipv4Addr> {
        self.state().machines.get(&id).map(|placed| placed.loopback)
    }

    /// The machine's links with the addresses that they hold now, after [`World::set_dhcp`].
    pub fn links(&self, id: MachineId) -> Vec<Link> {
        self.state().machines.get(&id).map(PlacedMachine::links).unwrap_or_default()
    }

    /// Without DHCP a link has no IPv4 address. Its IPv6 addresses are static, and stay.
    pub fn set_dhcp(&self, id: MachineId, link: &str, enabled: bool) {
        self.change(|state| match state.machines.get_mut(&id) {
            Some(placed) if enabled => placed.links_without_dhcp.remove(link),
            Some(placed) => placed.links_without_dhcp.insert(link.to_owned()),
            None => false,
        });
    }

    /// Gives a link a default route that the cloud did not. On a private link it leads to the network's NAT, if any.
    pub fn set_default_route(&self, id: MachineId, link: &str, added: bool) {
        self.change(|state| match state.machines.get_mut(&id) {
            Some(placed) if added => placed.added_default_routes.insert(link.to_owned()),
            Some(placed) => placed.added_default_routes.remove(link),
            None => false,
        });
    }

    /// Makes a machine silent until its next boot, while the cloud still lists it as running.
    /// The node emulator sees [`World::is_killed`] and stops the node.
    pub fn kill(&self, id: MachineId) {
        self.change(|state| state.machines.get_mut(&id).map(|placed| placed.killed = true).is_some());
    }

    pub fn is_killed(&self, id: MachineId) -> bool {
        self.state().machines.get(&id).is_some_and(|placed| placed.killed)
    }
}

impl PlacedMachine {
    pub(crate) fn is_up(&self) -> bool {
        !self.killed && self.machine.running != Running::Off
    }

    pub(crate) fn links(&self) -> Vec<Link> {
        let mut links = self.machine.links.clone();
        for link in links.iter_mut().filter(|link| self.links_without_dhcp.contains(&link.name)) {
            link.addresses.retain(IpAddr::is_ipv6);
        }
        links.iter_mut().for_each(|link| link.default_route |= self.added_default_routes.contains(&link.name));
        links
    }

    pub(crate) fn holds_shared(&self, address: IpAddr) -> bool {
        self.shared.iter().any(|(_, held)| *held == address)
    }

    /// With those that others can reach it at.
    pub(crate) fn links_with_shared_addresses(&self) -> Vec<Link> {
        let mut links = self.links();
        for link in &mut links {
            let arriving: Vec<_> = match link.kind {
                LinkKind::Public | LinkKind::Private { .. } => {
                    let can_reply = |to: IpAddr| link.addresses.iter().any(|own| own.is_ipv4() == to.is_ipv4());
                    self.forwarded.iter().filter(|(_, it)| self.holds_shared(*it) && can_reply(*it)).collect()
                }
                LinkKind::Lan(_) | LinkKind::Virtual(_) => self.shared.iter().collect(),
            };
            link.addresses.extend(arriving.into_iter().filter(|(name, _)| *name == link.name).map(|(_, held)| held));
        }
        links
    }
}

impl Link {
    /// `None` for a public link.
    pub fn network(&self) -> Option<NetworkId> {
        match self.kind {
            LinkKind::Public => None,
            LinkKind::Private { network, .. }
            | LinkKind::Lan(Lan { network, .. })
            | LinkKind::Virtual(Virtual { network, .. }) => Some(network),
        }
    }
}

impl Lan {
    /// The gateway of each family, with its prefix length.
    pub fn gateways(&self) -> impl Iterator<Item = IpNet> + use<> {
        self.ipv4.map(IpNet::from).into_iter().chain(self.ipv6.map(IpNet::from))
    }
}

impl Arch {
    /// The name that Talos and Kubernetes use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

/// Leaves out the user data, which holds secrets.
impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine")
            .field("id", &self.id)
            .field("name", &self.name)
            .field("running", &self.running)
            .field("links", &self.links)
            .field("firewall", &self.firewall)
            .finish_non_exhaustive()
    }
}
