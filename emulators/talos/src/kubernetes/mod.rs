//! A control plane's share of Kubernetes: its API server, the bootstrap manifests, and on one node the controllers.

pub(crate) mod client;
mod environment;
pub(crate) mod manifests;
mod object;
mod programs;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

pub(crate) use self::client::{Client, Credentials, Mirror};
pub(crate) use self::environment::References;
pub(crate) use self::object::{Object, now};
pub(crate) use self::programs::kubeconfig;
use crate::config::Config;
use crate::node::Node;
use crate::pki::{Authority, Identity};
use crate::process::Program;
use crate::{election, stand_ins};

const RESTART: Duration = Duration::from_secs(1);

/// Talos runs the static pods only while its etcd service runs.
pub(crate) async fn run(node: &Node) -> Infallible {
    let serve = async |config: Arc<Config>| loop {
        node.update(|state| state.api_server = Some(Err("starting".to_owned())));
        let Err(error) = serve(node, &config).await;
        tracing::warn!(node = node.machine.name, "kube-apiserver: {error:#}");
        node.update(|state| state.api_server = Some(Err(format!("{error:#}"))));
        sleep(RESTART).await;
    };
    loop {
        node.fleet.until(|| node.read(|state| state.etcd_member)).await;
        tokio::select! {
            never = node.with_config(programs::differ, &serve) => return never,
            () = node.until_etcd_stops() => node.update(|state| state.api_server = None),
        }
    }
}

pub(crate) fn admin(config: &Config) -> Result<Identity> {
    Authority::load(&config.cluster.ca)?.client("admin", Some("system:masters"))
}

/// An administrator's client of the node's own API server.
pub(crate) fn local_client(node: &Node, config: &Config) -> Result<Client> {
    let server = (node.loopback, config.api_server_port()).into();
    Client::new(server, &config.cluster.ca.crt.0, Credentials::Certificate(&admin(config)?))
}

/// Runs until the API server fails.
async fn serve(node: &Node, config: &Config) -> Result<Infallible> {
    let client = local_client(node, config)?;
    let api_server = programs::api_server(node, config)?;
    let (manager, scheduler) = (programs::controller_manager(node, config)?, programs::scheduler(node, config)?);
    let controllers = || async {
        tokio::join!(keep_running(node, &manager), keep_running(node, &scheduler), stand_ins::run(node, &client)).0
    };
    let once_ready = async {
        while !client.is_ready().await {
            node.pause_for_kubernetes(Duration::from_millis(150)).await;
        }
        node.update(|state| state.api_server = Some(Ok(())));
        let control = election::lead(node, "controllers", controllers);
        tokio::join!(control, node.with_config(|_, _| true, |config| create_manifests(node, config, &client))).0
    };
    tokio::select! {
        error = api_server.run(&node.programs) => Err(error),
        error = programs::renew_certificate(node, &api_server) => Err(error),
        never = once_ready => Ok(never),
    }
}

async fn keep_running(node: &Node, program: &Program) -> Infallible {
    loop {
        let error = program.run(&node.programs).await;
        tracing::warn!(node = node.machine.name, "a controller ended: {error:#}");
        sleep(RESTART).await;
    }
}

async fn create_manifests(node: &Node, config: Arc<Config>, client: &Client) {
    let mut missing: Vec<_> = manifests::of(&config, &node.release).into_values().flatten().collect();
    missing.sort_by_key(|object| !["Namespace", "CustomResourceDefinition"].contains(&object.text("/kind")));
    let mut pause = Duration::from_millis(100);
    while !missing.is_empty() {
        for object in std::mem::take(&mut missing) {
            if let Err(error) = manifests::create(client, &object, &node.release).await {
                tracing::debug!(node = node.machine.name, "creating {} {}: {error:#}", object["kind"], object.name());
                missing.push(object);
            }
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(10));
    }
}
