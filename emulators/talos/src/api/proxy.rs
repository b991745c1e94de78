//! Sends a call on to the nodes that its `node` or `nodes` metadata names.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use prost::Message;
use talos_cloud_emulator_world::Protocol;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::peer::{Dialer, Peer, dial_failure};
use super::{Call, PORT, Reply, answer, tls, unknown, wire};
use crate::fleet::lock;
use crate::node::Node;
use crate::pki::Authority;

/// The role in a forwarding node's certificate, and the metadata in which it passes on its caller's.
const IMPERSONATOR: &str = "os:impersonator";
const ROLES: &str = "talos-role";

/// How long a dropped connection keeps the caller waiting. A real node takes 20 seconds.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn direct(node: Arc<Node>, call: Call, metadata: MetadataMap) -> Reply {
    let (one, many) = (values(&metadata, "node"), values(&metadata, "nodes"));
    if one.len() > 1 {
        return Err(Status::invalid_argument("node metadata must be single-valued"));
    }
    let config = node.config();
    let forwards = config.as_ref().is_some_and(|config| config.is_control_plane());
    let targets = if many.is_empty() { &one } else { &many };
    let is_itself = |target: &&str| *target == "localhost" || tls::hosts(&node).iter().any(|host| host == target);
    let stays_here =
        config.is_none() || targets.is_empty() || (!forwards && targets.len() == 1 && is_itself(&targets[0]));

    let messages = if stays_here {
        answer(&node, &call).await?
    } else if !many.is_empty() && call.is_resource_call() {
        return Err(Status::invalid_argument("one-2-many proxying is not supported for COSI methods"));
    } else if !forwards {
        return Err(Status::permission_denied("no request forwarding"));
    } else {
        let replies = futures::future::join_all(targets.iter().map(|target| forward(&node, target, &call))).await;
        match many.is_empty() {
            true => replies.into_iter().collect::<Result<Vec<_>, _>>()?.concat(),
            false => many.iter().zip(replies).flat_map(|(target, reply)| attribute(target, reply)).collect(),
        }
    };
    Ok(if call.has_listed_reply() { vec![wire::Replies { messages }.encode_to_vec()] } else { messages })
}

/// The call as its first caller made it, if another node has forwarded it.
pub(super) fn impersonated(call: &Call, metadata: &MetadataMap) -> Option<Call> {
    let roles = values(metadata, ROLES).into_iter().map(str::to_owned).collect();
    call.require(&[IMPERSONATOR]).is_ok().then(|| Call { roles, ..call.clone() })
}

fn values<'a>(metadata: &'a MetadataMap, key: &str) -> Vec<&'a str> {
    metadata.get_all(key).iter().filter_map(|value| value.to_str().ok()).collect()
}

async fn forward(from: &Arc<Node>, target: &str, call: &Call) -> Reply {
    let unavailable = |cause: &str| Status::unavailable(dial_failure(cause));
    let address =
        modelled_address(from, target).ok_or_else(|| unavailable(&format!("lookup {target}: no such host")))?;
    if address.is_loopback() || from.addresses().contains(&address) {
        return answer(from, call).await;
    }
    let meant = SocketAddr::new(address, PORT);
    let peer = match from.route(meant, Protocol::Tcp) {
        Ok(real) => peer(from, meant, real).map_err(unknown)?,
        Err(error) => {
            if error.ends_with("i/o timeout") {
                tokio::time::sleep(DIAL_TIMEOUT).await;
            }
            return Err(unavailable(&error));
        }
    };
    let mut metadata = MetadataMap::new();
    for role in call.roles.iter().filter_map(|role| role.parse().ok()) {
        metadata.append(ROLES, role);
    }
    let mut messages = peer.call(&call.path, metadata, call.body.to_vec()).await?;
    match call.has_listed_reply() {
        true => Ok(wire::Replies::decode(messages.pop().unwrap_or_default()).map_err(unknown)?.messages),
        false => Ok(messages.into_iter().map(Vec::from).collect()),
    }
}

/// The peer's certificate must hold the address that was meant.
fn peer(from: &Node, meant: SocketAddr, real: SocketAddr) -> anyhow::Result<Peer> {
    if let Some(known) = lock(&from.peers).get(&(meant, real)) {
        return Ok(known.clone());
    }
    let config = from.config().context("no config")?;
    let identity = Authority::load(&config.machine.ca)?.client(&from.fqdn(), Some(IMPERSONATOR))?;
    let peer = Peer::new(Dialer { meant, real, name: meant.ip().into(), tls: tls::client(&config, Some(&identity))? });
    lock(&from.peers).insert((meant, real), peer.clone());
    Ok(peer)
}

/// Clients outside the model name a node by its loopback address, which stands for the address of its kubelet.
fn modelled_address(from: &Node, target: &str) -> Option<IpAddr> {
    let address = target.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let is_own_name = target == "localhost" || target == from.hostname() || target == from.fqdn();
    if is_own_name || address == Some(from.loopback.into()) {
        return Some(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let address = address?;
    match from.world().shared_at(address).unwrap_or(address) {
        address if !address.is_loopback() || address == std::net::Ipv4Addr::LOCALHOST => Some(address),
        loopback => {
            let node = from.fleet.nodes().into_iter().find(|node| node.loopback == loopback)?;
            node.kubelet_addresses().into_iter().chain(node.addresses()).next()
        }
    }
}

/// Under `nodes`, each message says where it is from, and a failure is a message too.
fn attribute(target: &str, reply: Reply) -> Vec<Vec<u8>> {
    let mut metadata = wire::Metadata { hostname: target.to_owned(), ..Default::default() };
    let messages = reply.unwrap_or_else(|status| {
        metadata.error = format!("rpc error: code = {:?} desc = {}", status.code(), status.message());
        metadata.status = Some(wire::RpcStatus { code: status.code().into(), message: status.message().to_owned() });
        vec![Vec::new()]
    });
    // Two encoded messages in a row decode as their union.
    let origin = wire::Origin { metadata: Some(metadata) }.encode_to_vec();
    messages.into_iter().map(|message| [origin.as_slice(), &message].concat()).collect()
}
