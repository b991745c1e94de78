//! Addresses that move between machines, and host names.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};

use crate::{MachineId, World};

/// The one port at which a shared address's loopback address leads to its holder.
const KUBERNETES_PORT: u16 = 6443;

impl World {
    /// The loopback address that leads to whichever machine holds `address`. It stays the same for the world's life.
    pub fn share(&self, address: IpAddr) -> Ipv4Addr {
        let mut state = self.state();
        if let Some(loopback) = state.shared.get(&address) {
            return *loopback;
        }
        let loopback = state.allocate_loopback();
        state.shared.insert(address, loopback);
        match crate::http::listen((loopback, KUBERNETES_PORT).into()) {
            Ok(listener) => self.spawn(accept(self.clone(), (address, KUBERNETES_PORT).into(), listener)),
            Err(error) => tracing::warn!(%address, %error, "a shared address cannot listen"),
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

    /// The running machine that holds a shared address.
    pub fn holder(&self, address: IpAddr) -> Option<MachineId> {
        let state = self.state();
        let mut running = state.machines.values().filter(|placed| placed.is_up());
        running.find(|placed| placed.shared.iter().any(|(_, held)| *held == address)).map(|placed| placed.machine.id)
    }

    /// Makes a name known to the operator's proxy and to nodes.
    pub fn add_host(&self, name: &str, address: IpAddr) {
        self.change(|state| state.names.insert(name.to_ascii_lowercase(), address) != Some(address));
    }

    /// The modelled address of a host, which is a name or an address. No name is looked up outside the world.
    pub fn resolve(&self, host: &str) -> Option<IpAddr> {
        let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        match host.as_str() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            host => host.parse().ok().or_else(|| self.state().names.get(host).copied()),
        }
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
