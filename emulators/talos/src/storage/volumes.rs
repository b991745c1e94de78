//! EPHEMERAL and user volumes: each is found again by its label, or else made in free space.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talos_cloud_emulator_world::Disk;

use super::{EPHEMERAL, ETCD, STATE, encryption, parse_size, partition_path, selector};
use crate::config::{Config, scalar};
use crate::kubernetes::Object;
use crate::node::Node;

/// For the partition table at both ends of a disk.
const TABLE_BYTES: u64 = 2 << 20;

#[derive(Clone, PartialEq)]
pub(crate) struct Volume {
    pub id: String,
    /// `partition`, `disk` or `directory`.
    pub kind: String,
    /// Whether it is encrypted, or why it cannot be opened.
    pub opened: Result<bool, String>,
    /// Its device and size, or why it has none.
    pub place: Result<(String, u64), String>,
}

pub(crate) async fn run(node: &Node) -> Infallible {
    node.with_config(|_, _| true, |config| provision_all(node, config)).await
}

async fn provision_all(node: &Node, config: Arc<Config>) {
    encryption::open_system_volumes(node, &config);
    let directory = json!({"volumeType": "directory"});
    let system = ["META", STATE, ETCD, EPHEMERAL].map(|id| {
        let document = config.documents("VolumeConfig").find(|document| document["name"] == id);
        let has_partition = node.release.since(14) && asks_for_partition(&config, id);
        let document = if id == ETCD && !has_partition { &directory } else { document.unwrap_or(&Value::Null) };
        provision(node, id.to_owned(), document)
    });
    let user = (config.documents("UserVolumeConfig"))
        .map(|document| provision(node, format!("u-{}", scalar(&document["name"])), document));
    let volumes = system.into_iter().chain(user).collect();
    node.update(|state| state.volumes = volumes);
}

/// Talos moves no data between a directory on EPHEMERAL and a partition.
pub(crate) fn check_backings(before: &Config, after: &Config) -> Result<()> {
    for id in [ETCD, "CRI", "KUBELET", "LOG"] {
        let stays = asks_for_partition(before, id) == asks_for_partition(after, id);
        ensure!(stays, "the backing of the {id:?} system volume cannot be changed after creation");
    }
    Ok(())
}

fn asks_for_partition(config: &Config, id: &str) -> bool {
    config.documents("VolumeConfig").any(|document| document["name"] == id && document["provisioning"].is_object())
}

fn provision(node: &Node, id: String, document: &Value) -> Volume {
    let (kind, rules) = (document["volumeType"].as_str().unwrap_or("partition"), &document["provisioning"]);
    let place = match kind {
        "directory" => Ok(Default::default()),
        "disk" => whole_disk(node, rules),
        _ => locate(&node.disks(), &id).map_or_else(|| add_partition(node, &id, rules), Ok),
    };
    let opened = node.read(|state| state.opened.get(id.as_str()).cloned()).unwrap_or(Ok(false));
    Volume { id, kind: kind.to_owned(), opened, place: place.map_err(|error| format!("{error:#}")) }
}

fn locate(disks: &[Disk], label: &str) -> Option<(String, u64)> {
    disks.iter().find_map(|disk| {
        let (index, (_, size)) = disk.partitions.iter().enumerate().find(|(_, (found, _))| found == label)?;
        Some((partition_path(disk, index), *size))
    })
}

fn add_partition(node: &Node, label: &str, rules: &Value) -> Result<(String, u64)> {
    let [least, most] = ["minSize", "maxSize"].map(|key| parse_size(&scalar(&rules[key])));
    let free = |disk: &Disk| {
        disk.partitions.iter().fold(disk.size.saturating_sub(TABLE_BYTES), |free, (_, size)| free.saturating_sub(*size))
    };
    let has_room = |disk: &Disk| ["", "gpt"].contains(&disk.format.as_str()) && free(disk) >= least.unwrap_or(1);
    let disk = candidates(node, rules)?.into_iter().find(has_room);
    let mut disk = disk.context("no disks matched for volume: not enough space, or wrong format")?;
    let size = free(&disk).min(most.unwrap_or(u64::MAX));
    let path = partition_path(&disk, disk.partitions.len());
    disk.format = "gpt".to_owned();
    disk.partitions.push((label.to_owned(), size));
    node.storage.write(disk);
    Ok((path, size))
}

fn whole_disk(node: &Node, rules: &Value) -> Result<(String, u64)> {
    let mut disks = candidates(node, rules)?;
    let mut disk =
        disks.pop().filter(|_| disks.is_empty()).context("multiple disks matched locator for disk volume")?;
    ensure!(disk.format != "gpt", "no disks matched for volume: wrong format");
    let place = (disk.path.clone(), disk.size);
    if disk.format.is_empty() {
        disk.format = "xfs".to_owned();
        node.storage.write(disk);
    }
    Ok(place)
}

fn candidates(node: &Node, rules: &Value) -> Result<Vec<Disk>> {
    let expression = Some(rules.text("/diskSelector/match")).filter(|text| !text.is_empty()).unwrap_or("system_disk");
    let mut disks = node.disks();
    disks.retain(|disk| !disk.readonly && !disk.cdrom);
    let matching: Vec<_> = selector::select(expression, &disks)?.into_iter().cloned().collect();
    ensure!(!matching.is_empty(), "no disks matched selector for volume");
    Ok(matching)
}
