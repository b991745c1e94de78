//! A running cluster on metal: the file lists its machines, so only the endpoint and the disks are left to tell.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use talos_cloud_core::spec::Host;
use talos_cloud_core::{Candidate, ClusterSpec, Error, Mark, Owner, Problems, Result, RunningCluster, Scout};

use crate::disk::DiskChoice;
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

    fn describe(&self, cluster: &RunningCluster, _: &mut Vec<String>) -> Result<Value> {
        let mut block = self.endpoint_keys(cluster);
        let disks: BTreeSet<_> = cluster.nodes.iter().filter_map(|node| node.system_disk.as_deref()).collect();
        if let [only] = Vec::from_iter(disks)[..] {
            block["installDisk"] = json!(only);
        }
        Ok(json!({"metal": block}))
    }

    /// There is nothing to mark, but a machine is not taken with a disk that `replace` would erase by mistake.
    fn marks(&self, spec: &ClusterSpec, _: &Owner, cluster: &RunningCluster) -> Result<Vec<Mark>> {
        let mut problems = Problems::default();
        for member in Self::read(spec)?.members.iter().filter(|member| member.install_disk.is_kernel_name()) {
            let running = cluster.nodes.iter().find(|node| node.name == *member.name());
            let disk = running.and_then(|node| node.system_disk.as_ref());
            if let Some(disk) = disk.filter(|disk| member.install_disk != DiskChoice::Path((*disk).clone())) {
                let problem =
                    format!("{member} has Talos on {disk}, and `replace` would erase {}", member.install_disk);
                let hint = format!("give it `installDisk: {disk}`, or name that disk by its serial number");
                problems.add(Error::refused(problem).at(&member.node.place).with_hint(hint));
            }
        }
        problems.finish().map(|()| Vec::new())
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
