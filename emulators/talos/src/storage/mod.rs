//! What a machine's disks hold from one boot to the next.

mod encryption;
pub(crate) mod install;
mod selector;
pub(crate) mod upgrade;
pub(crate) mod volumes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use talos_cloud_emulator_world::{Disk, Machine, Running};

pub(crate) use self::selector::{disk_fields, glob};
use crate::config::Config;
use crate::etcd;
use crate::fleet::lock;
use crate::pki::Identity;

pub(crate) const STATE: &str = "STATE";
pub(crate) const EPHEMERAL: &str = "EPHEMERAL";
/// A directory on EPHEMERAL, unless a config of 1.14 gives it a partition.
pub(crate) const ETCD: &str = "ETCD";

/// What an image or the installer leaves on the system disk. EPHEMERAL needs a config.
const SYSTEM_PARTITIONS: [(&str, u64); 3] = [("EFI", 2101 << 20), ("META", 1 << 20), (STATE, 100 << 20)];

pub(crate) struct Storage {
    pub dir: PathBuf,
    pub saved: Mutex<Saved>,
}

#[derive(Default)]
pub(crate) struct Saved {
    pub config: Option<Arc<Config>>,
    /// Set once etcd's data directory counts as not empty.
    pub etcd: Option<etcd::Origin>,
    /// With the Node's name that it was issued for.
    pub kubelet: Option<(String, Identity)>,
    /// The Talos that all of this belongs to.
    pub image: Option<Running>,
    /// What an upgrade has installed over that. The machine's cloud knows nothing of it.
    pub upgrade: Option<Running>,
    pub fails_next_upgrade: bool,
    /// The installer images that have been pulled, by each of their names.
    pub installers: BTreeMap<(upgrade::Store, String), Running>,
    /// Uploaded for a recovery of etcd.
    pub snapshot: Option<Vec<u8>>,
    /// What the machine ran before it installed Talos, and boots again if that is wiped.
    pub iso: Option<Running>,
    /// For each system volume that has been made: the keys that open it, or none if it is plain.
    enrolled_keys: BTreeMap<&'static str, Vec<serde_json::Value>>,
    /// By path: the format and partitions of the disks that Talos has written to.
    contents: BTreeMap<String, (String, Vec<(String, u64)>)>,
}

impl Storage {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, saved: Mutex::default() }
    }

    /// An ISO has nowhere to keep anything, and another image on the disk means that the cloud has rebuilt the machine.
    pub async fn power_on(&self, machine: &Machine) {
        let before = lock(&self.saved).image.replace(machine.running.clone());
        if before.as_ref() != Some(&machine.running) || system_disk(machine).is_none() {
            lock(&self.saved).upgrade = None;
            self.wipe_state();
            self.wipe_ephemeral(machine).await;
            self.wipe_etcd().await;
        }
    }

    /// The machine's disks as they are now.
    pub fn disks(&self, machine: &Machine) -> Vec<Disk> {
        let (saved, mut disks) = (lock(&self.saved), machine.disks.clone());
        for disk in &mut disks {
            if let Some(contents) = saved.contents.get(&disk.path) {
                (disk.format, disk.partitions) = contents.clone();
            }
            if disk.system && disk.partitions.is_empty() {
                disk.format = "gpt".to_owned();
                disk.partitions = SYSTEM_PARTITIONS.map(|(label, size)| (label.to_owned(), size)).into();
            }
        }
        disks
    }

    pub fn wipe_state(&self) {
        let mut saved = lock(&self.saved);
        saved.config = None;
        saved.enrolled_keys.remove(STATE);
    }

    pub async fn wipe_ephemeral(&self, machine: &Machine) {
        for mut disk in self.disks(machine).into_iter().filter(|disk| disk.system) {
            disk.partitions.retain(|(label, _)| label != EPHEMERAL);
            self.write(disk);
        }
        if !self.disks(machine).iter().flat_map(|disk| &disk.partitions).any(|(label, _)| label == ETCD) {
            self.wipe_etcd().await;
            self.remove_files().await;
        }
        let mut saved = lock(&self.saved);
        (saved.kubelet, saved.snapshot) = (None, None);
        saved.installers.clear();
        saved.enrolled_keys.remove(EPHEMERAL);
    }

    pub async fn wipe_etcd(&self) {
        tokio::fs::remove_dir_all(self.etcd_dir()).await.ok();
        lock(&self.saved).etcd = None;
    }

    pub fn etcd_dir(&self) -> PathBuf {
        self.dir.join("etcd-data")
    }

    pub fn wipe_disk(&self, path: &str) {
        self.write(Disk::new(path, 0));
    }

    pub async fn remove_files(&self) {
        // Only control planes that have run etcd have a folder.
        tokio::fs::remove_dir_all(&self.dir).await.ok();
    }

    fn write(&self, disk: Disk) {
        lock(&self.saved).contents.insert(disk.path, (disk.format, disk.partitions));
    }
}

/// None on a machine that has booted an ISO.
pub(crate) fn system_disk(machine: &Machine) -> Option<&Disk> {
    machine.disks.iter().find(|disk| disk.system)
}

/// The path of a disk's partition, counted from zero.
pub(crate) fn partition_path(disk: &Disk, index: usize) -> String {
    let separator = if disk.path.ends_with(|last: char| last.is_ascii_digit()) { "p" } else { "" };
    format!("{}{separator}{}", disk.path, index + 1)
}

/// Reads sizes such as `500GB`, `1 GiB` and `4096`.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.0)
}

/// A size as Talos prints it.
pub(crate) fn pretty_size(bytes: u64) -> String {
    let units = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
    let power = bytes.max(1).ilog(1000);
    let number = bytes as f64 / 1000_f64.powf(power.into());
    format!("{number:.*} {}", usize::from(power > 0 && number < 10.0), units[power as usize])
}
