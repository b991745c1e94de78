//! How a member with no data finds a cluster and becomes its learner.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, ensure};
use talos_cloud_emulator_world::Protocol;

use super::{CLIENT_PORT, Client, Member, Origin, PEER_PORT, RETRY, modelled_url, url, voters};
use crate::config::Config;
use crate::fleet::lock;
use crate::kubernetes::{self, Credentials};
use crate::node::{Node, Service};

/// Becomes a learner of a cluster that some other node has founded.
pub(super) async fn join(node: &Node, address: IpAddr) -> Origin {
    node.report("etcd", Service::preparing("Running pre state"));
    loop {
        let config = node.fleet.until(|| node.config().filter(|_| node.may_find(|peer| peer.is_healthy("etcd")))).await;
        match add_learner(node, &config, address).await {
            Ok(origin) => return origin,
            Err(error) => node.report("etcd", Service::preparing(format!("waiting to join the cluster: {error:#}"))),
        }
        node.pause(RETRY * 2).await;
    }
}

async fn add_learner(node: &Node, config: &Config, address: IpAddr) -> Result<Origin> {
    let voter = discover(node, config).await?;
    // In the model members talk over loopback, where no firewall would stop them.
    if let Some(peer) = node.fleet.nodes().into_iter().find(|peer| peer.loopback == voter) {
        let theirs = lock(&node.fleet.etcd_addresses).get(&voter).copied().context("the peer has no address")?;
        node.route((theirs, PEER_PORT).into(), Protocol::Tcp).map_err(anyhow::Error::msg)?;
        peer.route((address, PEER_PORT).into(), Protocol::Tcp).map_err(anyhow::Error::msg)?;
    }

    let (client, own_url) = (Client::new(&config.cluster.etcd.ca, voter)?, url(node.real_address(address), PEER_PORT));
    let mut members = client.members().await?;
    // Talos takes a member of its own name for what is left of itself.
    for former in members.extract_if(.., |member| member.name == node.hostname()).collect::<Vec<_>>() {
        client.remove(former.id).await.context("error removing self from the member list")?;
        lock(&node.fleet.chronicle).member_removed(former.id.0);
    }
    if !members.iter().any(|member| member.name.is_empty() && member.peer_urls.contains(&own_url)) {
        // etcd sees loopback addresses, which a new machine never shares with an old one.
        let has_our_address =
            |member: &Member| member.peer_urls.iter().any(|real| modelled_url(node, real) == url(address, PEER_PORT));
        ensure!(!members.iter().any(has_our_address), "error adding member: etcdserver: Peer URLs already exists");
        members = client.add_learner(&own_url).await.context("error adding member")?;
    }
    let entries = members.iter().flat_map(|member| {
        let name = if member.peer_urls.contains(&own_url) { node.hostname() } else { member.name.clone() };
        member.peer_urls.iter().map(move |url| format!("{name}={url}"))
    });
    Ok(Origin::Joined { initial_cluster: entries.collect::<Vec<_>>().join(","), peers: voters(&members).collect() })
}

/// The real address of a voting member that this node could know of.
pub(crate) async fn discover(node: &Node, config: &Config) -> Result<IpAddr> {
    let find = async |through_kubernetes| {
        let mut outcome = Err(anyhow!("no control plane is known"));
        for address in node.control_plane_addresses(config, through_kubernetes) {
            if outcome.is_err() {
                outcome = voter_at(node, config, address).await;
            }
        }
        outcome
    };
    if let Ok(voter) = find(false).await {
        return Ok(voter);
    }
    let endpoint = node.reach_endpoint(config).map_err(anyhow::Error::msg)?;
    let identity = kubernetes::admin(config)?;
    let client = kubernetes::Client::new(endpoint, &config.cluster.ca.crt.0, Credentials::Certificate(&identity))?;
    ensure!(client.is_ready().await, "Kubernetes does not answer at {}", config.cluster.control_plane.endpoint);
    find(true).await
}

/// A learner, or a member with no leader, refuses to list the others.
async fn voter_at(node: &Node, config: &Config, address: IpAddr) -> Result<IpAddr> {
    let real = node.route((address, CLIENT_PORT).into(), Protocol::Tcp).map_err(anyhow::Error::msg)?.ip();
    Client::new(&config.cluster.etcd.ca, real)?.members().await.map(|_| real)
}
