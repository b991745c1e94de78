//! The command lines of the Kubernetes control plane: Talos's where a client could tell, and otherwise the cheapest.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talos_cloud_tools::Tool;

use crate::config::{Config, scalar};
use crate::node::Node;
use crate::pki::{self, Authority, Identity};
use crate::process::Program;
use crate::{etcd, network};

/// Those whose work shows in a cluster that runs no containers.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,csrapproving,csrsigning,daemonset,deployment,disruption,\
    endpointslice,garbagecollector,job,namespace,nodeipam,nodelifecycle,podgc,pvc-protection,pv-protection,replicaset,\
    root-ca-cert-publisher,serviceaccount,statefulset,taint-eviction-controller,ttl-after-finished";

/// Whether the programs must restart to go from one config to the other.
pub(super) fn differ(one: &Config, other: &Config) -> bool {
    let read = |config: &Config| {
        let (cluster, network) = (&config.cluster, config.network());
        let keys = [&cluster.ca.crt, &cluster.aggregator_ca.crt, &cluster.service_account.key].map(Clone::clone);
        let texts = [config.issuer().to_owned(), encryption(config).to_string()];
        let admission = cluster.api_server.admission_control.clone();
        (keys, texts, admission, network.pod_subnets, network.service_subnets, config.api_server_port())
    };
    read(one) != read(other)
}

pub(super) fn api_server(node: &Node, config: &Config) -> Result<Program> {
    let (cluster, issuer) = (&config.cluster, config.issuer());
    let advertised = node.kubelet_addresses().first().copied().context("no suitable node IP found")?;
    let front_proxy = Authority::load(&cluster.aggregator_ca)?.client("front-proxy-client", None)?;
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": cluster.api_server.admission_control,
    });

    let mut program = Program::new(node, Tool::KubeApiserver)?;
    program
        .flag("bind-address", node.listen_address())
        .flag("secure-port", config.api_server_port())
        .flag("advertise-address", advertised)
        .identity("tls-cert-file", "tls-private-key-file", &certificate(config, &hosts(node, config))?)?
        .flag("tls-min-version", if node.release.since(14) { "VersionTLS13" } else { "VersionTLS12" })
        .file("client-ca-file", &cluster.ca.crt.0)?
        .file("requestheader-client-ca-file", &cluster.aggregator_ca.crt.0)?
        .identity("proxy-client-cert-file", "proxy-client-key-file", &front_proxy)?
        .flag("service-account-issuer", issuer)
        .flag("api-audiences", issuer)
        .file("service-account-key-file", &cluster.service_account.key.0)?
        .file("service-account-signing-key-file", &cluster.service_account.key.0)?
        .flag("service-cluster-ip-range", comma_separated(&config.network().service_subnets))
        .file("admission-control-config-file", &admission.to_string())?
        .file("encryption-provider-config", &encryption(config).to_string())?
        .flags(&[
            "--allow-privileged",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--enable-bootstrap-token-auth",
            "--requestheader-allowed-names=front-proxy-client",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--profiling=false",
            "--enable-priority-and-fairness=false",
            "--etcd-count-metric-poll-period=0",
            // It lists the keys of every resource each minute.
            "--feature-gates=SizeBasedListCostEstimate=false",
            // The identity comes from the host's name, so the servers would fight over one Lease.
            "--feature-gates=APIServerIdentity=false",
            // No webhook has a container to answer it, and nothing here may dial a modelled address.
            "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
        ]);
    // The same goes for kubelets and aggregated APIs: send what is meant for them to a socket that does not exist.
    let socket = json!({"udsName": "/the-sandbox-runs-no-containers"});
    let nowhere = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": socket}});
    let selections = ["cluster", "controlplane"].map(|name| json!({"name": name, "connection": nowhere}));
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": selections,
    });
    program.file("egress-selector-config-file", &egress.to_string())?;
    match config.document("KubeAPIServerConfig").and(config.document("KubeAuthenticationConfig")) {
        // Its JWT issuers would be dialled, so they are left out.
        Some(document) => {
            let anonymous = &document["configuration"]["anonymous"];
            let (version, kind) = ("apiserver.config.k8s.io/v1beta1", "AuthenticationConfiguration");
            let settings = json!({"apiVersion": version, "kind": kind, "anonymous": anonymous});
            program.file("authentication-config", &settings.to_string())?
        }
        None => program.flag("anonymous-auth", false),
    };
    if node.is_modelled() {
        let etcd_client = Authority::load(&cluster.etcd.ca)?.client("kube-apiserver", None)?;
        program
            .flag("etcd-servers", etcd::url(node.loopback.into(), etcd::CLIENT_PORT))
            .file("etcd-cafile", &cluster.etcd.ca.crt.0)?
            .identity("etcd-certfile", "etcd-keyfile", &etcd_client)?;
    } else {
        // The caches' timers alone keep an emulated processor busy.
        program.flag("etcd-servers", etcd::PLAIN_URL).flag("watch-cache", false);
    }
    Ok(program)
}

/// Replaces the API server's certificate when its names change. The program notices by itself.
pub(super) async fn renew_certificate(node: &Node, api_server: &Program) -> anyhow::Error {
    let current = || node.config().map(|config| (hosts(node, &config), config));
    let mut issued = current().map(|(hosts, _)| hosts);
    loop {
        let (hosts, config) = node.fleet.until(|| current().filter(|(hosts, _)| Some(hosts) != issued.as_ref())).await;
        let renewed = certificate(&config, &hosts).and_then(|identity| {
            api_server.write("tls-private-key-file", &identity.key)?;
            api_server.write("tls-cert-file", &identity.certificate)
        });
        if let Err(error) = renewed {
            return error;
        }
        issued = Some(hosts);
    }
}

fn certificate(config: &Config, hosts: &[String]) -> Result<Identity> {
    Authority::load(&config.cluster.ca)?.server("kube-apiserver", hosts)
}

/// What Talos lists, and the loopback addresses at which clients outside the model find the server.
fn hosts(node: &Node, config: &Config) -> Vec<String> {
    let network = config.network();
    let balancers = (node.world().balancers().into_iter())
        .flat_map(|balancer| balancer.public_addresses.into_iter().chain(balancer.private.map(|own| own.address)));
    let shared = network::shared_addresses(config, &node.links()).into_iter().map(|(_, shared)| shared);
    let loopback = balancers.chain(shared).filter_map(|address| node.world().loopback_of(address));
    let loopback = loopback.chain([node.loopback, Ipv4Addr::LOCALHOST]).map(IpAddr::from);
    let addresses = node.addresses().into_iter().chain(network.service_addresses(1)).chain(loopback);
    let names = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost"].map(str::to_owned);
    let names = (names.into_iter())
        .chain([format!("kubernetes.default.svc.{}", network.dns_domain), node.hostname(), node.fqdn()])
        .chain(config.endpoint().map(|(host, _)| host))
        .chain(config.cluster.api_server.cert_sans.clone());
    pki::hosts(addresses, names)
}

fn encryption(config: &Config) -> Value {
    let secret = &config.cluster.secretbox_encryption_secret;
    let secretbox = (!secret.is_empty()).then(|| json!({"secretbox": {"keys": [{"name": "key2", "secret": secret}]}}));
    let providers: Value = secretbox.into_iter().chain([json!({"identity": {}})]).collect();
    let resources = match config.document("KubeEtcdEncryptionConfig") {
        Some(document) => document["config"]["resources"].clone(),
        None => json!([{"resources": ["secrets"], "providers": providers}]),
    };
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources})
}

pub(super) fn controller_manager(node: &Node, config: &Config) -> Result<Program> {
    let (ca, network) = (&config.cluster.ca, config.network());
    let mut program = Program::new(node, Tool::KubeControllerManager)?;
    program
        .file("kubeconfig", &local_kubeconfig(node, config, "system:kube-controller-manager")?)?
        .file("root-ca-file", &ca.crt.0)?
        .file("cluster-signing-cert-file", &ca.crt.0)?
        .file("cluster-signing-key-file", &ca.key.0)?
        .flag("cluster-cidr", comma_separated(&network.pod_subnets))
        .flag("service-cluster-ip-range", comma_separated(&network.service_subnets))
        .flag("controllers", CONTROLLERS)
        .flags(&["--allocate-node-cidrs", "--configure-cloud-routes=false", "--leader-elect=false", "--secure-port=0"])
        .flags(&["--kube-api-qps=200", "--kube-api-burst=400"])
        .flag("node-monitor-period", format!("{:?}", node.pace(Duration::from_secs(1))))
        .flag("node-monitor-grace-period", format!("{:?}", node.pace(Duration::from_secs(25))));
    // With masks that do not fit the pod ranges it exits, and no kubelet gets a certificate.
    for pods in network.pod_subnets.iter().filter(|_| config.document("KubeNetworkConfig").is_some()) {
        program.flag(
            &format!("node-cidr-mask-size-ipv{}", if pods.addr().is_ipv4() { 4 } else { 6 }),
            config.node_mask(pods),
        );
    }
    let arguments = config.cluster.controller_manager.extra_args.iter();
    for (name, mask) in arguments.filter(|(name, _)| name.starts_with("node-cidr-mask-size")) {
        program.flag(name, scalar(mask));
    }
    Ok(program)
}

pub(super) fn scheduler(node: &Node, config: &Config) -> Result<Program> {
    let mut program = Program::new(node, Tool::KubeScheduler)?;
    let kubeconfig = program.write("kubeconfig", &local_kubeconfig(node, config, "system:kube-scheduler")?)?;
    let settings = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig},
        "leaderElection": {"leaderElect": false},
        "podMaxBackoffSeconds": 1,
    });
    program.file("config", &settings.to_string())?.flag("secure-port", 0);
    Ok(program)
}

/// Gives the controllers all rights, which spares the start a token for each.
fn local_kubeconfig(node: &Node, config: &Config, user: &str) -> Result<String> {
    let identity = Authority::load(&config.cluster.ca)?.client(user, Some("system:masters"))?;
    Ok(kubeconfig(config, &format!("https://{}:{}", node.loopback, config.api_server_port()), &identity).to_string())
}

pub(crate) fn kubeconfig(config: &Config, server: &str, identity: &Identity) -> Value {
    let (name, encode) = (&config.cluster.cluster_name, |text: &str| BASE64_STANDARD.encode(text));
    let user = format!("admin@{name}");
    let cluster = json!({"server": server, "certificate-authority-data": encode(&config.cluster.ca.crt.0)});
    let keys =
        json!({"client-certificate-data": encode(&identity.certificate), "client-key-data": encode(&identity.key)});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user, "user": keys}],
        "contexts": [{"name": user, "context": {"cluster": name, "namespace": "default", "user": user}}],
        "current-context": user,
    })
}

fn comma_separated(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
