//! Addresses that move between machines.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};

use crate::{MachineId, World};

/// Where a shared address's loopback address leads to its holder: the APIs of Kubernetes and Talos.
const PORTS: [u16; 2] = [6443, 50000];

impl World {
    /// The loopback address that leads to whichever machine holds `address`. It stays the same for the world's life.
    pub fn share(&self, address: IpAddr) -> Ipv4Addr {
        let mut state = self.state();
        if let Some(loopback) = state.shared.get(&address) {
            return *loopback;
        }
        let loopback = state.allocate_loopback();
        state.shared.insert(address, loopback);
        for port in PORTS {
            match crate::http::listen((loopback, port).into()) {
                Ok(listener) => self.spawn(accept(self.clone(), (address, port).into(), listener)),
                Err(error) => tracing::warn!(%address, %error, "a shared address cannot listen"),
            }
        }
        loopback
    }

    /// Adds a shared address to a machine's link, until [`World::release`] or its next boot.
    /// [`World::links`] does not list it.
    pub fn hold(&self, id: MachineId, link: &str, address: IpAddr) {
        self.share(address);
        self.change(|state| {
            state.machines.get_mut(&id).is_some_and(|placed| placed.shared.insert((link.to_owned(), address)))
        });
    }

    pub fn release(&self, id: MachineId, link: &str, address: IpAddr) {
        self.change(|state| {
            state.machines.get_mut(&id).is_some_and(|placed| placed.shared.remove(&(link.to_owned(), address)))
        });
    }

    /// Says which shared addresses the cloud sends to a machine, each with the link at which it arrives. A public or
    /// private link gets no others, and these only while the machine [holds](World::hold) them, on any link.
    pub fn set_forwarded(&self, id: MachineId, addresses: Vec<(String, IpAddr)>) {
        self.change(|state| {
            let placed = state.machines.get_mut(&id);
            placed.is_some_and(|placed| std::mem::replace(&mut placed.forwarded, addresses) != placed.forwarded)
        });
    }

    /// The running machine that a shared address leads to. If networks have one each, [`World::visit`] decides.
    pub fn holder(&self, address: IpAddr) -> Option<MachineId> {
        let state = self.state();
        let running = state.machines.values().filter(|placed| placed.is_up() && placed.holds_shared(address));
        let holders = running.filter_map(|placed| {
            let link = placed.links_with_shared_addresses().into_iter().find(|it| it.addresses.contains(&address))?;
            let recency = state.visited_networks().position(|network| link.network() == Some(network));
            Some((recency.unwrap_or(usize::MAX), placed.machine.id))
        });
        holders.min().map(|(_, id)| id)
    }

    /// The shared address that a loopback address stands for.
    pub fn shared_at(&self, loopback: IpAddr) -> Option<IpAddr> {
        self.state().shared.iter().find(|(_, own)| **own == loopback).map(|(address, _)| *address)
    }
}

async fn accept(world: World, shared: SocketAddr, mut listener: TcpListener) {
    loop {
        let (client, _) = axum::serve::Listener::accept(&mut listener).await;
        let session = forward(world.clone(), shared, client);
        world.spawn(async { drop(session.await) });
    }
}

async fn forward(world: World, shared: SocketAddr, mut client: TcpStream) -> std::io::Result<()> {
    let Some(holder) = world.holder(shared.ip()).and_then(|id| world.loopback(id)) else {
        return client.set_zero_linger();
    };
    let mut server = TcpStream::connect((holder, shared.port())).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
