//! What real kubectl and talosctl make of the cluster, with the credentials that the CLI prints.
//!
//! No check is tried twice: `up` has said that the cluster is ready.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use talos_cloud_tools::Tool;
use tokio::process::Command;

use super::DATA_DISK;
use super::cli::{Cli, Node, Status};
use crate::process::output;
use crate::report::Report;

const DEADLINE: Duration = Duration::from_secs(60);

pub struct Clients {
    status: Status,
    kubeconfig: PathBuf,
    talosconfig: PathBuf,
}

impl Clients {
    pub async fn new(cli: &Cli) -> Result<Self> {
        let status = cli.status().await?;
        for Node { name, public_addresses: addresses, .. } in &status.nodes {
            let is_dual_stack = addresses.iter().any(IpAddr::is_ipv4) && addresses.iter().any(IpAddr::is_ipv6);
            ensure!(is_dual_stack, "{name} has the addresses {addresses:?}");
        }
        let (kubeconfig, talosconfig) =
            tokio::try_join!(cli.credentials("kubeconfig"), cli.credentials("talosconfig"))?;
        Ok(Self { status, kubeconfig, talosconfig })
    }

    pub async fn check(&self, report: &mut Report) {
        let vip = self.status.endpoint.host_str().unwrap_or_default();
        report.time(&format!("kubectl: the VIP {vip} lists every node as Ready"), self.nodes_are_ready()).await;
        report.time("kubectl: Argo CD is available", self.argo_cd_is_available()).await;
        let write = self.kubectl("create configmap e2e --from-literal=through=vip");
        report.time("kubectl: the VIP takes a write", write).await;
        for node in &self.status.nodes {
            for &address in &node.public_addresses {
                let at = format!("{} at {address}", node.name);
                if node.is_control_plane() {
                    report.time(&format!("kubectl: {at} reads that write"), self.reads_the_write(address)).await;
                    report.time(&format!("talosctl: {at} lists etcd's members"), self.lists_members(address)).await;
                } else {
                    let proxied = self.is_running(format!("--nodes {address}"));
                    report.time(&format!("talosctl: {at} is reached through a control plane"), proxied).await;
                }
                report.time(&format!("talosctl: {at} is running and ready"), self.is_running(directly(address))).await;
            }
            let name = format!("talosctl: {} has its user volume on the data disk", node.name);
            report.time(&name, self.has_user_volume(node)).await;
        }
    }

    /// What any Helm upgrade or config change would move.
    pub async fn revisions(&self) -> Result<BTreeSet<String>> {
        let releases = self.kubectl("get secrets --all-namespaces --selector=owner=helm --output=name").await?;
        ensure!(!releases.is_empty(), "there is no Helm release");
        let mut revisions: BTreeSet<_> = releases.lines().map(str::to_owned).collect();
        for node in &self.status.nodes {
            let get =
                format!("{} get machineconfig v1alpha1 --output jsonpath={{.metadata.version}}", forwarded(node)?);
            revisions.insert(format!("version {} of {}'s config", self.talosctl(&get).await?.trim(), node.name));
        }
        Ok(revisions)
    }

    /// Kubernetes has a Node for each of that many nodes and no other, and all are Ready.
    pub async fn has_nodes(&self, count: usize) -> Result<()> {
        let listed = self.kubectl("get nodes --output=name").await?;
        ensure!(listed.lines().count() == count, "Kubernetes lists {listed}");
        same_names(listed.lines().map(|line| line.trim_start_matches("node/")), self.status.nodes.iter())?;
        self.nodes_are_ready().await
    }

    async fn nodes_are_ready(&self) -> Result<()> {
        let server = self.kubectl("config view --minify --output=jsonpath={.clusters[0].cluster.server}").await?;
        let server = url::Url::parse(&server)?;
        ensure!(server == self.status.endpoint, "the kubeconfig names {server}");
        let vip: IpAddr = server.host_str().unwrap_or_default().trim_matches(['[', ']']).parse()?;
        ensure!(!self.status.nodes.iter().any(|node| node.public_addresses.contains(&vip)), "it is a node's address");

        let nodes: Value = serde_json::from_str(&self.kubectl("get nodes --output=json").await?)?;
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let ready = items(&nodes["items"]).filter(|node| items(&node["status"]["conditions"]).any(is_ready));
        same_names(ready.filter_map(|node| node["metadata"]["name"].as_str()), self.status.nodes.iter())
    }

    /// `wait` fails where there is no Deployment.
    async fn argo_cd_is_available(&self) -> Result<String> {
        self.kubectl("wait --namespace=argocd --for=condition=Available --timeout=0 deployments --all").await
    }

    async fn reads_the_write(&self, address: IpAddr) -> Result<()> {
        let server = SocketAddr::new(address, 6443);
        let get = format!("--server=https://{server} get configmap e2e --output=jsonpath={{.data.through}}");
        let read = self.kubectl(&get).await?;
        ensure!(read == "vip", "it read {read:?}");
        Ok(())
    }

    async fn lists_members(&self, address: IpAddr) -> Result<()> {
        let table = self.talosctl(&format!("{} etcd members", directly(address))).await?;
        let column = table.split_whitespace().position(|word| word == "HOSTNAME").with_context(|| table.clone())?;
        // The last column says whether the member is a learner.
        let voters = table.lines().filter(|row| row.trim_end().ends_with("false"));
        let names = voters.filter_map(|row| row.split_whitespace().nth(column));
        same_names(names, self.status.control_planes()).context(table)
    }

    async fn is_running(&self, route: String) -> Result<()> {
        let spec = self.spec(&route, "machinestatus").await?;
        ensure!(spec["stage"] == "running" && spec["status"]["ready"] == true, "{spec}");
        Ok(())
    }

    /// The data disk comes after the system disk and `cidata`.
    async fn has_user_volume(&self, node: &Node) -> Result<()> {
        let spec = self.spec(&forwarded(node)?, &format!("volumestatus u-{DATA_DISK}")).await?;
        ensure!(spec["phase"] == "ready" && spec["location"] == "/dev/vdc1", "{spec}");
        Ok(())
    }

    async fn spec(&self, route: &str, resource: &str) -> Result<Value> {
        let printed = self.talosctl(&format!("{route} get {resource} --output json")).await?;
        Ok(serde_json::from_str::<Value>(&printed).context(printed)?["spec"].clone())
    }

    async fn kubectl(&self, words: &str) -> Result<String> {
        self.run(Tool::Kubectl, words).await
    }

    async fn talosctl(&self, words: &str) -> Result<String> {
        self.run(Tool::Talosctl, words).await
    }

    async fn run(&self, tool: Tool, words: &str) -> Result<String> {
        let mut command = Command::new(talos_cloud_tools::find(tool).await?);
        // None of the user's proxies, contexts or caches.
        command.args(words.split(' ')).env_clear().env("HOME", self.kubeconfig.with_file_name(""));
        command.env("KUBECONFIG", &self.kubeconfig).env("TALOSCONFIG", &self.talosconfig);
        tokio::time::timeout(DEADLINE, output(&mut command)).await.with_context(|| format!("{tool} {words} hangs"))?
    }
}

fn directly(address: IpAddr) -> String {
    format!("--endpoints {address} --nodes {address}")
}

/// Through the endpoints that the talosconfig names.
fn forwarded(node: &Node) -> Result<String> {
    Ok(format!("--nodes {}", node.public_addresses.first().context("a node has no address")?))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn same_names<'a>(found: impl Iterator<Item = &'a str>, expected: impl Iterator<Item = &'a Node>) -> Result<()> {
    let found: BTreeSet<_> = found.collect();
    let expected: BTreeSet<_> = expected.map(|node| node.name.as_str()).collect();
    ensure!(found == expected, "found {found:?}, and not {expected:?}");
    Ok(())
}
