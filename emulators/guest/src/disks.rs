//! The machine's virtio disks, as the kernel describes them.

use std::fs;

use anyhow::Result;
use talos_cloud_emulator_talos::Disk;

/// sysfs counts in these, whatever the disk's own.
const SECTOR_BYTES: u64 = 512;

pub fn list() -> Result<Vec<Disk>> {
    let mounts = fs::read_to_string("/proc/mounts")?;
    let root = mounts.lines().find(|mount| mount.split(' ').nth(1) == Some("/")).unwrap_or_default();
    let mut disks = Vec::new();
    for entry in fs::read_dir("/sys/block")? {
        let entry = entry?;
        let path = format!("/dev/{}", entry.file_name().display());
        if !path.starts_with("/dev/vd") {
            continue;
        }
        let read = |attribute| fs::read_to_string(entry.path().join(attribute)).map(|text| text.trim().to_owned());
        let (serial, size) = (read("serial")?, read("size")?.parse::<u64>()? * SECTOR_BYTES);
        // What udev makes on Talos.
        let symlinks = (!serial.is_empty()).then(|| format!("/dev/disk/by-id/virtio-{serial}")).into_iter().collect();
        let (system, readonly) = (root.starts_with(&path), read("ro")? == "1");
        disks.push(Disk { serial, symlinks, system, readonly, ..Disk::new(&path, size) });
    }
    Ok(disks)
}
