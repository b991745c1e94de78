//! A control plane's etcd member: founding or joining a cluster, running the program, and its health.

mod client;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use talos_cloud_emulator_world::Protocol;
use talos_cloud_tools::Tool;
use tokio::time::sleep;

pub(crate) use self::client::{Client, Member};
use crate::config::Config;
use crate::fleet::lock;
use crate::kubernetes::{self, Credentials};
use crate::network;
use crate::node::{Node, Service};
use crate::pki::{self, Authority};
use crate::process::Program;

pub(crate) const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
const RETRY: Duration = Duration::from_millis(150);
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);

/// How a member came to be. etcd reads this only while its data directory is empty.
#[derive(Clone)]
pub(crate) enum Origin {
    Founded,
    Joined { initial_cluster: String },
}

pub(crate) async fn run(node: &Node) -> Infallible {
    node.prepare("etcd").await;
    let (config, address) = node
        .until_ready("etcd", || {
            let config = node.config();
            let address = config.as_ref().and_then(|config| network::etcd_address(config, &node.links()));
            config.zip(address).ok_or_else(|| Service::waiting("Waiting for etcd spec: no suitable node IP found"))
        })
        .await;
    lock(&node.fleet.etcd_addresses).insert(node.loopback, address);
    if config.machine.kind == "init" {
        lock(&node.disk.saved).etcd.get_or_insert(Origin::Founded);
    }
    let origin = tokio::select! {
        biased;
        origin = node.fleet.until(|| lock(&node.disk.saved).etcd.clone()) => origin,
        origin = join(node, address) => lock(&node.disk.saved).etcd.get_or_insert(origin).clone(),
    };
    loop {
        let error = match (program(node, &config, &origin), Client::new(&config.cluster.etcd.ca, node.loopback)) {
            (Ok(program), Ok(client)) => tokio::select! {
                error = program.run(&node.programs) => error,
                never = tend(node, &config, &client) => match never {},
            },
            (Err(error), _) | (_, Err(error)) => error,
        };
        node.report("etcd", Service::crashed("etcd", &error));
        sleep(HEALTH_INTERVAL).await;
    }
}

/// Becomes a learner of a cluster that some other node has founded.
async fn join(node: &Node, address: IpAddr) -> Origin {
    node.report("etcd", Service::preparing("Running pre state"));
    loop {
        let has_voter = |config: &Arc<Config>| node.cluster(config).iter().any(|peer| is_voter(peer));
        let config = node.fleet.until(|| node.config().filter(has_voter)).await;
        match add_learner(node, &config, address).await {
            Ok(origin) => return origin,
            Err(error) => node.report("etcd", Service::preparing(format!("waiting to join the cluster: {error:#}"))),
        }
        sleep(RETRY * 2).await;
    }
}

async fn add_learner(node: &Node, config: &Config, address: IpAddr) -> Result<Origin> {
    let peer = discover(node, config).await?;
    let theirs = lock(&node.fleet.etcd_addresses).get(&peer.loopback).copied().context("the peer has no address")?;
    node.route((theirs, PEER_PORT).into(), Protocol::Tcp).map_err(anyhow::Error::msg)?;
    peer.route((address, PEER_PORT).into(), Protocol::Tcp).map_err(anyhow::Error::msg)?;

    let (client, own_url) = (Client::new(&config.cluster.etcd.ca, peer.loopback)?, url(node.loopback, PEER_PORT));
    let mut members = client.members().await?;
    if !members.iter().any(|member| member.peer_urls.contains(&own_url)) {
        members = client.add_learner(&own_url).await?;
    }
    let entries = members.iter().flat_map(|member| {
        let name = if member.peer_urls.contains(&own_url) { node.hostname() } else { member.name.clone() };
        member.peer_urls.iter().map(move |url| format!("{name}={url}"))
    });
    Ok(Origin::Joined { initial_cluster: entries.collect::<Vec<_>>().join(",") })
}

/// A voting member at an address that this node could know.
pub(crate) async fn discover(node: &Node, config: &Config) -> Result<Arc<Node>> {
    let voter_at = |address| {
        let address = SocketAddr::new(address, CLIENT_PORT);
        Some(node.dial(address)?).filter(|peer| is_voter(peer)).ok_or_else(|| network::refused(address))
    };
    let find = |through_kubernetes| {
        let addresses = node.control_plane_addresses(config, through_kubernetes);
        network::first_to_answer(addresses, voter_at).map_err(anyhow::Error::msg)
    };
    if let Ok(peer) = find(false) {
        return Ok(peer);
    }
    let endpoint = node.reach_endpoint(config).map_err(anyhow::Error::msg)?;
    let identity = kubernetes::admin(config)?;
    let client = kubernetes::Client::new(endpoint, &config.cluster.ca.crt.0, Credentials::Certificate(&identity))?;
    ensure!(client.is_ready().await, "Kubernetes does not answer at {}", config.cluster.control_plane.endpoint);
    find(true)
}

fn is_voter(node: &Node) -> bool {
    node.read(|state| state.is_healthy("etcd"))
}

/// Checks the member's health, and has it promoted while it is a learner.
async fn tend(node: &Node, config: &Config, client: &Client) -> Infallible {
    loop {
        match check(node, config, client).await {
            Ok(cluster) => {
                node.report("etcd", Service::healthy());
                node.update(|state| state.etcd_cluster = Some(cluster));
                sleep(HEALTH_INTERVAL).await;
            }
            Err(error) => {
                node.report("etcd", Service::unhealthy(error.root_cause()));
                sleep(RETRY).await;
            }
        }
    }
}

async fn check(node: &Node, config: &Config, client: &Client) -> Result<u64> {
    let status = client.status().await?;
    let cluster = status.header.cluster_id.0;
    ensure!(status.leader.0 != 0, "etcdserver: no leader");
    if status.is_learner {
        let mut peers = node.cluster(config).into_iter();
        let voter = peers.find(|peer| is_voter(peer) && peer.read(|state| state.etcd_cluster == Some(cluster)));
        let voter = voter.ok_or_else(|| anyhow!("etcdserver: rpc not supported for learner"))?;
        Client::new(&config.cluster.etcd.ca, voter.loopback)?.promote(status.header.member_id).await?;
    }
    Ok(cluster)
}

fn program(node: &Node, config: &Config, origin: &Origin) -> Result<Program> {
    let (ca, name) = (&config.cluster.etcd.ca, node.hostname());
    let (peers, clients) = (url(node.loopback, PEER_PORT), url(node.loopback, CLIENT_PORT));
    // etcd checks a peer's certificate against its source address, which on loopback is 127.0.0.1.
    let addresses = node.addresses().into_iter().chain([node.loopback.into(), Ipv4Addr::LOCALHOST.into()]);
    let identity = Authority::load(ca)?.peer(&name, &pki::hosts(addresses, [name.clone(), "localhost".to_owned()]))?;
    let (initial_cluster, state) = match origin {
        Origin::Founded => (format!("{name}={peers}"), "new"),
        Origin::Joined { initial_cluster } => (initial_cluster.clone(), "existing"),
    };

    let dir = node.disk.dir.join("etcd");
    let mut program = Program::new(Tool::Etcd, dir.clone())?;
    program
        .flag("name", &name)
        .flag("data-dir", dir.join("data").display())
        .flag("initial-cluster", initial_cluster)
        .flag("initial-cluster-state", state)
        .flag("listen-peer-urls", &peers)
        .flag("initial-advertise-peer-urls", &peers)
        .flag("listen-client-urls", &clients)
        .flag("advertise-client-urls", &clients)
        .identity("cert-file", "key-file", &identity)?
        .identity("peer-cert-file", "peer-key-file", &identity)?
        .file("trusted-ca-file", &ca.crt.0)?
        .file("peer-trusted-ca-file", &ca.crt.0)?
        .flags(&["--client-cert-auth", "--peer-client-cert-auth", "--pre-vote", "--logger=zap", "--log-level=warn"])
        .flags(&["--heartbeat-interval=250", "--election-timeout=1250"])
        // The strict check makes each join wait five seconds after the one before.
        .flags(&["--strict-reconfig-check=false", "--unsafe-no-fsync"]);
    Ok(program)
}

pub(crate) fn url(address: Ipv4Addr, port: u16) -> String {
    format!("https://{address}:{port}")
}

/// A member's URL as a real node would give it.
pub(crate) fn modelled_url(node: &Node, url: &str) -> String {
    let real = url.strip_prefix("https://").and_then(|address| address.parse::<std::net::SocketAddrV4>().ok());
    let modelled =
        real.and_then(|real| Some(SocketAddr::new(*lock(&node.fleet.etcd_addresses).get(real.ip())?, real.port())));
    modelled.map_or_else(|| url.to_owned(), |address| format!("https://{address}"))
}
