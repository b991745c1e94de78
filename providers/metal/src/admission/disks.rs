//! Finds the file's disks among the machine's, and says what Talos will do to each.

use bytesize::GIB;
use talos_cloud_core::{Error, Problems, Result};
use talos_cloud_talos_api::{Disk, Inventory, Partition};

use super::{Admission, REINSTALL};
use crate::disk::{DiskChoice, describe, readable};
use crate::patches::MIN_VOLUME_GIB;
use crate::settings::DataDisk;

/// Talos 1.14 can keep etcd outside EPHEMERAL, where a reset leaves it.
const ETCD_PARTITION: &str = "ETCD";

/// What the machine has of the file's disks.
pub struct Disks<'a> {
    pub install: &'a Disk,
    /// The data disks that the file gives by a kernel name, chosen by a name that lasts. Talos formats them only after
    /// the install's reboot, when the boot stick may be gone.
    pub pinned: Vec<DataDisk>,
}

impl Admission<'_> {
    pub(super) fn check_disks(&self, notes: &mut Vec<String>, problems: &mut Problems) -> Option<Disks<'_>> {
        let mut note = |text: String| notes.push(format!("{}: {text}", self.member));
        let install_disk = problems.check(self.install_disk(&mut note));
        let mut taken = Vec::from_iter(install_disk.map(|disk| ("the install disk".to_owned(), disk)));
        let mut pinned = Vec::new();
        for data in &self.member.data_disks {
            let what = format!("the data disk `{}`", data.name);
            // Talos never puts a user volume of ours on the system disk, so a selector need not rule that out.
            let others = self.inventory.disks.iter().filter(|disk| Some(*disk) != install_disk);
            let found = match self.labelled(&data.label(), install_disk).filter(|_| self.may_have_moved(&data.disk)) {
                Some((holder, _)) => Ok(holder),
                None => data.disk.find(&self.inventory.disks).or_else(|_| data.disk.find(others)),
            };
            let Some(disk) = problems.check(found.map_err(|cause| self.not_found(&what, &cause))) else { continue };
            match taken.iter().find(|(_, other)| *other == disk) {
                Some((other, _)) => problems.add(self.with_disks(format!("{what} and {other} are both {}", disk.path))),
                None => _ = problems.check(self.volume(data, disk, install_disk)).map(&mut note),
            }
            let lasting = DiskChoice::lasting(disk, &self.inventory.disks).filter(|_| data.disk.is_kernel_name());
            pinned.extend(lasting.map(|disk| DataDisk { name: data.name.clone(), disk }));
            taken.push((what, disk));
        }
        if let Some((_, etcd)) = self.labelled(ETCD_PARTITION, install_disk) {
            let error = self.refusal(format!("the partition {} holds the etcd of an earlier cluster", etcd.path));
            problems.add(error.with_hint(self.wipe_hint(&etcd.path)));
        }
        install_disk.map(|install| Disks { install, pinned })
    }

    fn install_disk(&self, note: &mut impl FnMut(String)) -> Result<&Disk> {
        let choice = &self.member.install_disk;
        let Inventory { disks, system_disk, .. } = self.inventory;
        let disk = match disks.iter().find(|disk| system_disk.as_ref() == Some(&disk.path)) {
            Some(installed) if self.may_have_moved(choice) => installed,
            _ => choice.find(disks).map_err(|cause| self.not_found("the install disk", &cause))?,
        };
        match system_disk {
            Some(path) if *path == disk.path => note(format!("keeps the Talos that is on {}", describe(disk))),
            Some(path) => {
                let error =
                    self.with_disks(format!("Talos is installed on {path}, and will not move to {}", disk.path));
                return Err(error.with_hint(format!("name that disk in `installDisk`, or {REINSTALL}")));
            }
            None => {
                if let Some(doubt) = self.doubt_about(disk).filter(|_| !choice.is_deliberate()) {
                    let error = self.with_disks(format!("the install disk {choice} {doubt}"));
                    return Err(error.with_hint("if you do mean it, select it by `serial` or `model`"));
                }
                note(format!("{} will be erased, and Talos installed on it{}", describe(disk), contents(disk)));
            }
        }
        Ok(disk)
    }

    /// Kernel names shift once the boot stick is gone, so a returning machine's disks are known by what they hold.
    fn may_have_moved(&self, choice: &DiskChoice) -> bool {
        self.is_returning && choice.is_kernel_name()
    }

    /// A sign that the disk has taken the name of the one that is meant.
    fn doubt_about(&self, disk: &Disk) -> Option<String> {
        let is_on_it = |data: &&DataDisk| disk.partitions.iter().any(|partition| partition.label == data.label());
        match self.member.data_disks.iter().find(is_on_it) {
            Some(data) => Some(format!("holds the data of /var/mnt/{}", data.name)),
            None => (disk.transport == "usb").then(|| "is on USB, and may be the boot stick".to_owned()),
        }
    }

    /// Talos accepts a config whose volume it cannot make, and then leaves the mount out without failing.
    fn volume(&self, data: &DataDisk, disk: &Disk, install_disk: Option<&Disk>) -> Result<String> {
        let (mount, described) = (format!("/var/mnt/{}", data.name), describe(disk));
        let free = disk.partitions.iter().fold(disk.size, |free, partition| free.saturating_sub(partition.size));
        let has_room = free > MIN_VOLUME_GIB * GIB;
        let (obstacle, device) = match (self.labelled(&data.label(), install_disk), &*disk.format) {
            (Some((holder, _)), _) if holder == disk => return Ok(format!("{mount} keeps its data on {described}")),
            (Some((_, old)), _) => (format!("Talos would mount {}, a volume of that name", old.path), &old.path),
            // Talos does not read MBR, and would take such a disk for blank.
            (None, "") if !disk.partitions.is_empty() => ("it has partitions, but no GPT".to_owned(), &disk.path),
            (None, "") if has_room => return Ok(format!("{described} will be formatted for {mount}")),
            (None, "gpt") if has_room => {
                return Ok(format!("{mount} takes the free {} of {described}", readable(free)));
            }
            (None, "" | "gpt") => (format!("it has only {} outside its partitions", readable(free)), &disk.path),
            (None, format) => (format!("it is formatted as {}", format.escape_debug()), &disk.path),
        };
        let error = self.refusal(format!("{mount} cannot be made on {described}: {obstacle}"));
        Err(error.with_hint(self.wipe_hint(device)))
    }

    /// A partition of this label that will still be there once Talos is installed.
    fn labelled(&self, label: &str, install_disk: Option<&Disk>) -> Option<(&Disk, &Partition)> {
        let erased = install_disk.filter(|_| self.inventory.system_disk.is_none());
        let mut kept = self.inventory.disks.iter().filter(|disk| Some(*disk) != erased);
        kept.find_map(|disk| Some((disk, disk.partitions.iter().find(|partition| partition.label == label)?)))
    }

    fn wipe_hint(&self, path: &str) -> String {
        let (device, address) = (path.trim_start_matches("/dev/"), self.member.address());
        format!("if its data can go: talosctl wipe disk {device} --drop-partition --insecure --nodes {address}")
    }

    fn not_found(&self, what: &str, cause: &Error) -> Error {
        let error = self.with_disks(format!("{what} {}", cause.message()));
        error.with_hint("choose one by its serial, which stays the same between boots: {serial: ...}")
    }

    fn with_disks(&self, message: String) -> Error {
        // Talos mounts its own files through loop devices.
        let disks = self.inventory.disks.iter().filter(|disk| !disk.path.starts_with("/dev/loop"));
        match disks.map(|disk| format!("\n  {}", describe(disk))).collect::<String>() {
            list if list.is_empty() => self.refusal(message).followed_by("it has no disks"),
            list => self.refusal(message).followed_by(format_args!("its disks are:{list}")),
        }
    }
}

/// What is lost with a disk, as the end of a sentence.
fn contents(disk: &Disk) -> String {
    let partition = |Partition { label, size, .. }: &Partition| format!("{} {}", readable(*size), label.escape_debug());
    let partitions: Vec<_> = disk.partitions.iter().map(|each| partition(each).trim_end().to_owned()).collect();
    match (&partitions[..], disk.format.as_str()) {
        ([], "" | "gpt") => String::new(),
        ([], format) => format!("; it is formatted as {}", format.escape_debug()),
        _ => format!("; it has partitions: {}", partitions.join(", ")),
    }
}
