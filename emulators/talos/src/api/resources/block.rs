//! Resources about disks and what they hold.

use prost::Message;
use serde_json::json;
use talos_cloud_emulator_world::Disk;

use super::{Item, Kind, wire};
use crate::node::Node;
use crate::storage::volumes::Volume;
use crate::storage::{self, partition_path, pretty_size};

pub(super) const KINDS: &[Kind] = &[
    Kind {
        namespace: "runtime",
        name: "Disks.block.talos.dev",
        display_name: "Disk",
        aliases: &[],
        columns: &[
            ("Size", "{.pretty_size}"),
            ("Read Only", "{.readonly}"),
            ("Transport", "{.transport}"),
            ("Rotational", "{.rotational}"),
            ("WWID", "{.wwid}"),
            ("Model", "{.model}"),
            ("Serial", "{.serial}"),
        ],
        items: |node| node.disks().into_iter().map(disk).collect(),
    },
    Kind {
        namespace: "runtime",
        name: "SystemDisks.block.talos.dev",
        display_name: "SystemDisk",
        aliases: &[],
        columns: &[("Disk", "{.diskID}")],
        items: |node| storage::system_disk(&node.machine).map(system_disk).into_iter().collect(),
    },
    Kind {
        namespace: "runtime",
        name: "DiscoveredVolumes.block.talos.dev",
        display_name: "DiscoveredVolume",
        aliases: &["dv"],
        columns: &[
            ("Type", "{.type}"),
            ("Size", "{.pretty_size}"),
            ("Discovered", "{.name}"),
            ("PartitionLabel", "{.partition_label}"),
        ],
        items: |node| node.disks().iter().flat_map(discovered).collect(),
    },
    Kind {
        namespace: "runtime",
        name: "VolumeStatuses.block.talos.dev",
        display_name: "VolumeStatus",
        aliases: &["vs"],
        columns: &[("Type", "{.type}"), ("Phase", "{.phase}"), ("Location", "{.location}"), ("Size", "{.prettySize}")],
        items: volumes,
    },
];

fn id(path: &str) -> String {
    path.trim_start_matches("/dev/").to_owned()
}

fn disk(disk: Disk) -> Item {
    let text = storage::disk_fields(&disk);
    let Disk { path, size, model, serial, wwid, transport, symlinks, rotational, cdrom, readonly, .. } = disk;
    let spec = wire::DiskSpec {
        size,
        readonly,
        model,
        serial,
        wwid,
        transport,
        rotational,
        cdrom,
        dev_path: path,
        pretty_size: pretty_size(size),
        symlinks,
    };
    Item(id(&spec.dev_path), spec.encode_to_vec(), text)
}

fn system_disk(disk: &Disk) -> Item {
    let spec = wire::SystemDiskSpec { disk_id: id(&disk.path), dev_path: disk.path.clone() };
    Item("system-disk".to_owned(), spec.encode_to_vec(), json!({"diskID": spec.disk_id, "devPath": spec.dev_path}))
}

/// The disk itself, and then its partitions.
fn discovered(disk: &Disk) -> Vec<Item> {
    let whole = wire::DiscoveredVolumeSpec {
        size: disk.size,
        name: disk.format.clone(),
        kind: "disk".to_owned(),
        dev_path: disk.path.clone(),
        ..Default::default()
    };
    let partitions = disk.partitions.iter().enumerate().map(|(index, (label, size))| wire::DiscoveredVolumeSpec {
        size: *size,
        name: match label.as_str() {
            "EFI" => "vfat",
            "META" => "talosmeta",
            _ => "xfs",
        }
        .to_owned(),
        partition_label: label.clone(),
        partition_index: index as u64 + 1,
        kind: "partition".to_owned(),
        parent: id(&disk.path),
        dev_path: partition_path(disk, index),
        parent_dev_path: disk.path.clone(),
    });
    let item = |spec: wire::DiscoveredVolumeSpec| {
        let text = json!({
            "dev_path": spec.dev_path, "type": spec.kind, "parent": spec.parent, "parent_dev_path": spec.parent_dev_path,
            "size": spec.size, "pretty_size": pretty_size(spec.size), "name": spec.name,
            "partition_label": spec.partition_label, "partition_index": spec.partition_index,
        });
        Item(id(&spec.dev_path), spec.encode_to_vec(), text)
    };
    [whole].into_iter().chain(partitions).map(item).collect()
}

fn volumes(node: &Node) -> Vec<Item> {
    let item = |Volume { id, kind: kind_name, opened, place }| {
        let (encrypted, failure) = (opened == Ok(true), place.clone().and(opened).err());
        let (phase_name, phase) = if failure.is_none() { ("ready", 6) } else { ("failed", 1) };
        let kind = match kind_name.as_str() {
            "disk" => 1,
            "directory" => 3,
            _ => 0,
        };
        let error_message = failure.unwrap_or_default();
        let (location, size) = place.unwrap_or_default();
        let mut text = json!({
            "phase": phase_name, "type": kind_name, "location": location,
            "size": size, "prettySize": pretty_size(size), "errorMessage": error_message,
        });
        if encrypted {
            text["encryptionProvider"] = json!("luks2");
        }
        let spec = wire::VolumeStatusSpec { phase, location, error_message, size, encryption: encrypted.into(), kind };
        Item(id, spec.encode_to_vec(), text)
    };
    node.read(|state| state.volumes.clone()).into_iter().map(item).collect()
}
