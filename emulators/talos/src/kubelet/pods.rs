//! Decides how each pod on a node fares.

use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use serde_json::{Value, json};
use talos_cloud_emulator_world::Protocol;

use super::static_pods::MIRROR;
use super::status::Fate;
use super::{Kubelet, cilium};
use crate::config::Scalars;
use crate::kubernetes::{Object, References};
use crate::network;

const VXLAN_PORT: u16 = 4789;

/// The DaemonSets of CNIs other than Flannel. Their networks are not modelled, and always work.
const OTHER_CNIS: [&str; 9] = [
    "antrea-agent",
    "calico-node",
    "canal",
    "cilium",
    "custom-cni",
    "kindnet",
    "kube-ovn-cni",
    "kube-router",
    "weave-net",
];

#[derive(PartialEq)]
pub(super) enum PodNetwork {
    Absent,
    /// Cilium's agent exits with this error before it installs its CNI config.
    Failed(String),
    /// Flannel has installed its CNI config, which makes the Node ready, and then exited with this error.
    Crashed(String),
    /// Packets between this node's pods and another's are lost.
    Partitioned(String),
    Working,
}

impl Kubelet<'_> {
    pub(super) async fn pod_network(&self, object: &Value, pods: &[Value]) -> Result<PodNetwork> {
        if let Some(agent) = pods.iter().find(|pod| cilium::is_agent(pod)) {
            return self.cilium_network(object, agent, pods).await;
        }
        let mut running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running");
        let flannel = running.clone().find(|pod| is_flannel(pod)).map(|pod| {
            let arguments = with_annotated_link(pod.arguments().collect(), &self.config.machine.node_annotations);
            network::flannel_address(&arguments, &self.node.links(), &self.config.network().pod_subnets)
        });
        self.node.update(|state| state.overlay_address = flannel.clone().and_then(Result::ok));
        Ok(match flannel {
            Some(Err(error)) => PodNetwork::Crashed(error),
            Some(Ok(own)) if pods.iter().any(|pod| !uses_host_network(pod)) => {
                self.lost_tunnel(own, VXLAN_PORT).map_or(PodNetwork::Working, PodNetwork::Partitioned)
            }
            Some(Ok(_)) => PodNetwork::Working,
            None if running.any(|pod| pod.owner("DaemonSet").is_some_and(|name| OTHER_CNIS.contains(&name))) => {
                PodNetwork::Working
            }
            None => PodNetwork::Absent,
        })
    }

    pub(super) fn lost_tunnel(&self, own: IpAddr, port: u16) -> Option<String> {
        self.node.cluster(self.config).iter().find_map(|peer| {
            let theirs = peer.read(|state| state.overlay_address)?;
            let there = self.node.route((theirs, port).into(), Protocol::Udp);
            let back = there.and_then(|_| peer.route((own, port).into(), Protocol::Udp));
            back.err().map(|error| format!("pods on {} are out of reach: {error}", peer.hostname()))
        })
    }

    pub(super) async fn sync_pods(&self, object: &Value, pods: &[Value], network: &PodNetwork) -> Result<()> {
        let ranges = object.items("/spec/podCIDRs").iter().filter_map(|range| range.as_str()?.parse().ok());
        let ranges: Vec<IpNet> = ranges.collect();
        let is_free = |address: &IpAddr| pods.iter().all(|pod| pod.text("/status/podIP") != address.to_string());
        // The same position in each family's range.
        let at = |position| ranges.iter().map(|range| range.hosts().nth(position)).collect::<Option<Vec<_>>>();
        let mut free = (1..).map_while(at).take_while(|all| !all.is_empty()).filter(|all| all.iter().all(is_free));
        let mut outcome = Ok(());
        for pod in pods {
            outcome = outcome.and(self.sync_pod(pod, network, &mut free).await);
        }
        outcome
    }

    async fn sync_pod(
        &self,
        pod: &Value,
        network: &PodNetwork,
        free: &mut impl Iterator<Item = Vec<IpAddr>>,
    ) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
        match pod["metadata"]["deletionGracePeriodSeconds"].as_u64() {
            Some(0) => return Ok(()),
            Some(_) => return self.client.delete_now(&path).await,
            None if ["Succeeded", "Failed"].contains(&pod.text("/status/phase")) => return Ok(()),
            None => {}
        }
        let fate = self.fate(pod, network).await?;
        if !fate.is_shown_by(pod) {
            let host = self.addresses.first().copied();
            let held = pod.items("/status/podIPs").iter().filter_map(|entry| entry.text("/ip").parse().ok());
            let addresses = match uses_host_network(pod) {
                true => Vec::from_iter(host),
                false if matches!(fate, Fate::Creating(_)) => Vec::new(),
                false if pod.text("/status/podIP").is_empty() => free.next().unwrap_or_default(),
                false => held.collect(),
            };
            let patch =
                json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": fate.status(pod, host, &addresses)});
            self.client.merge_lists(&format!("{path}/status"), &patch).await?;
        }
        Ok(())
    }

    async fn fate(&self, pod: &Value, network: &PodNetwork) -> Result<Fate> {
        if !pod.annotation(MIRROR).is_empty() {
            return Ok(self.static_pod_fate(pod));
        }
        let own_network = if uses_host_network(pod) { &PodNetwork::Working } else { network };
        if pod["status"]["phase"] != "Running"
            && let Some(obstacle) = self.obstacle_to_start(pod, own_network).await?
        {
            return Ok(obstacle);
        }
        Ok(match (own_network, network) {
            _ if pod.owner("Job").is_some() => Fate::Completed,
            (_, PodNetwork::Crashed(error)) if is_flannel(pod) => Fate::Crashing(error.clone()),
            (_, PodNetwork::Failed(error)) if cilium::is_agent(pod) => Fate::Crashing(error.clone()),
            (PodNetwork::Partitioned(why) | PodNetwork::Crashed(why), _) => Fate::Unready(why.clone()),
            _ => Fate::Ready,
        })
    }

    async fn obstacle_to_start(&self, pod: &Value, network: &PodNetwork) -> Result<Option<Fate>> {
        let mut references = References::of(pod, &self.client);
        Ok(match network {
            PodNetwork::Absent | PodNetwork::Failed(_) => {
                Some(Fate::Creating("network is not ready: cni plugin not initialized".to_owned()))
            }
            PodNetwork::Crashed(_) => Some(Fate::Creating(
                "failed to set up the pod's network: open /run/flannel/subnet.env: no such file or directory"
                    .to_owned(),
            )),
            _ => match references.volumes().await? {
                Err(missing) => Some(Fate::Creating(missing)),
                Ok(()) => references.environment().await?.err().map(Fate::Misconfigured),
            },
        })
    }
}

/// Unless an argument names a link, Flannel takes the one whose address its Node is annotated with.
fn with_annotated_link<'a>(mut arguments: Vec<&'a str>, annotations: &'a Scalars) -> Vec<&'a str> {
    let annotated = |key: &&str| annotations.get(&format!("flannel.alpha.coreos.com/{key}"))?.as_str();
    let address = ["node-public-ip", "node-public-ipv6"].iter().find_map(annotated);
    if let Some(address) = address.filter(|_| !arguments.iter().any(|argument| argument.starts_with("--iface"))) {
        arguments.extend(["--iface", address]);
    }
    arguments
}

fn is_flannel(pod: &Value) -> bool {
    pod.owner("DaemonSet").is_some_and(|name| name.starts_with("kube-flannel"))
}

fn uses_host_network(pod: &Value) -> bool {
    pod["spec"]["hostNetwork"] == true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotation_picks_flannels_link_unless_an_argument_does() {
        let annotations = [("flannel.alpha.coreos.com/node-public-ipv6".to_owned(), "fd00::2".into())].into();
        assert_eq!(with_annotated_link(vec!["--ip-masq"], &annotations), ["--ip-masq", "--iface", "fd00::2"]);
        assert_eq!(with_annotated_link(vec!["--iface-can-reach=::1"], &annotations), ["--iface-can-reach=::1"]);
    }
}
