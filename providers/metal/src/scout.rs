//! A running cluster on metal: the file lists its machines, so only the endpoint and the disks are left to tell.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use talos_cloud_core::spec::Host;
use talos_cloud_core::{Candidate, Result, RunningCluster, Scout};

use crate::provider::machine;
use crate::settings::{Endpoint, Member, Settings};

impl Scout for Settings {
    fn candidates(&self) -> Vec<Candidate> {
        let candidate = |member: &Member| Candidate {
            name: member.name().to_string(),
            machine: machine(member.address(), Vec::new()),
            is_likely: true,
            ..Candidate::default()
        };
        self.members.iter().map(candidate).collect()
    }

    fn describe(&self, cluster: &RunningCluster, notes: &mut Vec<String>) -> Result<Value> {
        let mut block = self.endpoint_keys(cluster);
        let disks: BTreeSet<_> = cluster.nodes.iter().filter_map(|node| node.system_disk.as_deref()).collect();
        match Vec::from_iter(disks)[..] {
            [] => {}
            [only] => block["installDisk"] = json!(only),
            ref several => notes.push(format!(
                "Talos is on {}: see that a node's `installDisk` is right before you `replace` it",
                several.join(" or ")
            )),
        }
        Ok(json!({"metal": block}))
    }
}

impl Settings {
    fn endpoint_keys(&self, cluster: &RunningCluster) -> Value {
        let ((host, port), ours) = (&cluster.endpoint, self.endpoint.endpoints());
        let is_told = !matches!(self.endpoint, Endpoint::BootstrapNode(_)) || (host, *port) == (&ours.nodes, ours.port);
        // A node may find the API on itself, and nobody else can.
        let is_local =
            matches!(host, Host::Address(address) if address.is_loopback()) || host.to_string() == "localhost";
        match host {
            _ if is_told || is_local => json!({}),
            Host::Address(vip) if cluster.moving.contains(vip) => json!({"vip": vip}),
            _ => json!({"endpoint": host.https_url(*port)}),
        }
    }
}
