//! Load balancers: real listeners that check their backends and forward TCP.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::network::loopback_port;
use crate::{Firewall, Link, LinkKind, MachineId, NetworkId, Running, Source, World};

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
const CHECK_TIMEOUT: Duration = Duration::from_millis(500);
const PASSES_UNTIL_HEALTHY: u32 = 3;

/// Unique in the world; see [`World::next_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BalancerId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Balancer {
    pub id: BalancerId,
    /// Empty while its public interface is off.
    pub public_addresses: Vec<IpAddr>,
    /// On a private network or a LAN.
    pub private: Option<PrivateAddress>,
    pub services: Vec<Service>,
    /// With label selectors resolved: upsert again when they match other machines.
    pub backends: Vec<Backend>,
    /// Judges all of its flows, private ones too. `None` admits everything.
    pub firewall: Option<Firewall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrivateAddress {
    pub network: NetworkId,
    pub address: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub listen_port: u16,
    pub destination_port: u16,
    pub check: Check,
    pub check_port: u16,
    /// Narrows the balancer's backends for this service.
    pub only: Option<Vec<MachineId>>,
    /// Backends see the caller's address, so their firewalls judge it.
    pub preserves_source: bool,
    /// Whether a backend's own call gets through although the source is preserved.
    pub hairpins: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Tcp,
    /// Passes on a 2xx or 3xx reply.
    Http {
        path: String,
    },
    /// Passes when TCP does, except on Talos 1.14 and later, whose API server takes only TLS 1.3.
    Https,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend {
    pub machine: MachineId,
    /// Otherwise the balancer dials the machine's public IPv4 address, and meets its firewall.
    pub use_private_ip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// Not checked yet.
    Unknown,
    Healthy,
    Unhealthy,
}

pub(crate) struct PlacedBalancer {
    pub(crate) balancer: Balancer,
    pub(crate) loopback: Ipv4Addr,
    /// By listen port.
    frontends: BTreeMap<u16, Frontend>,
}

struct Frontend {
    passes_in_a_row: BTreeMap<MachineId, u32>,
    connections: usize,
    _stop: DropGuard,
}

impl World {
    /// Adds a balancer, or replaces the one with its id. Services that stay keep their connections.
    pub fn upsert_balancer(&self, balancer: Balancer) {
        self.change(|state| {
            let id = balancer.id;
            let (loopback, mut frontends, changed) = match state.balancers.remove(&id) {
                Some(old) => (old.loopback, old.frontends, old.balancer != balancer),
                None => (state.allocate_loopback(), BTreeMap::new(), true),
            };
            frontends.retain(|port, _| balancer.service(*port).is_some());
            for &Service { listen_port, .. } in &balancer.services {
                frontends.entry(listen_port).or_insert_with(|| self.open(id, loopback, listen_port));
            }
            state.balancers.insert(id, PlacedBalancer { balancer, loopback, frontends });
            changed
        });
    }

    pub fn remove_balancer(&self, id: BalancerId) {
        self.change(|state| state.balancers.remove(&id).is_some());
    }

    pub fn balancers(&self) -> Vec<Balancer> {
        self.state().balancers.values().map(|placed| placed.balancer.clone()).collect()
    }

    /// What the check of the service on `listen_port` says about a backend.
    pub fn backend_health(&self, id: BalancerId, listen_port: u16, machine: MachineId) -> Health {
        let state = self.state();
        let frontend = state.balancers.get(&id).and_then(|placed| placed.frontends.get(&listen_port));
        match frontend.and_then(|frontend| frontend.passes_in_a_row.get(&machine)) {
            None => Health::Unknown,
            Some(PASSES_UNTIL_HEALTHY..) => Health::Healthy,
            Some(_) => Health::Unhealthy,
        }
    }

    fn open(&self, id: BalancerId, loopback: Ipv4Addr, number: u16) -> Frontend {
        let address = SocketAddr::from((loopback, loopback_port(number)));
        let stop = self.shutdown_token();
        let port = Port { world: self.clone(), id, number };
        tokio::spawn(stop.clone().run_until_cancelled_owned(port.clone().check_forever()));
        match crate::http::listen(address) {
            Ok(listener) => drop(tokio::spawn(port.accept(listener, stop.clone()))),
            Err(error) => tracing::warn!(%address, %error, "a load balancer cannot listen"),
        }
        Frontend { passes_in_a_row: BTreeMap::new(), connections: 0, _stop: stop.drop_guard() }
    }
}

impl Service {
    /// A service that uses one port for everything, and every backend.
    pub fn new(port: u16, check: Check) -> Self {
        Self {
            listen_port: port,
            destination_port: port,
            check,
            check_port: port,
            only: None,
            preserves_source: false,
            hairpins: false,
        }
    }
}

impl Balancer {
    pub(crate) fn backends_of<'a>(&'a self, service: &'a Service) -> impl Iterator<Item = Backend> {
        let is_used = |backend: &Backend| service.only.as_ref().is_none_or(|only| only.contains(&backend.machine));
        self.backends.iter().copied().filter(is_used)
    }

    pub(crate) fn service(&self, listen_port: u16) -> Option<&Service> {
        self.services.iter().find(|service| service.listen_port == listen_port)
    }

    pub(crate) fn links(&self) -> Vec<Link> {
        let link = |kind, addresses| Link { name: String::new(), addresses, kind, default_route: true };
        let private = self.private.map(|PrivateAddress { network, address }| {
            link(LinkKind::Private { network, gateway: address }, vec![address])
        });
        [link(LinkKind::Public, self.public_addresses.clone())].into_iter().chain(private).collect()
    }
}

/// One service of one balancer, as its tasks see it.
#[derive(Clone)]
struct Port {
    world: World,
    id: BalancerId,
    number: u16,
}

impl Port {
    async fn accept(self, mut listener: TcpListener, stop: CancellationToken) {
        while let Some((client, _)) = stop.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await {
            tokio::spawn(stop.clone().run_until_cancelled_owned(self.clone().forward(client)));
        }
    }

    async fn forward(self, mut client: TcpStream) {
        let backend = async {
            let (backend, port) = self.next_healthy_backend()?;
            self.connect(backend, port).await
        };
        match backend.await {
            Some(mut backend) => {
                client.set_nodelay(true).ok();
                tokio::io::copy_bidirectional(&mut client, &mut backend).await.ok();
            }
            None => drop(client.set_zero_linger()),
        }
    }

    fn next_healthy_backend(&self) -> Option<(Backend, u16)> {
        let (service, mut backends) = self.settings()?;
        backends.retain(|backend| self.world.backend_health(self.id, self.number, backend.machine) == Health::Healthy);
        let turn = self.with_frontend(|frontend| {
            frontend.connections += 1;
            frontend.connections
        })?;
        Some((*backends.get(turn.checked_rem(backends.len())?)?, service.destination_port))
    }

    async fn check_forever(self) {
        loop {
            sleep(CHECK_INTERVAL).await;
            let Some((service, backends)) = self.settings() else { continue };
            let results =
                futures::future::join_all(backends.iter().map(|backend| self.check(&service, *backend))).await;
            self.with_frontend(|frontend| {
                let before = std::mem::take(&mut frontend.passes_in_a_row);
                for (Backend { machine, .. }, passed) in backends.iter().zip(results) {
                    let passes = if passed { before.get(machine).map_or(1, |n| n.saturating_add(1)) } else { 0 };
                    frontend.passes_in_a_row.insert(*machine, passes);
                }
            });
        }
    }

    async fn check(&self, service: &Service, backend: Backend) -> bool {
        let Some(stream) = self.connect(backend, service.check_port).await else { return false };
        match &service.check {
            Check::Tcp => true,
            Check::Http { path } => matches!(timeout(CHECK_TIMEOUT, answers_get(stream, path)).await, Ok(Ok(true))),
            Check::Https => self.world.machine(backend.machine).is_some_and(|machine| takes_tls_1_2(&machine.running)),
        }
    }

    async fn connect(&self, backend: Backend, port: u16) -> Option<TcpStream> {
        let wanted = match backend.use_private_ip {
            true => Some(self.world.state().balancers.get(&self.id)?.balancer.private?.network),
            false => None,
        };
        let links = self.world.machine(backend.machine)?.links;
        let link = links.into_iter().find(|link| link.network() == wanted)?;
        let address = SocketAddr::new(link.addresses.into_iter().min_by_key(IpAddr::is_ipv6)?, port);
        timeout(CHECK_TIMEOUT, self.world.dial(Source::Balancer(self.id), address)).await.ok()?.ok()
    }

    fn settings(&self) -> Option<(Service, Vec<Backend>)> {
        let state = self.world.state();
        let balancer = &state.balancers.get(&self.id)?.balancer;
        let service = balancer.service(self.number)?;
        Some((service.clone(), balancer.backends_of(service).collect()))
    }

    fn with_frontend<T>(&self, edit: impl FnOnce(&mut Frontend) -> T) -> Option<T> {
        self.world.state().balancers.get_mut(&self.id)?.frontends.get_mut(&self.number).map(edit)
    }
}

async fn answers_get(mut stream: TcpStream, path: &str) -> std::io::Result<bool> {
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut start = [0; "HTTP/1.0 2".len()];
    stream.read_exact(&mut start).await?;
    Ok(start.starts_with(b"HTTP/") && matches!(start.last(), Some(b'2' | b'3')))
}

fn takes_tls_1_2(running: &Running) -> bool {
    match running {
        Running::Talos { version, .. } => crate::factory::minor(version).is_some_and(|minor| minor < 14),
        _ => true,
    }
}
