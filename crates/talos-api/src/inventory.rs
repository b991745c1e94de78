//! What a machine says of itself in maintenance mode.

use std::net::IpAddr;

use ipnet::IpNet;
use talos_cloud_core::{ErrorClass, Result, TalosVersion};

use crate::{Client, resources};

#[derive(Clone, Debug)]
pub struct Inventory {
    /// The Talos that has booted.
    pub version: TalosVersion,
    /// `None` for an image that the Image Factory did not build.
    pub schematic: Option<String>,
    pub disks: Vec<Disk>,
    /// The path of the disk that has Talos on it. While there is one, Talos installs nothing.
    pub system_disk: Option<String>,
    pub addresses: Vec<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    /// The kernel's name for it, such as /dev/sda, which can change between boots.
    pub path: String,
    /// Its other paths, such as those in /dev/disk/by-id.
    pub symlinks: Vec<String>,
    /// In bytes.
    pub size: u64,
    pub model: String,
    pub serial: String,
    pub wwid: String,
    /// Such as `nvme`, `sata` or `usb`. Loop and mapper devices have none.
    pub transport: String,
    pub is_read_only: bool,
    pub is_cdrom: bool,
    /// Such as `gpt`, `ext4` or `lvm2-pv`. Empty if Talos recognises nothing on it.
    pub format: String,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub path: String,
    pub label: String,
    /// In bytes.
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// The address with the length of its network's prefix.
    pub prefix: IpNet,
    pub link: String,
}

impl Client {
    /// Reads resources only, since Talos 1.12 refuses the `Version` call in maintenance mode.
    pub async fn inventory(&self) -> Result<Inventory> {
        let (version, extensions, disks, volumes, system_disks, addresses) = futures::try_join!(
            self.resource::<resources::VersionSpec>("runtime", "Versions.runtime.talos.dev", "version"),
            self.extensions(),
            self.resources::<resources::DiskSpec>("runtime", "Disks.block.talos.dev"),
            self.resources::<resources::DiscoveredVolumeSpec>("runtime", "DiscoveredVolumes.block.talos.dev"),
            self.resources::<resources::SystemDiskSpec>("runtime", "SystemDisks.block.talos.dev"),
            self.resources::<resources::AddressStatusSpec>("network", "AddressStatuses.net.talos.dev"),
        )?;
        Ok(Inventory {
            version: version
                .version
                .parse::<TalosVersion>()
                .map_err(|error| error.with_class(ErrorClass::Permanent))?,
            schematic: extensions.schematic,
            disks: disks.into_iter().map(|spec| disk(spec, &volumes)).collect(),
            system_disk: system_disks.into_iter().next().map(|disk| disk.dev_path),
            addresses: addresses.into_iter().filter_map(address).collect(),
        })
    }
}

fn address(status: resources::AddressStatusSpec) -> Option<Address> {
    let resources::IpPrefix { ip, prefix_length } = status.address?;
    let ip =
        <[u8; 4]>::try_from(&ip[..]).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(&ip[..]).map(IpAddr::from));
    Some(Address { prefix: IpNet::new(ip.ok()?, prefix_length.try_into().ok()?).ok()?, link: status.link_name })
}

fn disk(spec: resources::DiskSpec, volumes: &[resources::DiscoveredVolumeSpec]) -> Disk {
    let resources::DiskSpec { size, readonly, model, serial, wwid, transport, cdrom, dev_path: path, symlinks } = spec;
    let whole = volumes.iter().find(|volume| volume.dev_path == path);
    let partitions = volumes.iter().filter(|volume| volume.parent_dev_path == path).map(|volume| Partition {
        path: volume.dev_path.clone(),
        label: volume.partition_label.clone(),
        size: volume.size,
    });
    Disk {
        format: whole.map(|volume| volume.name.clone()).unwrap_or_default(),
        partitions: partitions.collect(),
        path,
        symlinks,
        size,
        model,
        serial,
        wwid,
        transport,
        is_read_only: readonly,
        is_cdrom: cdrom,
    }
}
