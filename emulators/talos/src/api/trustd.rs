//! trustd, through which a control plane signs the certificate of a worker that knows the machine token.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use prost::Message;
use talos_cloud_emulator_world::Protocol;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::listener::Listener;
use super::peer::{Dialer, Peer};
use super::{Call, Reply, not_emulated, one, tls, unknown, wire};
use crate::config::Config;
use crate::network;
use crate::node::{Node, Service};
use crate::pki::{self, Authority, Identity};

pub(super) const PORT: u16 = 50001;
const METHOD: &str = "/securityapi.SecurityService/Certificate";
/// The one name in its certificate, so that it passes at any address.
const NAME: &str = "trustd";

pub(crate) async fn serve(node: &Arc<Node>) -> Infallible {
    let has_time = || node.read(|state| state.time_synced).then_some(());
    node.until_ready("trustd", || has_time().ok_or_else(|| Service::waiting("Waiting for time sync"))).await;
    let mut listener = Listener::bind(node, PORT).await;
    node.report("trustd", Service::healthy());
    let acceptor = || {
        let authority = Authority::load(&node.config().context("no config")?.machine.ca)?;
        tls::acceptor(&authority.server(NAME, &[NAME.to_owned()])?, None)
    };
    listener.accept(acceptor).await
}

pub(super) fn answer(node: &Node, call: &Call, metadata: &MetadataMap) -> Reply {
    let token = metadata.get("token").map(|token| token.as_bytes());
    let config = node.config().filter(|config| token == Some(config.machine.token.as_bytes()));
    let ca = &config.ok_or_else(|| Status::unauthenticated("invalid token"))?.machine.ca;
    if call.path != METHOD {
        return Err(not_emulated(&call.path));
    }
    let request: wire::CertificateRequest = call.decode()?;
    let crt = Authority::load(ca).and_then(|authority| authority.sign_server(&request.csr)).map_err(unknown)?;
    one(wire::Certificate { ca: ca.crt.0.clone(), crt })
}

/// The addresses at which a worker can look for trustd, each with where it leads.
pub(super) fn in_reach(node: &Node, config: &Config) -> Result<Vec<(SocketAddr, SocketAddr)>, String> {
    let (mut servers, mut failure) = (Vec::new(), "no control plane is known".to_owned());
    for address in node.control_plane_addresses(config, node.read(|state| state.node_ready.is_some())) {
        let meant = SocketAddr::new(address, PORT);
        match node.route(meant, Protocol::Tcp) {
            Ok(real) if node.may_find(|state| state.is_healthy("trustd")) => servers.push((meant, real)),
            Ok(_) => failure = network::refused(meant),
            Err(error) => failure = error,
        }
    }
    if servers.is_empty() { Err(failure) } else { Ok(servers) }
}

/// A certificate for `hosts` from the first of the servers that gives one.
pub(super) async fn ask(
    servers: Vec<(SocketAddr, SocketAddr)>,
    config: &Config,
    name: &str,
    hosts: &[String],
) -> Result<Identity> {
    let (csr, key) = pki::server_request(name, hosts)?;
    let (body, mut metadata) = (wire::CertificateRequest { csr }.encode_to_vec(), MetadataMap::new());
    metadata.insert("token", config.machine.token.parse()?);
    let mut failure = anyhow!("no control plane is known");
    for (meant, real) in servers {
        let peer = Peer::new(Dialer { meant, real, name: NAME.try_into()?, tls: tls::client(config, None)? });
        match peer.call(METHOD, metadata.clone(), body.clone()).await {
            Ok(mut reply) => {
                let certificate = wire::Certificate::decode(reply.pop().unwrap_or_default())?.crt;
                return Ok(Identity { certificate, key });
            }
            Err(status) => failure = anyhow!("{}", status.message()),
        }
    }
    Err(failure)
}
