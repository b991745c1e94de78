//! A control plane's etcd member: founding or joining a cluster, running the program, and its health.

mod client;
mod join;
pub(crate) mod membership;
mod programs;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

pub(crate) use self::client::{Client, Member};
use self::join::{discover, join};
use crate::config::Config;
use crate::fleet::lock;
use crate::history::Change;
use crate::network;
use crate::node::{Node, Service};

pub(crate) const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
/// For the API server of a node that has a machine to itself, where TLS to etcd would be much of the work.
pub(crate) const PLAIN_URL: &str = "http://127.0.0.1:2381";
const RETRY: Duration = Duration::from_millis(150);
const RESTART: Duration = Duration::from_secs(2);
const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

/// How a member came to be. etcd reads this only while its data directory is empty.
#[derive(Clone)]
pub(crate) enum Origin {
    Founded,
    Recovered { skips_hash_check: bool },
    Joined { initial_cluster: String, peers: Vec<IpAddr> },
}

/// The ids of a member that votes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Voter {
    pub cluster: u64,
    pub id: u64,
}

impl Node {
    /// Stops etcd until the next boot or bootstrap, and shows the service as `outcome`.
    pub fn halt_etcd(&self, outcome: Service) {
        self.report("etcd", outcome);
        self.update(|state| (state.etcd_halted, state.etcd_member) = (true, None));
        lock(&self.fleet.chronicle).member_stopped(self.machine.id);
    }

    fn is_etcd_halted(&self) -> bool {
        self.read(|state| state.etcd_halted)
    }

    pub async fn until_etcd_stops(&self) {
        self.fleet.until(|| self.read(|state| state.etcd_member.is_none()).then_some(())).await;
    }
}

pub(crate) async fn run(node: &Node) -> Infallible {
    let until_halted = |wanted| node.fleet.until(move || (node.is_etcd_halted() == wanted).then_some(()));
    loop {
        let outcome = tokio::select! {
            () = until_halted(true) => Ok(()),
            outcome = serve(node) => outcome,
        };
        if let Err(error) = outcome {
            node.halt_etcd(Service::failed(format!("Failed to run pre stage: {error:#}")));
        }
        until_halted(false).await;
    }
}

/// Goes on until the member is halted, or its recovery fails.
async fn serve(node: &Node) -> Result<()> {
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
    let has_data = lock(&node.storage.saved).etcd.is_some();
    if !has_data {
        // A member that has left may have written once more as it stopped.
        tokio::fs::remove_dir_all(node.storage.etcd_dir()).await.ok();
    }
    let name = node.hostname();
    lock(&node.fleet.chronicle).note(name.clone(), Change::AwaitsEtcd);
    let origin = tokio::select! {
        biased;
        origin = node.fleet.until(|| lock(&node.storage.saved).etcd.clone()) => origin,
        origin = join(node, address) => lock(&node.storage.saved).etcd.get_or_insert(origin).clone(),
    };
    lock(&node.fleet.chronicle).note(name, Change::StartsEtcd);
    if let Origin::Recovered { skips_hash_check } = origin
        && !node.storage.etcd_dir().exists()
        && let Err(error) = programs::restore(node, address, skips_hash_check).await
    {
        node.storage.wipe_etcd().await;
        return Err(error);
    }
    loop {
        let error = match (
            programs::etcd(node, &config, address, &origin),
            Client::new(&config.cluster.etcd.ca, node.loopback.into()),
        ) {
            (Ok(program), Ok(client)) => tokio::select! {
                error = program.run(&node.programs) => error,
                () = tend(node, &config, &client, &origin) => return Ok(()),
            },
            (Err(error), _) | (_, Err(error)) => error,
        };
        if node.is_etcd_halted() {
            return Ok(());
        }
        node.report("etcd", Service::crashed("etcd", &error));
        node.update(|state| state.etcd_member = None);
        node.pause(RESTART).await;
    }
}

fn voters(members: &[Member]) -> impl Iterator<Item = IpAddr> {
    let urls = members.iter().filter(|member| !member.is_learner).flat_map(|member| &member.peer_urls);
    urls.filter_map(|url| Some(address_in(url)?.ip()))
}

/// Checks the member's health until it is halted, and has it promoted while it is a learner.
async fn tend(node: &Node, config: &Config, client: &Client, origin: &Origin) {
    loop {
        match check(config, client, origin).await {
            _ if node.is_etcd_halted() => return,
            Ok(voter) => {
                lock(&node.fleet.chronicle).member_votes(voter.cluster, voter.id, node.machine.id, node.hostname());
                node.update(|state| state.etcd_member = Some(voter));
                node.report("etcd", Service::healthy());
                node.pause(HEALTH_INTERVAL).await;
            }
            Err(error) => {
                node.report("etcd", Service::unhealthy(error.root_cause()));
                node.pause(RETRY).await;
            }
        }
    }
}

async fn check(config: &Config, client: &Client, origin: &Origin) -> Result<Voter> {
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
    outcome.map(|()| Voter { cluster: status.header.cluster_id.0, id: status.header.member_id.0 })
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
