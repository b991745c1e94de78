//! How a node reaches others, and which of them it can know about.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use talos_cloud_emulator_world::{Protocol, Source, Target, Verdict};

use super::Node;
use crate::config::Config;
use crate::network;

impl Node {
    /// Where a flow to a modelled address arrives, or Go's words for its failure.
    pub fn route(&self, to: SocketAddr, protocol: Protocol) -> Result<(Target, SocketAddr), String> {
        let dial = if protocol == Protocol::Tcp { "dial tcp" } else { "dial udp" };
        match self.world().route(Source::Machine(self.machine.id), to, protocol) {
            Verdict::Delivered { target, loopback } => Ok((target, loopback)),
            Verdict::Dropped => Err(format!("{dial} {to}: i/o timeout")),
            Verdict::Refused => Err(network::refused(to)),
        }
    }

    /// The running node that a TCP connection arrives at.
    pub fn dial(&self, to: SocketAddr) -> Result<Arc<Self>, String> {
        match self.route(to, Protocol::Tcp)? {
            (Target::Machine(id), _) => self.fleet.node(id),
            (Target::Balancer(_), _) => None,
        }
        .ok_or_else(|| network::refused(to))
    }

    /// The real address behind the cluster's endpoint.
    pub fn reach_endpoint(&self, config: &Config) -> Result<SocketAddr, String> {
        Ok(self.route(network::resolve_endpoint(config)?, Protocol::Tcp)?.1)
    }

    /// The running nodes, this one included, that trust the same Kubernetes CA.
    pub fn cluster(&self, config: &Config) -> Vec<Arc<Self>> {
        let mut nodes = self.fleet.nodes();
        nodes.retain(|node| node.config().is_some_and(|theirs| theirs.cluster.ca.crt == config.cluster.ca.crt));
        nodes
    }

    /// The addresses at which to look for trustd and etcd: the endpoint's, and with `through_kubernetes` those that
    /// the cluster's API servers advertise.
    pub fn control_plane_addresses(&self, config: &Config, through_kubernetes: bool) -> Vec<IpAddr> {
        let endpoint = network::resolve_endpoint(config).ok().map(|endpoint| endpoint.ip());
        let mut servers = if through_kubernetes { self.cluster(config) } else { Vec::new() };
        servers.retain(|node| node.read(|state| state.serves_kubernetes()));
        endpoint
            .into_iter()
            .chain(servers.iter().filter_map(|node| node.kubelet_addresses().first().copied()))
            .collect()
    }

    pub fn kubelet_addresses(&self) -> Vec<IpAddr> {
        self.config().map(|config| network::kubelet_addresses(&config, &self.links())).unwrap_or_default()
    }
}
