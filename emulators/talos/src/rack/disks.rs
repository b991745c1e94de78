//! Disks that fit what a cluster file says of them.

use std::ops::RangeInclusive;

use serde_json::Value;
use talos_cloud_emulator_world::Disk;

use crate::config::scalar;
use crate::storage::{glob, parse_size};

pub(super) const DEFAULT_PATH: &str = "/dev/vda";
pub(super) const DEFAULT_SIZE: u64 = 64 * GB;
const GB: u64 = 1_000_000_000;
const PATTERNS: [&str; 3] = ["serial", "model", "wwid"];

/// One disk for each choice, which is a path or a selector, and the drive that holds the ISO.
pub(super) fn satisfying<'a>(install: Option<&Value>, data: impl Iterator<Item = &'a Value>) -> Vec<Disk> {
    let choices: Vec<_> = [install.cloned().unwrap_or(DEFAULT_PATH.into())].into_iter().chain(data.cloned()).collect();
    let names = ('a'..='z').map(|letter| format!("/dev/sd{letter}"));
    let mut names = names.filter(|name| choices.iter().all(|choice| choice != name));
    let mut disks = Vec::new();
    for (index, choice) in choices.iter().enumerate() {
        let link = choice.as_str().filter(|path| path.starts_with("/dev/disk/"));
        let path = choice.as_str().filter(|_| link.is_none()).map(str::to_owned).or_else(|| names.next());
        let [serial, model, wwid] = PATTERNS.map(|key| scalar(&choice[key]).replace('*', &index.to_string()));
        let symlinks = link.map(str::to_owned).into_iter().collect();
        let mut disk = Disk { serial, model, wwid, symlinks, ..Disk::new(&path.unwrap_or_default(), 0) };
        disk.size = size_for(&disk, choice, &choices);
        disks.push(disk);
    }
    disks.push(Disk::cdrom("/dev/sr0", GB / 3));
    disks
}

/// A size that its own choice admits and, if there is one, that keeps the other selectors off the disk.
fn size_for(disk: &Disk, own: &Value, choices: &[Value]) -> u64 {
    let texts = [&disk.serial, &disk.model, &disk.wwid];
    let fits = |choice: &Value| {
        PATTERNS.iter().zip(texts).all(|(key, text)| choice[key].is_null() || glob(&scalar(&choice[key]), text))
    };
    let rivals: Vec<_> = choices.iter().filter(|it| *it != own && it.is_object() && fits(it)).map(sizes).collect();
    let edges = rivals.iter().flat_map(|sizes| [sizes.start().saturating_sub(GB), sizes.end().saturating_add(GB)]);
    let own = sizes(own);
    let plain = DEFAULT_SIZE.max(*own.start()).min(*own.end());
    let is_clear = |size: &u64| {
        (1..u64::MAX).contains(size) && own.contains(size) && !rivals.iter().any(|sizes| sizes.contains(size))
    };
    [plain].into_iter().chain(edges).find(is_clear).unwrap_or(plain)
}

fn sizes(choice: &Value) -> RangeInclusive<u64> {
    let [least, most] = ["minSize", "maxSize"].map(|key| parse_size(&scalar(&choice[key])));
    least.unwrap_or(0)..=most.unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_choice_gets_a_disk_that_no_other_selects() {
        let data = [json!({"minSize": "50GB"}), json!("/dev/sda"), json!({"model": "WD*", "minSize": "10GB"})];
        let disks = satisfying(Some(&json!("/dev/disk/by-id/boot")), data.iter());
        let seen: Vec<_> = disks.iter().map(|disk| (&disk.path[5..], disk.size / GB, disk.model.as_str())).collect();
        assert_eq!(seen[..4], [("sdb", 49, ""), ("sdc", 64, ""), ("sda", 49, ""), ("sdd", 49, "WD3")]);
        assert_eq!(disks[0].symlinks, ["/dev/disk/by-id/boot"]);
    }
}
