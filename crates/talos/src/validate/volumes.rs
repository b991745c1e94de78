//! The documents that configure disks and volumes.

use std::time::Duration;

use super::formats::{Format, format, is_made_of};
use super::{Field, cel};
use crate::compatibility::Release;
use crate::go;

const VOLUME_NAME: Format = format("letters, digits and `-`", |text| is_made_of(text, "-"));
const DEVICE_NAME: Format = format("letters, digits, `-` and `_`", |text| is_made_of(text, "-_"));
/// A partition label has 36 characters, and Talos puts two in front of the name.
const LONGEST_NAME: usize = 34;
const SHORTEST_SCRUB: Duration = Duration::from_secs(10);

pub(super) fn check(kind: &str, document: &Field) {
    let (name, get) = (document.get("name"), |path| document.get(path));
    match kind {
        "VolumeConfig" => system_volume(document),
        "UserVolumeConfig" => user_volume(document),
        "RawVolumeConfig" | "SwapVolumeConfig" => {
            name.is(VOLUME_NAME).longest(LONGEST_NAME);
            new_partition(&get("provisioning"));
        }
        "ExistingVolumeConfig" => {
            name.is(VOLUME_NAME);
            cel::check(get("discovery.volumeSelector.match").required(), cel::VOLUME);
        }
        "ExternalVolumeConfig" => {
            name.is(VOLUME_NAME).longest(LONGEST_NAME);
            get("filesystemType").one_of(&["virtiofs"]);
            get("mount.virtiofs.tag").required();
        }
        "LVMVolumeGroupConfig" | "RAIDArrayConfig" => {
            name.is(DEVICE_NAME).longest(if kind == "RAIDArrayConfig" { 32 } else { 63 });
            cel::check(get("provisioning.volumeSelector.match").required(), cel::VOLUME);
        }
        "LVMLogicalVolumeConfig" => logical_volume(document),
        "UnattendedInstallConfig" => cel::check(get("provisioning.diskSelector.match").required(), cel::DISK),
        "FilesystemTrimConfig" => _ = get("interval").not_negative(),
        "FilesystemScrubConfig" => _ = get("interval").lasts_at_least(SHORTEST_SCRUB),
        "ZswapConfig" => _ = get("maxPoolPercent").between(0..=100),
        _ => return,
    }
    get("encryption").if_exists().inspect(encryption);
    get("trim.interval").not_negative();
    get("scrub.interval").lasts_at_least(SHORTEST_SCRUB);
}

fn system_volume(document: &Field) {
    const NAMES: [&str; 7] = ["STATE", "EPHEMERAL", "IMAGECACHE", "ETCD", "CRI", "KUBELET", "LOG"];
    let is_recent = document.since(Release::V1_14);
    let name = document.get("name").one_of(if is_recent { &NAMES } else { &NAMES[..3] }).text();
    let provisioning = document.get("provisioning");
    provisioning.absent_if(name == "STATE", "for STATE");
    cel::check(&provisioning.get("diskSelector.match"), cel::DISK);
    sizes(&provisioning);
    for key in document.get("encryption.keys").items() {
        key.get("lockToState").unset_if(name == "STATE", "for STATE");
    }
    if is_recent {
        document.get("filesystem").absent_if(name == "IMAGECACHE", "for IMAGECACHE");
        document.get("mount").absent_if(matches!(name, "STATE" | "IMAGECACHE"), "for this volume");
        document.get("mount").absent_if(NAMES[3..].contains(&name) && !provisioning.exists(), "without `provisioning`");
    }
}

fn user_volume(document: &Field) {
    document.get("name").is(VOLUME_NAME).longest(LONGEST_NAME);
    let provisioning = document.get("provisioning");
    match document.get("volumeType").one_of(&["partition", "disk", "directory"]).text() {
        "directory" => {
            for key in ["provisioning", "encryption", "filesystem", "mount"] {
                document.get(key).absent_if(true, "for a directory");
            }
        }
        "disk" => {
            cel::check(provisioning.get("diskSelector.match").required(), cel::DISK);
            for key in ["minSize", "maxSize", "grow"] {
                provisioning.get(key).absent_if(true, "for a whole disk");
            }
        }
        _ => new_partition(&provisioning),
    }
    let filesystem = document.get("filesystem");
    let types: &[_] = if document.since(Release::V1_14) { &["xfs", "ext4", "btrfs"] } else { &["xfs", "ext4"] };
    let is_xfs = matches!(filesystem.get("type").one_of(types).text(), "" | "xfs");
    filesystem.get("projectQuotaSupport").unset_if(!is_xfs, "unless the `type` is xfs");
    filesystem.get("xfs").absent_if(!is_xfs, "unless the `type` is xfs");
}

fn new_partition(provisioning: &Field) {
    cel::check(provisioning.get("diskSelector.match").required(), cel::DISK);
    provisioning.refuse_if(provisioning.count(&["minSize", "maxSize"]) == 0, "needs a `minSize` or a `maxSize`");
    sizes(provisioning);
}

fn sizes(provisioning: &Field) {
    let (least, most) = (provisioning.get("minSize"), provisioning.get("maxSize"));
    let is_reversed =
        go::parse_bytes(least.text()).zip(go::parse_bytes(most.text())).is_some_and(|(min, max)| min > max);
    least.not_negative().refuse_if(is_reversed, "is greater than `maxSize`");
}

fn logical_volume(document: &Field) {
    document.get("name").is(DEVICE_NAME).longest(63);
    let layout = document.get("type").text();
    document.get("mirrors").absent_if(!matches!(layout, "raid1" | "raid10"), "except for raid1 and raid10").at_least(1);
    document.get("stripes").absent_if(!matches!(layout, "raid0" | "raid10"), "except for raid0 and raid10").at_least(2);
    let provisioning = document.get("provisioning");
    provisioning.get("volumeGroup").required();
    provisioning.get("maxSize").required().not_negative();
    sizes(&provisioning);
}

fn encryption(encryption: &Field) {
    encryption.get("provider").one_of(&["luks2"]);
    encryption_keys(&encryption.get("keys"));
    for register in encryption.get("keys").items().iter().flat_map(|key| key.get("tpm.options.pcrs").items()) {
        register.between(0..=23);
    }
}

pub(super) fn encryption_keys(keys: &Field) {
    for key in keys.required().unique_by("slot").filled_items() {
        key.refuse_if(key.count(&["static", "nodeID", "kms", "tpm"]) == 0, "needs `static`, `nodeID`, `kms` or `tpm`");
    }
}
