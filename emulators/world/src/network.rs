//! The verdict that a flow gets from links, addresses and firewalls.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use tokio::net::TcpStream;

use crate::access::passes;
use crate::balancer::PlacedBalancer;
use crate::machine::PlacedMachine;
use crate::world::State;
use crate::{AccessList, BalancerId, Exposure, Firewall, Lan, Link, LinkKind, MachineId, NetworkId, Rule, World};

/// Where a machine's listener for modelled port 22 binds: the real one needs root, and may be the host's own sshd.
pub const SSH_LOOPBACK_PORT: u16 = loopback_port(22);

/// Where the listener for a modelled port binds: on that port, unless it would need root.
pub const fn loopback_port(modelled: u16) -> u16 {
    if modelled < 1024 { modelled + 10_000 } else { modelled }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// Who opens a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Someone on the Internet with this one public address, who also has a route to every reachable LAN, and to
    /// the networks that [`World::visit`] opens.
    Operator(IpAddr),
    /// The same, but with a VPN to this network alone.
    Visitor(IpAddr, NetworkId),
    Machine(MachineId),
    Balancer(BalancerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Machine(MachineId),
    Balancer(BalancerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The packets arrive. Whether anything listens at `loopback` is another matter.
    Delivered { target: Target, loopback: SocketAddr },
    /// No answer: a firewall, a machine that is down, or an address that nobody in reach holds.
    Dropped,
    /// An error at once: the source has no route, or a balancer has no service on that port.
    Refused,
}

/// A machine or balancer that is up, as the network sees it.
struct Host<'a> {
    target: Target,
    loopback: Ipv4Addr,
    links: Vec<Link>,
    firewall: Option<&'a Firewall>,
    access_lists: &'a [AccessList],
}

impl World {
    /// Judges a flow to a modelled address. A machine always reaches itself, also at 127.0.0.1.
    pub fn route(&self, from: Source, to: SocketAddr, protocol: Protocol) -> Verdict {
        let to = SocketAddr::new(to.ip().to_canonical(), to.port());
        let state = self.state();
        match from {
            Source::Operator(address) => state.entering(address, state.networks_over_vpn(), to, protocol),
            Source::Visitor(address, network) => state.entering(address, [network].into_iter(), to, protocol),
            Source::Machine(id) => state.leaving(Target::Machine(id), to, protocol),
            Source::Balancer(id) => state.leaving(Target::Balancer(id), to, protocol),
        }
    }

    /// Opens a TCP connection along [`World::route`]. A dropped one never returns: set a timeout.
    /// Like a repeated SYN, it gets through once the network lets it.
    pub async fn dial(&self, from: Source, to: SocketAddr) -> io::Result<TcpStream> {
        self.dial_any(from, &[to]).await
    }

    /// Like [`World::dial`], to the first of a name's addresses that answers.
    pub(crate) async fn dial_any(&self, from: Source, addresses: &[SocketAddr]) -> io::Result<TcpStream> {
        let mut changes = self.subscribe();
        loop {
            let (mut refusal, mut was_dropped) = (None, false);
            for to in addresses {
                match self.route(from, *to, Protocol::Tcp) {
                    Verdict::Delivered { loopback, .. } => match TcpStream::connect(loopback).await {
                        Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
                        Err(error) => refusal = Some(error),
                    },
                    Verdict::Refused => {}
                    Verdict::Dropped => was_dropped = true,
                }
            }
            if refusal.is_some() || !was_dropped {
                return Err(refusal.unwrap_or_else(|| io::ErrorKind::ConnectionRefused.into()));
            }
            changes.changed().await.map_err(io::Error::other)?;
        }
    }

    /// Gives a private network a way out, from this public address, or takes it away.
    pub fn set_nat(&self, network: NetworkId, address: Option<IpAddr>) {
        self.change(|state| match address {
            Some(address) => state.nats.insert(network, address) != Some(address),
            None => state.nats.remove(&network).is_some(),
        });
    }

    /// Whether the machine can reach any server on the Internet at this port. IPv6 on a public link is not enough:
    /// Talos's default resolvers and its registry have only IPv4.
    pub fn has_egress(&self, id: MachineId, protocol: Protocol, port: u16) -> bool {
        let state = self.state();
        let Some(host) = state.host(Target::Machine(id)) else { return false };
        let mut direct = host.internet_addresses().filter(|own| own.is_ipv4() || !host.holds(*own, is_public));
        let gets_out = |own: IpAddr| {
            host.lets_out(protocol, port, |peers| peers.prefix_len() == 0 && peers.addr().is_ipv4() == own.is_ipv4())
        };
        direct.any(gets_out) || state.nat_of(&host).is_some()
    }

    /// The loopback address behind a modelled one that is public, shared or on a reachable LAN, whatever the firewall says.
    pub fn loopback_of(&self, public: IpAddr) -> Option<Ipv4Addr> {
        let state = self.state();
        let holds = |links: &[Link]| {
            let is_on_lan = |link: &Link| link.addresses.contains(&public) && state.is_on_reachable_lan(link);
            links.iter().any(|link| is_called(link, public) || is_on_lan(link))
        };
        let machines = state.machines.values().filter(|placed| holds(&placed.machine.links));
        let balancers = state.balancers.values().filter(|placed| holds(&placed.balancer.links()));
        let found = machines.map(|placed| placed.loopback).chain(balancers.map(|placed| placed.loopback)).next();
        found.or_else(|| state.shared.get(&public).copied())
    }
}

impl State {
    fn entering(
        &self,
        from: IpAddr,
        vpn: impl Iterator<Item = NetworkId>,
        to: SocketAddr,
        protocol: Protocol,
    ) -> Verdict {
        self.over_lan(to, protocol).or_else(|| self.over_vpn(from, vpn, to, protocol)).unwrap_or_else(|| {
            let has_route = from.is_ipv4() == to.is_ipv4() || self.is_in_reachable_lan(to.ip());
            if has_route { self.over_internet(from, to, protocol) } else { Verdict::Refused }
        })
    }

    fn leaving(&self, source: Target, to: SocketAddr, protocol: Protocol) -> Verdict {
        let Some(source) = self.host(source) else { return Verdict::Dropped };
        let shares = |id| self.machines.get(&id).is_some_and(|placed| placed.holds_shared(to.ip()));
        if to.ip().is_loopback()
            || matches!(source.target, Target::Machine(id) if shares(id))
            || source.holds(to.ip(), |_| true)
        {
            return self.deliver(&source, to, protocol);
        }

        let same_family = |address: &IpAddr| address.is_ipv4() == to.is_ipv4();
        let networks: Vec<_> = source
            .links
            .iter()
            .filter(|link| link.addresses.iter().any(same_family))
            .filter_map(Link::network)
            .collect();
        let joins = |link: &Link, network| link.network().is_some_and(|own| self.are_joined(own, network));
        let is_shared = |link: &Link| networks.iter().any(|network| joins(link, *network));
        if let Some(neighbour) = self.hosts_at(to.ip()).find(|host| host.holds(to.ip(), is_shared)) {
            let leads_there = |link: &&Link| neighbour.links.iter().filter_map(Link::network).any(|it| joins(link, it));
            let own = source.links.iter().filter(leads_there).flat_map(|link| link.addresses.clone()).find(same_family);
            let gets_out =
                !source.judges_neighbours() || source.lets_out(protocol, to.port(), |it| it.contains(&to.ip()));
            let gets_in = |own: &IpAddr| !neighbour.judges_neighbours() || self.takes(&neighbour, *own, to, protocol);
            return match own.filter(gets_in) {
                Some(_) if gets_out => self.deliver(&neighbour, to, protocol),
                _ => Verdict::Dropped,
            };
        }

        match source.internet_addresses().find(same_family) {
            Some(own) if source.lets_out(protocol, to.port(), |peers| peers.contains(&to.ip())) => {
                let routed = source.links.iter().any(is_lan).then(|| self.over_lan(to, protocol)).flatten();
                routed.unwrap_or_else(|| self.over_internet(own, to, protocol))
            }
            Some(_) => Verdict::Dropped,
            None if networks.is_empty() => Verdict::Refused,
            None => self
                .nat_of(&source)
                .filter(same_family)
                .map_or(Verdict::Dropped, |own| self.over_internet(own, to, protocol)),
        }
    }

    /// The address that a machine with no public IPv4 calls out from. Its own firewall has no say in that.
    fn nat_of(&self, host: &Host<'_>) -> Option<IpAddr> {
        let is_private = matches!(host.target, Target::Machine(_)) && !host.internet_addresses().any(|it| it.is_ipv4());
        let routed = host.links.iter().filter(|link| is_private && link.default_route && !link.addresses.is_empty());
        routed.filter_map(Link::network).find_map(|network| self.nats.get(&network).copied())
    }

    /// The caller keeps its address, for the firewalls that judge neighbours.
    fn over_vpn(
        &self,
        from: IpAddr,
        mut vpn: impl Iterator<Item = NetworkId>,
        to: SocketAddr,
        protocol: Protocol,
    ) -> Option<Verdict> {
        let host = vpn.find_map(|network| {
            let is_inside = |link: &Link| link.network().is_some_and(|own| self.are_joined(own, network));
            self.hosts_at(to.ip()).find(|host| host.holds(to.ip(), is_inside))
        })?;
        let gets_in = !host.judges_neighbours() || self.takes(&host, from, to, protocol);
        Some(if gets_in { self.deliver(&host, to, protocol) } else { Verdict::Dropped })
    }

    fn over_lan(&self, to: SocketAddr, protocol: Protocol) -> Option<Verdict> {
        let host = self.hosts_at(to.ip()).find(|host| host.holds(to.ip(), |link| self.is_on_reachable_lan(link)))?;
        Some(self.deliver(&host, to, protocol))
    }

    fn reachable_lans(&self) -> impl Iterator<Item = Lan> {
        self.machines.values().flat_map(|placed| &placed.machine.links).filter_map(|link| match link.kind {
            LinkKind::Lan(lan) if lan.reachable => Some(lan),
            _ => None,
        })
    }

    fn is_on_reachable_lan(&self, link: &Link) -> bool {
        link.network().is_some_and(|network| self.reachable_lans().any(|lan| lan.network == network))
    }

    fn is_in_reachable_lan(&self, address: IpAddr) -> bool {
        self.reachable_lans().flat_map(|lan| lan.gateways()).any(|prefix| prefix.contains(&address))
    }

    fn over_internet(&self, from: IpAddr, to: SocketAddr, protocol: Protocol) -> Verdict {
        match self.hosts_at(to.ip()).find(|host| host.links.iter().any(|link| is_called(link, to.ip()))) {
            Some(host) if self.takes(&host, from, to, protocol) => self.deliver(&host, to, protocol),
            _ => Verdict::Dropped,
        }
    }

    /// Whether the host's firewall admits a caller, and a balancer's backends could answer it.
    fn takes(&self, host: &Host<'_>, from: IpAddr, to: SocketAddr, protocol: Protocol) -> bool {
        host.lets_in(protocol, to.port(), from) && self.backends_answer(host.target, from, to.port()).unwrap_or(true)
    }

    /// `None` unless a balancer shows the caller's address to its backends.
    fn backends_answer(&self, target: Target, from: IpAddr, port: u16) -> Option<bool> {
        let Target::Balancer(id) = target else { return None };
        let balancer = &self.balancers.get(&id)?.balancer;
        let service = balancer.service(port).filter(|service| service.preserves_source)?;
        Some(balancer.backends_of(service).filter_map(|it| self.host(Target::Machine(it.machine))).all(|backend| {
            let is_caller = backend.links.iter().any(|link| link.addresses.contains(&from) || is_called(link, from));
            (service.hairpins || !is_caller) && backend.lets_in(Protocol::Tcp, service.destination_port, from)
        }))
    }

    fn deliver(&self, host: &Host<'_>, to: SocketAddr, protocol: Protocol) -> Verdict {
        if let Target::Balancer(id) = host.target {
            let service = self.balancers.get(&id).and_then(|placed| placed.balancer.service(to.port()));
            if protocol != Protocol::Tcp || service.is_none() {
                return Verdict::Refused;
            }
        }
        Verdict::Delivered { target: host.target, loopback: (host.loopback, loopback_port(to.port())).into() }
    }

    fn host(&self, target: Target) -> Option<Host<'_>> {
        match target {
            Target::Machine(id) => self.machine_host(self.machines.get(&id)?),
            Target::Balancer(id) => self.balancers.get(&id).map(balancer_host),
        }
    }

    /// Those that may answer at an address. Describing every machine for each flow would be most of a large world's work.
    fn hosts_at(&self, address: IpAddr) -> impl Iterator<Item = Host<'_>> {
        let has_it = move |link: &Link| link.addresses.contains(&address) || is_called(link, address);
        let machines = (self.machines.values())
            .filter(move |placed| placed.holds_shared(address) || placed.machine.links.iter().any(has_it));
        machines.filter_map(|placed| self.machine_host(placed)).chain(self.balancers.values().map(balancer_host))
    }

    fn machine_host<'a>(&'a self, placed: &'a PlacedMachine) -> Option<Host<'a>> {
        placed.is_up().then(|| Host {
            target: Target::Machine(placed.machine.id),
            loopback: placed.loopback,
            links: placed.links_with_shared_addresses(),
            firewall: placed.machine.firewall.as_ref(),
            access_lists: self.access_lists.get(&placed.machine.id).map_or(&[], Vec::as_slice),
        })
    }
}

fn balancer_host(placed: &PlacedBalancer) -> Host<'_> {
    Host {
        target: Target::Balancer(placed.balancer.id),
        loopback: placed.loopback,
        links: placed.balancer.links(),
        firewall: placed.balancer.firewall.as_ref(),
        access_lists: &[],
    }
}

impl Host<'_> {
    fn holds(&self, address: IpAddr, on: impl Fn(&Link) -> bool) -> bool {
        self.links.iter().any(|link| on(link) && link.addresses.contains(&address))
    }

    fn internet_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.links.iter().filter(|link| link.default_route).flat_map(|link| match link.kind {
            LinkKind::Public | LinkKind::Lan(_) => link.addresses.clone(),
            LinkKind::Private { .. } => Vec::new(),
            LinkKind::Virtual(_) => link.addresses.iter().filter_map(|own| outside(link, *own)).collect(),
        })
    }

    fn judges_neighbours(&self) -> bool {
        matches!(self.target, Target::Balancer(_))
            || self.links.iter().any(|link| matches!(link.kind, LinkKind::Virtual(_)))
    }

    fn lets_in(&self, protocol: Protocol, port: u16, from: IpAddr) -> bool {
        let is_peer = |peers: &IpNet| peers.contains(&from);
        self.firewall.is_none_or(|firewall| admits(&firewall.inbound, protocol, port, is_peer))
            && self.access_lists.iter().all(|list| passes(&list.inbound, protocol, port, is_peer))
    }

    fn lets_out(&self, protocol: Protocol, port: u16, is_peer: impl Fn(&IpNet) -> bool) -> bool {
        let rules = self.firewall.and_then(|firewall| firewall.outbound.as_ref());
        rules.is_none_or(|rules| admits(rules, protocol, port, &is_peer))
            && self.access_lists.iter().all(|list| passes(&list.outbound, protocol, port, &is_peer))
    }
}

fn admits(rules: &[Rule], protocol: Protocol, port: u16, is_peer: impl Fn(&IpNet) -> bool) -> bool {
    rules.iter().any(|rule| rule.matches(protocol, port, &is_peer))
}

/// Whether a call from the Internet to `address` arrives at this link.
fn is_called(link: &Link, address: IpAddr) -> bool {
    match link.kind {
        LinkKind::Public => link.addresses.contains(&address),
        _ => link.addresses.iter().any(|own| {
            matches!(exposure(link, *own), Exposure::Public(inbound) | Exposure::Split { inbound, .. } if inbound == address)
        }),
    }
}

/// What the Internet calls a virtual link's address.
fn outside(link: &Link, own: IpAddr) -> Option<IpAddr> {
    match exposure(link, own) {
        Exposure::None => None,
        Exposure::Outbound(address) | Exposure::Public(address) | Exposure::Split { outbound: address, .. } => {
            Some(address)
        }
    }
}

fn exposure(link: &Link, own: IpAddr) -> Exposure {
    match link.kind {
        LinkKind::Virtual(port) if own.is_ipv4() => port.ipv4,
        LinkKind::Virtual(port) => port.ipv6,
        _ => Exposure::None,
    }
}

fn is_public(link: &Link) -> bool {
    link.kind == LinkKind::Public
}

fn is_lan(link: &Link) -> bool {
    matches!(link.kind, LinkKind::Lan(_))
}
