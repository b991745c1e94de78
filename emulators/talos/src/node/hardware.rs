//! What a node finds on its machine: disks, links, and a name.

use std::net::IpAddr;

use talos_cloud_emulator_world::{Disk, Link, Protocol};

use super::Node;

impl Node {
    pub fn is_metal(&self) -> bool {
        self.machine.platform == "metal"
    }

    /// With the loop device through which Talos mounts its own files.
    pub fn disks(&self) -> Vec<Disk> {
        let (transport, format) = (String::new(), "squashfs".to_owned());
        let own = Disk { transport, format, readonly: true, ..Disk::new("/dev/loop0", 75 << 20) };
        let mut disks = self.storage.disks(&self.machine);
        disks.push(own);
        disks.sort_by(|one, other| one.path.cmp(&other.path));
        disks
    }

    pub fn links(&self) -> Vec<Link> {
        self.world().links(self.machine.id)
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        self.links().into_iter().flat_map(|link| link.addresses).collect()
    }

    pub fn fqdn(&self) -> String {
        // No platform tells bare metal its name.
        let offered =
            || if self.is_metal() { format!("talos-{}", self.machine.id.0) } else { self.machine.name.clone() };
        self.config().and_then(|config| config.hostname()).unwrap_or_else(offered)
    }

    pub fn hostname(&self) -> String {
        self.fqdn().split('.').next().unwrap_or_default().to_owned()
    }

    pub fn has_egress(&self, protocol: Protocol, port: u16) -> bool {
        self.world().has_egress(self.machine.id, protocol, port)
    }
}
