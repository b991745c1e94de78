//! A stand-in kubelet. It joins as a real one does, and then reports on pods without running them.

mod cilium;
mod drain;
mod pods;
mod registration;
mod static_pods;
mod status;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::sleep;

pub(crate) use self::drain::drain;
pub(crate) use self::registration::{PROVIDED_ADDRESSES, UNINITIALIZED};
pub(crate) use self::static_pods::CONFIG_VERSION;
use crate::config::{Config, scalar};
use crate::fleet::lock;
use crate::kubernetes::client::objects;
use crate::kubernetes::{Client, Credentials, Mirror, Object, now};
use crate::node::{Node, Service};
use crate::pki::{self, Identity};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const RETRY: Duration = Duration::from_millis(300);
const RESTART: Duration = Duration::from_millis(300);
const HEARTBEAT: Duration = Duration::from_secs(5);
/// How often to look again at what no watch reports, such as a Secret that a pod waits for.
const RESYNC: Duration = Duration::from_secs(1);

struct Kubelet<'a> {
    node: &'a Node,
    config: &'a Config,
    name: String,
    addresses: Vec<IpAddr>,
    client: Client,
}

pub(crate) async fn run(node: &Node) -> Infallible {
    node.prepare("kubelet").await;
    loop {
        // A kubelet registers once. If its Node is deleted, it goes without one until it restarts.
        let (restarts, registered) = (node.read(|state| state.kubelet_restarts), AtomicBool::new(false));
        tokio::select! {
            biased;
            () = node.fleet.until(|| node.read(|state| state.kubelet_restarts != restarts).then_some(())) => {}
            never = node.with_config(|_, _| true, |config| start(node, config, &registered)) => return never,
        }
        node.report("kubelet", Service::preparing("Running pre state"));
        sleep(RESTART).await;
    }
}

async fn start(node: &Node, config: Arc<Config>, registered: &AtomicBool) {
    if node.release.since(14) && config.cluster.network.is_none() {
        return node.report("kubelet", Service::waiting("Waiting for kubelet config: cluster.network is not set"));
    }
    let no_address = || Service::waiting("Waiting for kubelet config: no suitable node IP found");
    let addresses = node
        .until_ready("kubelet", || {
            Some(node.kubelet_addresses()).filter(|found| !found.is_empty()).ok_or_else(no_address)
        })
        .await;
    node.report("kubelet", Service::healthy());
    let complain = |problem: String| node.update(|state| state.kubelet_problem = Some(problem));
    loop {
        let server = node.fleet.until(|| api_server(node, &config).map_err(complain).ok()).await;
        let Err(error) = async {
            let kubelet = Kubelet::connect(node, &config, &addresses, server).await?;
            if !registered.load(Ordering::Relaxed) {
                kubelet.register().await.context("registering the node")?;
                registered.store(true, Ordering::Relaxed);
            }
            kubelet.request_serving_certificate().await.context("requesting a serving certificate")?;
            kubelet.work(server).await
        }
        .await;
        complain(format!("{error:#}"));
        node.pause_for_kubernetes(node.fleet.spread(RETRY)).await;
    }
}

/// What KubePrism would choose, knowing no other control plane than the endpoint and the node itself.
fn api_server(node: &Node, config: &Config) -> Result<SocketAddr, String> {
    if node.read(|state| state.serves_kubernetes()) {
        return Ok((node.loopback, config.api_server_port()).into());
    }
    let endpoint = node.reach_endpoint(config)?;
    let anyone_serves = node.may_find(|peer| peer.serves_kubernetes());
    anyone_serves.then_some(endpoint).ok_or_else(|| format!("no answer from {}", config.cluster.control_plane.endpoint))
}

impl<'a> Kubelet<'a> {
    async fn connect(node: &'a Node, config: &'a Config, addresses: &[IpAddr], server: SocketAddr) -> Result<Self> {
        let name = registration::node_name(node, config);
        let saved = lock(&node.storage.saved).kubelet.clone().filter(|(issued_to, _)| *issued_to == name);
        let identity = match saved {
            Some((_, identity)) => identity,
            None => request_certificate(node, config, server, &name).await.context("requesting a certificate")?,
        };
        lock(&node.storage.saved).kubelet = Some((name.clone(), identity.clone()));
        let client = Client::new(server, &config.cluster.ca.crt.0, Credentials::Certificate(&identity))?;
        Ok(Self { node, config, name, addresses: addresses.to_vec(), client })
    }

    /// Nothing in Kubernetes approves such a request. No certificate is served here, so none is waited for.
    async fn request_serving_certificate(&self) -> Result<()> {
        if self
            .config
            .machine
            .kubelet
            .extra_args
            .get("rotate-server-certificates")
            .is_none_or(|on| scalar(on) != "true")
        {
            return Ok(());
        }
        let mut subject = pki::subject(&format!("system:node:{}", self.name), Some("system:nodes"));
        let hosts = pki::hosts(self.addresses.iter().copied(), [self.name.clone()]);
        subject.subject_alt_names = rcgen::CertificateParams::new(hosts)?.subject_alt_names;
        let spec = json!({
            "request": BASE64_STANDARD.encode(subject.serialize_request(&pki::new_key()?)?.pem()?),
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
        });
        let request = json!({"metadata": {"name": format!("csr-serving-{}", self.name)}, "spec": spec});
        self.client.create(REQUESTS, &request).await.map(drop)
    }

    /// Goes on until the API server is lost.
    async fn work(&self, server: SocketAddr) -> Result<Infallible> {
        let (nodes, pods) = (Mirror::default(), Mirror::default());
        let (own_node, own_pods) = (format!("metadata.name={}", self.name), format!("spec.nodeName={}", self.name));
        let own_server_stops = self.node.fleet.until(|| self.node.read(|it| !it.serves_kubernetes()).then_some(()));
        tokio::select! {
            never = self.client.mirror("/api/v1/nodes", &own_node, &nodes) => Ok(never),
            never = self.client.mirror("/api/v1/pods", &own_pods, &pods) => Ok(never),
            never = self.reconcile_forever(&nodes, &pods) => Ok(never),
            lost = self.keep_lease(server) => lost,
            () = own_server_stops, if server.ip() == self.node.loopback => bail!("the node's API server has stopped"),
        }
    }

    async fn keep_lease(&self, server: SocketAddr) -> Result<Infallible> {
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
        loop {
            if server.ip() != self.node.loopback {
                self.node.reach_endpoint(self.config).map_err(anyhow::Error::msg)?;
            }
            let spec = json!({"holderIdentity": self.name, "leaseDurationSeconds": 40, "renewTime": now()});
            let lease = json!({"metadata": {"name": self.name}, "spec": spec});
            if self.client.merge(&format!("{leases}/{}", self.name), &lease).await?.is_none() {
                self.client.create(leases, &lease).await?;
            }
            self.node.pause(self.node.fleet.spread(HEARTBEAT).min(HEARTBEAT * 2)).await;
        }
    }

    async fn reconcile_forever(&self, nodes: &Mirror, pods: &Mirror) -> Infallible {
        let (mut node_changes, mut pod_changes) = (nodes.subscribe(), pods.subscribe());
        let concerns = || self.node.read(|state| (state.wants_cordon(), state.api_server.clone()));
        let mut heeded = concerns();
        loop {
            let is_settled = !self.config.is_control_plane()
                && pods
                    .borrow()
                    .iter()
                    .flat_map(BTreeMap::values)
                    .all(|pod| pod.is_ready() || pod["status"]["phase"] == "Succeeded");
            tokio::select! {
                _ = node_changes.changed() => {}
                _ = pod_changes.changed() => {}
                () = self.node.fleet.until(|| (concerns() != heeded).then_some(())) => {}
                () = self.node.pause(if is_settled { HEARTBEAT } else { RESYNC }) => {}
            }
            self.node.pause(Duration::from_millis(30)).await;
            node_changes.mark_unchanged();
            pod_changes.mark_unchanged();
            heeded = concerns();
            if nodes.borrow().is_none() || pods.borrow().is_none() {
                continue;
            }
            let Some(object) = objects(nodes).pop() else {
                self.node.update(|state| (state.node_ready, state.cordoned) = (None, false));
                continue;
            };
            let problem = self.reconcile(&object, &objects(pods)).await.err().map(|error| format!("{error:#}"));
            self.node.update(|state| {
                (state.node_ready, state.kubelet_problem) = (Some(object.is_ready()), problem);
                state.cordoned = object["spec"]["unschedulable"] == true;
            });
        }
    }

    async fn reconcile(&self, object: &Value, pods: &[Value]) -> Result<()> {
        let network = self.pod_network(object, pods).await?;
        // Each part goes on when another fails.
        let labelled = self.apply_machine_config(object).await;
        let reported = self.report_node(object, &network).await;
        let mirrored = self.sync_mirror_pods(object, pods).await;
        let synced = self.sync_pods(object, pods, &network).await;
        labelled.and(reported).and(mirrored).and(synced)
    }
}

/// Trades the cluster's bootstrap token for a certificate, which the controller manager approves and signs.
async fn request_certificate(node: &Node, config: &Config, server: SocketAddr, name: &str) -> Result<Identity> {
    let client = Client::new(server, &config.cluster.ca.crt.0, Credentials::Token(&config.cluster.token))?;
    let key = pki::new_key()?;
    let request = pki::subject(&format!("system:node:{name}"), Some("system:nodes")).serialize_request(&key)?.pem()?;
    let spec = json!({
        "request": BASE64_STANDARD.encode(request),
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["digital signature", "client auth"],
    });
    let created = client.create(REQUESTS, &json!({"metadata": {"generateName": "csr-"}, "spec": spec})).await?;
    let path = format!("{REQUESTS}/{}", created.unwrap_or_default().name());
    for _ in 0..100 {
        node.pause_for_kubernetes(node.fleet.spread(RETRY)).await;
        let request = client.get(&path).await?.context("the request is gone")?;
        if let Some(certificate) = request["status"]["certificate"].as_str() {
            let certificate = String::from_utf8(BASE64_STANDARD.decode(certificate)?)?;
            return Ok(Identity { certificate, key: key.serialize_pem() });
        }
    }
    bail!("timed out waiting for the condition")
}
