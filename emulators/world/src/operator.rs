//! How someone outside the clouds reaches the world: a SOCKS5 proxy (RFC 1928) for each caller address. It takes HTTP's
//! CONNECT too, which is all that `talosctl --insecure` speaks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::Router;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::world::lock;
use crate::{Source, World};

/// The caller's address unless a test or the user's file names another.
pub const DEFAULT_OPERATOR: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 10));

const SOCKS5: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const NO_ACCEPTABLE_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const MAX_HEAD_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
enum Reply {
    Succeeded = 0,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    CommandNotSupported = 7,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Caller {
    address: IpAddr,
    /// The prefix of the one visit whose VPN it uses.
    visit: Option<String>,
}

/// The entry points of one caller.
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    /// A SOCKS5 proxy. Loopback addresses and `localhost` pass through, other addresses and the names of
    /// [`World::resolve_all`] get the verdict of [`World::route`], and other names are refused. Nothing leaves loopback.
    pub proxy: SocketAddr,
    /// An HTTP server that answers `GET /` with the caller's address.
    pub echo: SocketAddr,
}

impl World {
    /// The entry points for a caller at `address`, started on first use.
    pub fn operator(&self, address: IpAddr) -> io::Result<Operator> {
        self.entry_points(Caller { address, visit: None })
    }

    /// The same for work on one [visit](World::visit). Its VPN leads to no other network with the same range.
    pub fn operator_of(&self, prefix: &str, address: IpAddr) -> io::Result<Operator> {
        let visit = self.state().is_over_vpn(prefix).then(|| prefix.to_owned());
        self.entry_points(Caller { address, visit })
    }

    fn entry_points(&self, caller: Caller) -> io::Result<Operator> {
        let mut operators = lock(&self.0.operators);
        if let Some(operator) = operators.get(&caller) {
            return Ok(*operator);
        }
        let listener = crate::http::bind()?;
        let echo = self.serve(Router::new().route("/", get(format!("{}\n", caller.address))))?;
        let operator = Operator { proxy: listener.local_addr()?, echo };
        self.spawn(accept(self.clone(), caller.clone(), listener));
        operators.insert(caller, operator);
        Ok(operator)
    }

    fn source(&self, Caller { address, visit }: &Caller) -> Source {
        let network = visit.as_ref().and_then(|prefix| self.state().network_of(prefix));
        network.map_or(Source::Operator(*address), |network| Source::Visitor(*address, network))
    }
}

async fn accept(world: World, caller: Caller, mut listener: TcpListener) {
    loop {
        let (client, _) = axum::serve::Listener::accept(&mut listener).await;
        let session = proxy(world.clone(), world.source(&caller), client);
        world.spawn(async { drop(session.await) });
    }
}

async fn proxy(world: World, caller: Source, mut client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    if client.read_u8().await? != SOCKS5 {
        return tunnel(&world, caller, client).await;
    }
    greet(&mut client).await?;
    let destination = match read_request(&world, &mut client).await? {
        Ok(destination) => destination,
        Err(refusal) => return reply(&mut client, refusal).await,
    };
    let server = tokio::select! {
        server = connect(&world, caller, &destination) => server,
        () = hang_up(&client) => return Ok(()),
    };
    let Ok(mut server) = server else { return reply(&mut client, Reply::ConnectionRefused).await };
    reply(&mut client, Reply::Succeeded).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// The request's first letter has been read.
async fn tunnel(world: &World, caller: Source, mut client: TcpStream) -> io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
        if head.len() > MAX_HEAD_BYTES || head.iter().zip(b"ONNECT ").any(|(is, expected)| is != expected) {
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
    let head = String::from_utf8_lossy(&head);
    let target = head.split(' ').nth(1).and_then(|target| target.rsplit_once(':'));
    let target = target.and_then(|(host, port)| Some((world.resolve_all(host), port.parse().ok()?)));
    let (addresses, port) = target.ok_or(io::ErrorKind::InvalidData)?;
    let destination: Vec<_> = addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect();
    let Ok(mut server) = connect(world, caller, &destination).await else {
        return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\n\r\n").await;
    };
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn connect(world: &World, caller: Source, destination: &[SocketAddr]) -> io::Result<TcpStream> {
    if !destination.iter().all(|address| address.ip().is_loopback()) {
        return world.dial_any(caller, destination).await;
    }
    let server = TcpStream::connect(destination).await?;
    server.set_nodelay(true)?;
    Ok(server)
}

/// Returns when a client stops waiting for its reply.
async fn hang_up(client: &TcpStream) {
    if let Ok(1..) = client.peek(&mut [0]).await {
        std::future::pending().await
    }
}

async fn greet(client: &mut TcpStream) -> io::Result<()> {
    if !read_counted(client).await?.contains(&NO_AUTHENTICATION) {
        client.write_all(&[SOCKS5, NO_ACCEPTABLE_METHOD]).await?;
        return Err(io::ErrorKind::Unsupported.into());
    }
    client.write_all(&[SOCKS5, NO_AUTHENTICATION]).await
}

async fn read_request(world: &World, client: &mut TcpStream) -> io::Result<Result<Vec<SocketAddr>, Reply>> {
    let [_version, command, _reserved, address_type] = client.read_u32().await?.to_be_bytes();
    let addresses = match address_type {
        IPV4 => vec![IpAddr::from(client.read_u32().await?.to_be_bytes())],
        IPV6 => vec![IpAddr::from(client.read_u128().await?.to_be_bytes())],
        NAME => world.resolve_all(&String::from_utf8_lossy(&read_counted(client).await?)),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    let port = client.read_u16().await?;
    Ok(match addresses[..] {
        _ if command != CONNECT => Err(Reply::CommandNotSupported),
        [] => Err(Reply::HostUnreachable),
        _ => Ok(addresses.iter().map(|address| SocketAddr::new(*address, port)).collect()),
    })
}

async fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn reply(client: &mut TcpStream, reply: Reply) -> io::Result<()> {
    client.write_all(&[SOCKS5, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}
