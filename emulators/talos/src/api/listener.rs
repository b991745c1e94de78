//! The API's port, in maintenance mode and under a config: gRPC over TLS.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::TryStreamExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use prost::Message;
use talos_cloud_emulator_world::{MachineId, Outcome, Request};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::metadata::MetadataMap;
use tonic::{Status, Streaming};

use super::{Call, MAX_MESSAGE_BYTES, PORT, Reply, proxy, tls, trustd, unknown, wire};
use crate::fleet::{Fleet, lock};
use crate::node::{Node, Service};
use crate::pki::Authority;

/// How long calls may take to finish when maintenance mode ends.
const DRAIN: Duration = Duration::from_millis(500);

/// Makes callers queue until a new machine has booted, as if it had been waiting for them all along.
pub(crate) fn open_early(fleet: &Fleet, id: MachineId) {
    let mut ports = lock(&fleet.early_ports);
    // This fails if the node listens already.
    let socket = fleet.world.loopback(id).and_then(|address| std::net::TcpListener::bind((address, PORT)).ok());
    ports.extend(socket.map(|socket| (id, socket)));
}

/// Returns once the node has a config.
pub(crate) async fn serve_maintenance(node: &Arc<Node>) {
    let mut listener = Listener::bind(node, PORT).await;
    let acceptor =
        || tls::acceptor(&Authority::throwaway()?.server("maintenance-service.talos.dev", &tls::hosts(node))?, None);
    tokio::select! {
        never = listener.accept(acceptor) => match never {},
        _ = node.configured() => {}
    }
    let Listener { socket, closing, connections, .. } = listener;
    drop(socket);
    closing.cancel();
    timeout(node.pace(DRAIN), connections.join_all()).await.ok();
}

pub(crate) async fn serve(node: &Arc<Node>) -> Infallible {
    let (current, mut first) = watch::channel(None);
    let listen = async {
        first.changed().await.ok();
        let mut listener = Listener::bind(node, PORT).await;
        node.report("apid", Service::healthy());
        listener.accept(|| current.borrow().clone().context("no certificate")).await
    };
    tokio::join!(tls::keep_current(node, &current), listen).0
}

/// Dropping it cuts its connections.
pub(super) struct Listener {
    node: Arc<Node>,
    socket: TcpListener,
    closing: CancellationToken,
    connections: JoinSet<()>,
}

impl Listener {
    pub async fn bind(node: &Arc<Node>, port: u16) -> Self {
        let socket = loop {
            let early = lock(&node.fleet.early_ports).remove(&node.machine.id);
            let socket = early.map_or_else(|| std::net::TcpListener::bind((node.listen_address(), port)), Ok);
            match socket.and_then(|socket| socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket))) {
                Ok(socket) => break socket,
                Err(error) => tracing::warn!(node = node.machine.name, "cannot listen on port {port}: {error}"),
            }
            sleep(Duration::from_secs(1)).await;
        };
        Self { node: node.clone(), socket, closing: CancellationToken::new(), connections: JoinSet::new() }
    }

    pub async fn accept(&mut self, acceptor: impl Fn() -> Result<TlsAcceptor>) -> Infallible {
        loop {
            let (stream, _) = axum::serve::Listener::accept(&mut self.socket).await;
            while self.connections.try_join_next().is_some() {}
            let (acceptor, node, closing) = (acceptor(), self.node.clone(), self.closing.clone());
            self.connections.spawn(async move {
                if let Err(error) = async { converse(&node, stream, acceptor?, closing).await }.await {
                    tracing::debug!(node = node.machine.name, "an API connection failed: {error:#}");
                }
            });
        }
    }
}

async fn converse(
    node: &Arc<Node>,
    stream: TcpStream,
    acceptor: TlsAcceptor,
    closing: CancellationToken,
) -> Result<()> {
    stream.set_nodelay(true)?;
    let port = stream.local_addr()?.port();
    let stream = acceptor.accept(stream).await?;
    let roles = match stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
        Some(certificate) => tls::roles(certificate)?,
        None => vec!["os:reader".to_owned()],
    };
    let cut = CancellationToken::new();
    let connection = Connection { node: node.clone(), port, roles, cut: cut.clone() };
    let service = TowerToHyperService::new(tower::service_fn(move |request| connection.clone().respond(request)));
    let builder = Builder::new(TokioExecutor::new()).http2_only();
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        ended = serving.as_mut() => return ended.map_err(anyhow::Error::from_boxed),
        () = cut.cancelled() => return Ok(()),
        () = closing.cancelled() => serving.as_mut().graceful_shutdown(),
    }
    serving.await.map_err(anyhow::Error::from_boxed)
}

#[derive(Clone)]
struct Connection {
    node: Arc<Node>,
    port: u16,
    roles: Vec<String>,
    cut: CancellationToken,
}

impl Connection {
    async fn respond<B>(self, request: http::Request<B>) -> Result<http::Response<tonic::body::Body>, Infallible>
    where
        B: axum::body::HttpBody + Send + 'static,
        B::Error: Into<tower::BoxError> + Send,
    {
        let path = request.uri().path().to_owned();
        // On the wire a unary request or reply is a stream of one.
        let service = tower::service_fn(move |request: tonic::Request<Streaming<Bytes>>| {
            let (connection, path) = (self.clone(), path.clone());
            async move {
                let (metadata, _, messages) = request.into_parts();
                let body = join_upload(messages.try_collect().await?)?;
                let call = Call { path, body, roles: connection.roles.clone() };
                let reply = connection.intercept(call, metadata).await?;
                Ok(tonic::Response::new(futures::stream::iter(reply.into_iter().map(Ok))))
            }
        });
        let mut grpc = tonic::server::Grpc::new(wire::Verbatim).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(grpc.streaming(service, request).await)
    }

    async fn intercept(self, call: Call, metadata: MetadataMap) -> Reply {
        if self.port == trustd::PORT {
            return trustd::answer(&self.node, &call, &metadata);
        }
        // The node that forwards a call has put it in the journal.
        if let Some(call) = proxy::impersonated(&call, &metadata) {
            return proxy::direct(self.node, call, metadata).await;
        }
        let (method, path) = (call.method().to_owned(), call.path.clone());
        let entry = Request { service: "talos".to_owned(), method, path, write: call.is_write() };
        match self.node.world().intercept(entry, proxy::direct(self.node.clone(), call, metadata)).await {
            Outcome::Reply(reply) => reply,
            Outcome::Status(429) => Err(Status::resource_exhausted("too many requests")),
            Outcome::Status(_) | Outcome::BadGateway => Err(Status::unavailable("the service is unavailable")),
            Outcome::Cut => {
                self.cut.cancel();
                Err(Status::unavailable("error reading from server: EOF"))
            }
        }
    }
}

/// Only an upload has several messages. As one, it is journalled and forwarded like any other request.
fn join_upload(mut messages: Vec<Bytes>) -> Result<Bytes, Status> {
    if messages.len() <= 1 {
        return Ok(messages.pop().unwrap_or_default());
    }
    let mut whole = wire::Data::default();
    for message in messages {
        whole.bytes.extend(wire::Data::decode(message).map_err(unknown)?.bytes);
    }
    Ok(whole.encode_to_vec().into())
}
