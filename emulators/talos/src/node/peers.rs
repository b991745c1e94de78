//! How a node reaches others, and which of them it can know about.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use talos_cloud_emulator_world::{Protocol, Source, Verdict};

use super::Node;
use crate::config::Config;
use crate::network;

impl Node {
    /// The real address at which a flow arrives, or Go's words for its failure.
    pub fn route(&self, to: SocketAddr, protocol: Protocol) -> Result<SocketAddr, String> {
        if !self.is_modelled() {
            return Ok(to);
        }
        match self.world().route(Source::Machine(self.machine.id), to, protocol) {
            Verdict::Delivered { loopback, .. } => Ok(loopback),
            Verdict::Dropped => Err(network::timed_out(if protocol == Protocol::Tcp { "tcp" } else { "udp" }, to)),
            Verdict::Refused => Err(network::refused(to)),
        }
    }

    /// The real address behind the cluster's endpoint. Like a client that tries each of a name's addresses, it passes
    /// over the nodes whose API server is down.
    pub fn reach_endpoint(&self, config: &Config) -> Result<SocketAddr, String> {
        let is_silent = |real: &SocketAddr| {
            let node = self.fleet.find(|node| node.loopback == real.ip());
            node.is_some_and(|node| !node.read(|state| state.serves_kubernetes()))
        };
        let outcomes = self.endpoint(config)?.into_iter().map(|address| self.route(address, Protocol::Tcp));
        let best = outcomes.min_by_key(|outcome| (outcome.is_err(), outcome.as_ref().is_ok_and(is_silent)));
        best.unwrap_or_else(|| Err("the endpoint has no address".to_owned()))
    }

    fn endpoint(&self, config: &Config) -> Result<Vec<SocketAddr>, String> {
        network::resolve_endpoint(config, |host| self.world().resolve_all(host))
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
        let endpoint = self.endpoint(config).unwrap_or_default().into_iter().map(|endpoint| endpoint.ip());
        let mut servers = if through_kubernetes { self.cluster(config) } else { Vec::new() };
        servers.retain(|node| node.read(|state| state.serves_kubernetes()));
        endpoint.chain(servers.iter().filter_map(|node| node.kubelet_addresses().first().copied())).collect()
    }

    pub fn kubelet_addresses(&self) -> Vec<IpAddr> {
        self.config().map(|config| network::kubelet_addresses(&config, &self.links())).unwrap_or_default()
    }
}
