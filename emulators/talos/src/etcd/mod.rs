//! A control plane's etcd member: founding or joining a cluster, running the program, and its health.

mod client;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use talos_cloud_emulator_world::Protocol;
use talos_cloud_tools::Tool;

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
/// For the API server of a node that has a machine to itself, where TLS to etcd would be much of the work.
pub(crate) const PLAIN_URL: &str = "http://127.0.0.1:2381";
const RETRY: Duration = Duration::from_millis(150);
const HEARTBEAT: Duration = Duration::from_millis(250);
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);

/// How a member came to be. etcd reads this only while its data directory is empty.
#[derive(Clone)]
pub(crate) enum Origin {
    Founded,
    Joined { initial_cluster: String, peers: Vec<IpAddr> },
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
    lock(&node.fleet.etcd_addresses).insert(node.real_address(address), address);
    if config.machine.kind == "init" {
        lock(&node.storage.saved).etcd.get_or_insert(Origin::Founded);
    }
    let origin = tokio::select! {
        biased;
        origin = node.fleet.until(|| lock(&node.storage.saved).etcd.clone()) => origin,
        origin = join(node, address) => lock(&node.storage.saved).etcd.get_or_insert(origin).clone(),
    };
    loop {
        let error = match (
            program(node, &config, address, &origin),
            Client::new(&config.cluster.etcd.ca, node.loopback.into()),
        ) {
            (Ok(program), Ok(client)) => tokio::select! {
                error = program.run(&node.programs) => error,
                never = tend(node, &config, &client, &origin) => match never {},
            },
            (Err(error), _) | (_, Err(error)) => error,
        };
        node.report("etcd", Service::crashed("etcd", &error));
        node.pause(HEALTH_INTERVAL).await;
    }
}

/// Becomes a learner of a cluster that some other node has founded.
async fn join(node: &Node, address: IpAddr) -> Origin {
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
    if !members.iter().any(|member| member.peer_urls.contains(&own_url)) {
        members = client.add_learner(&own_url).await?;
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

/// Has another member remove this one. The last cannot go, and neither can one that has not joined.
pub(crate) async fn leave(node: &Node) -> Result<()> {
    let Some(config) = node.config().filter(|config| config.is_control_plane()) else { return Ok(()) };
    let client = Client::new(&config.cluster.etcd.ca, node.loopback.into())?;
    let (own, mut members) = (client.status().await?.header.member_id, client.members().await?);
    members.retain(|member| member.id.0 != own.0);
    let mut outcome = Err(anyhow!("etcdserver: re-configuration failed due to not enough started members"));
    for voter in voters(&members).collect::<Vec<_>>() {
        if outcome.is_err() {
            outcome = Client::new(&config.cluster.etcd.ca, voter)?.remove(own).await;
        }
    }
    outcome
}

fn voters(members: &[Member]) -> impl Iterator<Item = IpAddr> {
    let urls = members.iter().filter(|member| !member.is_learner).flat_map(|member| &member.peer_urls);
    urls.filter_map(|url| Some(address_in(url)?.ip()))
}

/// Checks the member's health, and has it promoted while it is a learner.
async fn tend(node: &Node, config: &Config, client: &Client, origin: &Origin) -> Infallible {
    loop {
        match check(config, client, origin).await {
            Ok(cluster) => {
                node.report("etcd", Service::healthy());
                node.update(|state| state.etcd_cluster = Some(cluster));
                node.pause(HEALTH_INTERVAL).await;
            }
            Err(error) => {
                node.report("etcd", Service::unhealthy(error.root_cause()));
                node.pause(RETRY).await;
            }
        }
    }
}

async fn check(config: &Config, client: &Client, origin: &Origin) -> Result<u64> {
    let status = client.status().await?;
    ensure!(status.leader.0 != 0, "etcdserver: no leader");
    let mut outcome =
        if status.is_learner { Err(anyhow!("etcdserver: rpc not supported for learner")) } else { Ok(()) };
    if let Origin::Joined { peers, .. } = origin {
        for &voter in peers {
            if outcome.is_err() {
                outcome = Client::new(&config.cluster.etcd.ca, voter)?.promote(status.header.member_id).await;
            }
        }
    }
    outcome.map(|()| status.header.cluster_id.0)
}

fn program(node: &Node, config: &Config, address: IpAddr, origin: &Origin) -> Result<Program> {
    let (ca, name) = (&config.cluster.etcd.ca, node.hostname());
    let [peers, clients] = [PEER_PORT, CLIENT_PORT].map(|port| url(node.real_address(address), port));
    // etcd checks a peer's certificate against its source address, which may be 127.0.0.1 or a shared one.
    let shared = network::shared_addresses(config, &node.links()).into_iter().map(|(_, shared)| shared);
    let addresses =
        node.addresses().into_iter().chain(shared).chain([node.loopback.into(), Ipv4Addr::LOCALHOST.into()]);
    let identity = Authority::load(ca)?.peer(&name, &pki::hosts(addresses, [name.clone(), "localhost".to_owned()]))?;
    let (initial_cluster, state) = match origin {
        Origin::Founded => (format!("{name}={peers}"), "new"),
        Origin::Joined { initial_cluster, .. } => (initial_cluster.clone(), "existing"),
    };

    let mut listeners = vec![url(node.listen_address(), CLIENT_PORT)];
    listeners.extend((!node.is_modelled()).then(|| PLAIN_URL.to_owned()));

    let mut program = Program::new(node, Tool::Etcd)?;
    program
        .flag("name", &name)
        .flag("data-dir", node.storage.dir.join("etcd-data").display())
        .flag("initial-cluster", initial_cluster)
        .flag("initial-cluster-state", state)
        .flag("listen-peer-urls", url(node.listen_address(), PEER_PORT))
        .flag("initial-advertise-peer-urls", &peers)
        .flag("listen-client-urls", listeners.join(","))
        .flag("advertise-client-urls", &clients)
        .identity("cert-file", "key-file", &identity)?
        .identity("peer-cert-file", "peer-key-file", &identity)?
        .file("trusted-ca-file", &ca.crt.0)?
        .file("peer-trusted-ca-file", &ca.crt.0)?
        .flags(&["--client-cert-auth", "--peer-client-cert-auth", "--pre-vote", "--logger=zap", "--log-level=warn"])
        .flag("heartbeat-interval", node.pace(HEARTBEAT).as_millis())
        .flag("election-timeout", node.pace(HEARTBEAT * 5).as_millis())
        // The strict check makes each join wait five seconds after the one before.
        .flags(&["--strict-reconfig-check=false", "--unsafe-no-fsync"]);
    Ok(program)
}

pub(crate) fn url(address: IpAddr, port: u16) -> String {
    format!("https://{}", SocketAddr::new(address, port))
}

fn address_in(url: &str) -> Option<SocketAddr> {
    url.strip_prefix("https://")?.parse().ok()
}

/// A member's URL as a real node would give it.
pub(crate) fn modelled_url(node: &Node, real_url: &str) -> String {
    let modelled = |real: SocketAddr| Some(url(*lock(&node.fleet.etcd_addresses).get(&real.ip())?, real.port()));
    address_in(real_url).and_then(modelled).unwrap_or_else(|| real_url.to_owned())
}
