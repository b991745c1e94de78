//! The hardware that a node is to have, and how its domain differs from that.

use super::{Member, Planner};
use crate::host::Volume;
use crate::marks::network_name;
use crate::resources::disk::{DataDisks, SystemDisks, data_disk_name};
use crate::resources::domain::{Domain, Hardware, Link};

impl Planner<'_> {
    pub(super) fn hardware(&self, member: &Member<'_>) -> Hardware {
        let settings = self.settings;
        Hardware {
            accelerator: settings.accelerator,
            size: settings.size(member.pool, member.domain.map(Domain::size)),
            link: match &settings.lan.bridge {
                Some(bridge) => Link { kind: "bridge", name: bridge.name.clone() },
                None => Link { kind: "network", name: network_name(&self.spec.name) },
            },
            data_disks: settings.data_disks_of(member.pool).map(|disk| disk.name.clone()).collect(),
        }
    }

    /// A data disk that is too small counts, since it grows only while no domain runs on it.
    pub(super) fn difference(&self, member: &Member<'_>) -> Option<String> {
        let (observed, node) = (self.request.observed, member.name.as_str());
        let too_small = |what: &str, volume: Option<&Volume>, bytes: u64| {
            let actual = volume?.capacity.value;
            (actual < bytes).then(|| format!("its {what} has {} GiB, not {}", actual >> 30, bytes >> 30))
        };
        let system = too_small("system disk", observed.get::<SystemDisks>(node), self.settings.disk_bytes);
        let data = self.settings.data_disks_of(member.pool).find_map(|disk| {
            let volume = observed.get::<DataDisks>(&data_disk_name(node, &disk.name));
            too_small(&format!("data disk {}", disk.name), volume, disk.bytes)
        });
        member.domain?.hardware_change(&self.hardware(member)).or(system).or(data)
    }
}
