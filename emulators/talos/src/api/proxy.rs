//! Sends a call on to the nodes that its `node` or `nodes` metadata names.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::{Call, PORT, Reply, answer, listener, wire};
use crate::network;
use crate::node::Node;

/// How long a dropped connection keeps the caller waiting. A real node takes 20 seconds.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn direct(node: Arc<Node>, call: Call, metadata: MetadataMap) -> Reply {
    let named = |key| -> Vec<_> { metadata.get_all(key).iter().filter_map(|value| value.to_str().ok()).collect() };
    let (one, many) = (named("node"), named("nodes"));
    if one.len() > 1 {
        return Err(Status::invalid_argument("node metadata must be single-valued"));
    }
    let config = node.config();
    let forwards = config.as_ref().is_some_and(|config| config.is_control_plane());
    let targets = if many.is_empty() { &one } else { &many };
    let is_itself = |target: &&str| *target == "localhost" || listener::hosts(&node).iter().any(|host| host == target);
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

async fn forward(from: &Node, target: &str, call: &Call) -> Reply {
    match connect(from, target) {
        Ok(node) => answer(&node, call).await,
        Err(error) => {
            if error.ends_with("i/o timeout") {
                tokio::time::sleep(DIAL_TIMEOUT).await;
            }
            Err(Status::unavailable(format!("connection error: desc = \"transport: {error}\"")))
        }
    }
}

fn connect(from: &Node, target: &str) -> Result<Arc<Node>, String> {
    let dialling = |error| format!("Error while dialing: {error}");
    let address = modelled_address(from, target).ok_or_else(|| dialling(format!("lookup {target}: no such host")))?;
    let address = SocketAddr::new(address, PORT);
    let node = from.dial(address).map_err(dialling)?;
    match (from.config(), node.config()) {
        (_, Some(_)) if !node.read(|state| state.is_healthy("apid")) => Err(dialling(network::refused(address))),
        (Some(ours), Some(theirs)) if listener::trusts(&ours, &theirs) && listener::trusts(&theirs, &ours) => Ok(node),
        _ => Err("authentication handshake failed: x509: certificate signed by unknown authority".to_owned()),
    }
}

/// Clients outside the model name a node by its loopback address, which stands for the address of its kubelet.
fn modelled_address(from: &Node, target: &str) -> Option<IpAddr> {
    let address = target.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let is_own_name = target == "localhost" || target == from.hostname() || target == from.fqdn();
    if is_own_name || address == Some(from.loopback.into()) {
        return Some(std::net::Ipv4Addr::LOCALHOST.into());
    }
    match address? {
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
