//! The command lines of etcd, and of etcdctl for a recovery.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use talos_cloud_tools::Tool;

use super::{CLIENT_PORT, Origin, PEER_PORT, PLAIN_URL, url};
use crate::config::Config;
use crate::fleet::lock;
use crate::network;
use crate::node::Node;
use crate::pki::{self, Authority};
use crate::process::Program;

const HEARTBEAT: Duration = Duration::from_millis(250);

pub(super) fn etcd(node: &Node, config: &Config, address: IpAddr, origin: &Origin) -> Result<Program> {
    let (ca, name) = (&config.cluster.etcd.ca, node.hostname());
    let [peers, clients] = [PEER_PORT, CLIENT_PORT].map(|port| url(node.real_address(address), port));
    // etcd checks a peer's certificate against its source address, which may be 127.0.0.1 or a shared one.
    let shared = network::shared_addresses(config, &node.links()).into_iter().map(|(_, shared)| shared);
    let addresses =
        node.addresses().into_iter().chain(shared).chain([node.loopback.into(), Ipv4Addr::LOCALHOST.into()]);
    let identity = Authority::load(ca)?.peer(&name, &pki::hosts(addresses, [name.clone(), "localhost".to_owned()]))?;
    let (initial_cluster, state) = match origin {
        Origin::Founded | Origin::Recovered { .. } => (format!("{name}={peers}"), "new"),
        Origin::Joined { initial_cluster, .. } => (initial_cluster.clone(), "existing"),
    };

    let mut listeners = vec![url(node.listen_address(), CLIENT_PORT)];
    listeners.extend((!node.is_modelled()).then(|| PLAIN_URL.to_owned()));

    let mut program = Program::new(node, Tool::Etcd)?;
    program
        .flag("name", &name)
        .flag("data-dir", node.storage.etcd_dir().display())
        .flag("initial-cluster", initial_cluster)
        .flag("initial-cluster-state", state)
        // Gives a cluster that is founded again at the same address an id of its own.
        .flag("initial-cluster-token", &node.boot_id)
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
        .flags(&["--unsafe-no-fsync"]);
    Ok(program)
}

/// Makes the data directory of a new cluster of one from the uploaded snapshot.
pub(super) async fn restore(node: &Node, address: IpAddr, skips_hash_check: bool) -> Result<()> {
    let snapshot = lock(&node.storage.saved).snapshot.clone();
    let snapshot =
        snapshot.context("error verifying snapshot: stat /var/lib/etcd.snapshot: no such file or directory")?;
    let (name, peers) = (node.hostname(), url(node.real_address(address), PEER_PORT));
    let mut program = Program::new(node, Tool::Etcdctl)?;
    let file = program.write("snapshot", snapshot)?;
    program
        .flags(&["snapshot", "restore", &file.to_string_lossy()])
        .flag("name", &name)
        .flag("data-dir", node.storage.etcd_dir().display())
        .flag("initial-cluster", format!("{name}={peers}"))
        .flag("initial-cluster-token", &node.boot_id)
        .flag("initial-advertise-peer-urls", &peers)
        .flag("skip-hash-check", skips_hash_check);
    program.complete(&node.programs).await.context("error recovering from the snapshot")?;
    lock(&node.storage.saved).snapshot = None;
    Ok(())
}
