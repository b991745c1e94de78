//! The keys of the cluster file that stand for what was found.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};
use talos_cloud_core::spec::Host;

use super::Estate;
use crate::api::Server;
use crate::project::describe;

impl Estate<'_> {
    pub(super) fn keys(&self, notes: &mut Vec<String>) -> Value {
        let home = self.balancer().map_or(&self.first.location, |balancer| &balancer.location);
        let mut keys = json!({"hetzner": {"location": home.name, "adopted": {}}});
        self.network_keys(&mut keys["hetzner"], notes);
        self.pool_keys(&home.name, &mut keys["hetzner"]);
        self.front_keys(&mut keys, notes);
        self.firewall_keys(&mut keys, notes);
        keys
    }

    fn network_keys(&self, block: &mut Value, notes: &mut Vec<String>) {
        let network = self.network;
        let subnet_of = |server: &Server| {
            let address = server.address_in(network.id)?;
            network.subnets.iter().filter_map(|subnet| subnet.ip_range).find(|range| range.contains(&address))
        };
        let subnet = subnet_of(self.first);
        (block["networkRange"], block["nodeSubnet"]) = (json!(network.ip_range), json!(subnet));
        if let Some(subnet) = subnet.filter(|_| self.nodes.iter().any(|(_, server)| subnet_of(server) != subnet)) {
            notes.push(format!(
                "the nodes are in several subnets, and all new ones go into {subnet}: check their patches"
            ));
        }
        if !self.has_all(network.servers.iter().copied()) || network.subnets.iter().any(|it| it.vswitch_id.is_some()) {
            block["network"] = json!(network.id);
            notes.push(format!("{} has other servers too, so it is used and never deleted", describe(network)));
        }
    }

    fn pool_keys(&self, home: &str, block: &mut Value) {
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.nodes.iter().for_each(|(node, server)| pools.entry(&node.pool).or_default().push(server));
        for (pool, servers) in pools {
            if servers.iter().any(|server| server.location.name != home) {
                block["pools"][pool]["location"] = servers.iter().map(|server| json!(server.location.name)).collect();
            }
            if servers.iter().all(|server| server.public_net.ipv4.is_none()) {
                block["pools"][pool]["publicIpv4"] = json!(false);
            }
        }
    }

    fn front_keys(&self, keys: &mut Value, notes: &mut Vec<String>) {
        let (block, network) = (&mut keys["hetzner"], self.network);
        let is_private =
            |address: &&IpAddr| matches!(address, IpAddr::V4(address) if network.ip_range.contains(address));
        let alias = self.cluster.moving.iter().find(is_private);
        alias.iter().for_each(|alias| block["aliasIp"] = json!(alias));
        self.floating_ip().iter().for_each(|_| block["floatingIp"] = json!(true));

        if let Some(balancer) = self.balancer().filter(|_| self.all.settings.load_balancer.is_some()) {
            block["loadBalancerType"] = json!(balancer.load_balancer_type.name);
            let link = balancer.private_net.iter().find(|link| link.network == network.id);
            link.iter().for_each(|link| block["adopted"]["endpointAddress"] = json!(link.ip));
            return;
        }
        block["loadBalancer"] = json!(false);
        if let Some(shared) = self.all.balancers_of(self.first.id).next() {
            notes.push(format!("{} is not taken over: add new control planes to it yourself", describe(shared)));
        }
        if alias.is_some() {
            return;
        }
        if self.floating_ip().is_none() {
            block["adopted"]["endpointAddress"] = json!(self.first.address_in(network.id));
        }
        // New nodes must be admitted to a public endpoint, and that follows from this key.
        let host = &self.cluster.endpoint.0;
        let is_own = |address| self.control_planes().any(|server| server.public_addresses().contains(address));
        let is_public = match host {
            Host::Name(name) => name != "localhost" && self.floating_ip().is_none(),
            Host::Address(address) => is_own(address),
        };
        if is_public && self.all.names.iter().all(|name| name != host) {
            keys["endpoint"]["host"] = json!(host.to_string());
        }
    }
}
