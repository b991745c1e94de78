//! The API's port: TLS in maintenance mode and under a config, and gRPC over it.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use talos_cloud_emulator_world::{Outcome, Request};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{Call, PORT, Reply, proxy, wire};
use crate::config::{Config, KeyAndCertificate};
use crate::network;
use crate::node::{Node, Service};
use crate::pki::{self, Authority, Identity};

const TRUSTD_PORT: u16 = 50001;
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// How long calls may take to finish when maintenance mode ends.
const DRAIN: Duration = Duration::from_millis(500);

/// Returns once the node has a config.
pub(crate) async fn serve_maintenance(node: &Arc<Node>) {
    let (closing, mut connections) = (CancellationToken::new(), JoinSet::new());
    let tls = || tls(&Authority::throwaway()?.server("maintenance-service.talos.dev", &hosts(node))?, None);
    tokio::select! {
        never = accept(node, tls, &closing, &mut connections) => match never {},
        _ = node.configured() => closing.cancel(),
    }
    timeout(DRAIN, connections.join_all()).await.ok();
}

pub(crate) async fn serve(node: &Arc<Node>) -> Infallible {
    let waiting = |why| Service::waiting(format!("Waiting for api certificates: {why}"));
    let issuer = node.until_ready("apid", || issuer(node).map_err(waiting)).await;
    // The certificate follows the node's addresses and config, and needs no restart to do so.
    let mut current: Option<(_, TlsAcceptor)> = None;
    let tls = || {
        let (hosts, config) = (hosts(node), node.config());
        match current.as_ref().filter(|(made_for, _)| *made_for == (hosts.clone(), config.clone())) {
            Some((_, tls)) => Ok(tls.clone()),
            None => {
                let own = config.as_ref().filter(|config| config.is_control_plane()).map(|config| &config.machine.ca);
                let identity = Authority::load(own.unwrap_or(&issuer))?.server(&node.fqdn(), &hosts)?;
                let tls = tls(&identity, config.as_deref())?;
                Ok(current.insert(((hosts, config), tls)).1.clone())
            }
        }
    };
    accept(node, tls, &CancellationToken::new(), &mut JoinSet::new()).await
}

/// The CA that signs the node's certificate. A worker has to ask trustd on a control plane.
fn issuer(node: &Node) -> Result<KeyAndCertificate, String> {
    let config = node.config().ok_or("no config")?;
    if config.is_control_plane() {
        return Ok(config.machine.ca.clone());
    }
    let ask = |address: IpAddr| {
        let address = SocketAddr::new(address, TRUSTD_PORT);
        let peer = node.dial(address)?;
        let theirs = peer.config().filter(|_| peer.read(|state| state.is_healthy("trustd")));
        match theirs.ok_or_else(|| network::refused(address))? {
            theirs if !trusts(&config, &theirs) => Err("x509: certificate signed by unknown authority".to_owned()),
            theirs if theirs.machine.token != config.machine.token => Err("invalid token".to_owned()),
            theirs => Ok(theirs.machine.ca.clone()),
        }
    };
    let addresses = node.control_plane_addresses(&config, node.read(|state| state.node_ready.is_some()));
    network::first_to_answer(addresses, ask)
}

pub(super) fn trusts(config: &Config, other: &Config) -> bool {
    authorities(config).any(|ca| ca.crt == other.machine.ca.crt)
}

fn authorities(config: &Config) -> impl Iterator<Item = &KeyAndCertificate> {
    [&config.machine.ca].into_iter().chain(&config.machine.accepted_cas)
}

/// The names in the node's certificate.
pub(super) fn hosts(node: &Node) -> Vec<String> {
    let listed = node.config().map(|config| config.machine.cert_sans.clone()).unwrap_or_default();
    let loopback = [node.loopback].into_iter().chain(node.release.since(14).then_some(Ipv4Addr::LOCALHOST));
    let addresses = node.addresses().into_iter().chain(loopback.map(IpAddr::from));
    pki::hosts(addresses, listed.into_iter().chain([node.hostname(), node.fqdn()]))
}

/// With a config, callers need a certificate from one of its authorities.
fn tls(identity: &Identity, config: Option<&Config>) -> Result<TlsAcceptor> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&rustls::version::TLS13])?;
    let builder = match config {
        None => builder.with_no_client_auth(),
        Some(config) => {
            let mut roots = RootCertStore::empty();
            let certificates = authorities(config).flat_map(|ca| CertificateDer::pem_slice_iter(ca.crt.0.as_bytes()));
            roots.add_parsable_certificates(certificates.flatten());
            builder
                .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
        }
    };
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    let mut server =
        builder.with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
    server.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(server).into())
}

async fn accept(
    node: &Arc<Node>,
    mut tls: impl FnMut() -> Result<TlsAcceptor>,
    closing: &CancellationToken,
    connections: &mut JoinSet<()>,
) -> Infallible {
    let mut listener = loop {
        match TcpListener::bind((node.loopback, PORT)).await {
            Ok(listener) => break listener,
            Err(error) => {
                tracing::warn!(node = node.machine.name, "cannot listen on {}:{PORT}: {error}", node.loopback)
            }
        }
        sleep(Duration::from_secs(1)).await;
    };
    if node.config().is_some() {
        node.report("apid", Service::healthy());
    }
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        while connections.try_join_next().is_some() {}
        let (tls, node, closing) = (tls(), node.clone(), closing.clone());
        connections.spawn(async move {
            if let Err(error) = async { converse(&node, stream, tls?, closing).await }.await {
                tracing::debug!(node = node.machine.name, "an API connection failed: {error:#}");
            }
        });
    }
}

async fn converse(node: &Arc<Node>, stream: TcpStream, tls: TlsAcceptor, closing: CancellationToken) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = tls.accept(stream).await?;
    let roles = match stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
        Some(certificate) => roles(certificate)?,
        None => vec!["os:reader".to_owned()],
    };
    let cut = CancellationToken::new();
    let connection = Connection { node: node.clone(), roles, cut: cut.clone() };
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

fn roles(certificate: &[u8]) -> Result<Vec<String>> {
    let (_, certificate) = X509Certificate::from_der(certificate)?;
    let only_for_clients = certificate.extended_key_usage()?.is_some_and(|usage| {
        let usage = usage.value;
        let others = [usage.any, usage.server_auth, usage.code_signing, usage.email_protection, usage.time_stamping];
        usage.client_auth && !others.contains(&true) && !usage.ocsp_signing
    });
    ensure!(only_for_clients, "the certificate's extended key usage is not exactly client auth");
    Ok(certificate.subject().iter_organization().filter_map(|role| role.as_str().ok()).map(str::to_owned).collect())
}

#[derive(Clone)]
struct Connection {
    node: Arc<Node>,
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
        // On the wire a unary reply is a stream of one.
        let service = tower::service_fn(move |request: tonic::Request<bytes::Bytes>| {
            let (metadata, _, body) = request.into_parts();
            let call = Call { path: path.clone(), body, roles: self.roles.clone() };
            let reply = self.clone().intercept(call, metadata);
            async { Ok(tonic::Response::new(futures::stream::iter(reply.await?.into_iter().map(Ok)))) }
        });
        let mut grpc = tonic::server::Grpc::new(wire::Verbatim).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(grpc.server_streaming(service, request).await)
    }

    async fn intercept(self, call: Call, metadata: tonic::metadata::MetadataMap) -> Reply {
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
