//! Reset, which checks its request, answers, and works afterwards.

use tonic::Status;

use super::wire::ResetRequest;
use crate::node::{Ending, Node, Reset};

const SYSTEM_DISK_ONLY: i32 = 1;
const USER_DISKS_ONLY: i32 = 2;

pub(super) fn reset(node: &Node, request: ResetRequest) -> Result<(), Status> {
    check(node, &request).map_err(Status::unknown)?;
    // Naming partitions and wiping none of them leaves Talos with no target, and no path to the whole disk either.
    let names_none = request.partitions.is_empty();
    let partitions: Vec<_> = request.partitions.into_iter().filter(|it| it.wipe).map(|it| it.label).collect();
    node.end(Ending::Reset(Reset {
        graceful: request.graceful,
        reboot: request.reboot,
        wipes_system_disk: request.mode != USER_DISKS_ONLY && (names_none || !partitions.is_empty()),
        partitions,
        user_disks: request.user_disks,
    }));
    Ok(())
}

fn check(node: &Node, request: &ResetRequest) -> Result<(), String> {
    let unsupported = |mode, parameter| {
        Err(format!("reset failed: invalid input, wipe mode {mode} doesn't support {parameter} parameter"))
    };
    if request.mode == SYSTEM_DISK_ONLY && !request.user_disks.is_empty() {
        return unsupported("SYSTEM_DISK", "UserDisksToWipe");
    }
    if request.mode == USER_DISKS_ONLY && !request.partitions.is_empty() {
        return unsupported("USER_DISKS", "SystemPartitionsToWipe");
    }
    let (disks, volumes) = (node.disks(), node.read(|state| state.volumes.clone()));
    for path in &request.user_disks {
        let objection = match disks.iter().find(|disk| disk.path == *path) {
            None => "wasn't found",
            Some(disk) if disk.readonly => "is readonly",
            Some(disk) if disk.system => "is the system disk",
            Some(_) => continue,
        };
        return Err(format!("reset user disk failed: device {path} {objection}"));
    }
    for label in request.partitions.iter().map(|partition| &partition.label) {
        match volumes.iter().find(|volume| volume.id == *label) {
            Some(volume) if volume.place.as_ref().is_ok_and(|(device, _)| !device.is_empty()) => {}
            None if !volumes.is_empty() => {
                return Err(format!("failed to get volume status with label {label:?}: resource doesn't exist"));
            }
            _ => return Err(format!("failed to reset: volume {label:?} is not located")),
        }
    }
    Ok(())
}
