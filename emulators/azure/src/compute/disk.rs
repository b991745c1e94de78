//! Managed disks, and the opening and closing of their uploads.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{BASE, blob};
use crate::arm::Arm;
use crate::error::{Result, require};
use crate::http::{Call, Reply};
use crate::json::Json;
use crate::kind::Kind;
use crate::resources::keep_fixed;
use crate::store::{Resource, STATE};
use crate::{new_guid, now, operations};

pub const DISK_STATE: &str = "/properties/diskState";
pub const SIZE: &str = "/properties/diskSizeGB";
const UPLOAD_SIZE: &str = "/properties/creationData/uploadSizeBytes";
const MIB: u64 = 1 << 20;

pub static DISK: Kind = Kind {
    name: "disk",
    resource_type: "Microsoft.Compute/disks",
    api_version: "2024-03-02",
    longest_name: 80,
    statuses: [202, 202],
    first_state: "Updating",
    write_time: 1,
    operations: "DiskOperations",
    admit,
    release: |_, disk| check_closed(disk),
    ..BASE
};

fn admit(_: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    draft.body.remove(DISK_STATE);
    let fixed = ["/zones", "/properties/creationData", "/properties/timeCreated", "/properties/uniqueId", DISK_STATE];
    keep_fixed(draft, old, &fixed)?;
    let body = &mut draft.body;
    body.choose_or_first(
        "/sku/name",
        &["Standard_LRS", "StandardSSD_LRS", "Premium_LRS", "Premium_ZRS", "StandardSSD_ZRS"],
    )?;
    if old.is_some() {
        return check_closed(draft);
    }
    if body.choose("/properties/creationData/createOption", &["Empty", "Upload"])? == "Upload" {
        let bytes = body.number(UPLOAD_SIZE, 20 * MIB + blob::SECTOR..=(32 << 40) + blob::SECTOR)?;
        if bytes % MIB != blob::SECTOR {
            return Err(body.invalid(UPLOAD_SIZE, "a whole number of MiB, and 512 bytes for the VHD footer"));
        }
        draft.unseen.blob.length = bytes;
        body.set(DISK_STATE, "ReadyToUpload");
    } else {
        body.number(SIZE, 1..=32_767)?;
        body.set(DISK_STATE, "Unattached");
    }
    body.set("/properties/timeCreated", now());
    body.set("/properties/uniqueId", new_guid());
    Ok(())
}

fn check_closed(disk: &Resource) -> Result<()> {
    require!(
        disk.unseen.blob.container.is_none(),
        409,
        "OperationNotAllowed",
        "There is an active shared access signature outstanding for disk {}. Call EndGetAccess before attaching, \
         changing or deleting the disk.",
        disk.id.name()
    );
    Ok(())
}

pub fn grant_access(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (id, mut request) = (call.path.owner(), call.json()?);
    request.choose("/access", &["Write"])?;
    let life = Duration::from_secs(request.number("/durationInSeconds", 1..=5_184_000)?);
    let disk = arm.store.require(&id)?;
    require!(
        disk.body.is(STATE, "Succeeded") && disk.body.text(DISK_STATE).ends_with("Upload"),
        409,
        "OperationNotAllowed",
        "Write access can be granted only to a disk that is ready to upload. Disk {} is {}.",
        id.name(),
        disk.body.text(DISK_STATE)
    );
    operations::accept(arm, &id, move |arm, id| {
        let (container, disk) = (new_guid(), arm.store.require_mut(id)?);
        disk.unseen.blob.container = Some((container.clone(), Instant::now() + life));
        disk.body.set(DISK_STATE, "ActiveUpload");
        Ok(json!({"accessSAS": blob::url(arm, &container)}))
    })
}

/// It closes the upload even if it then finds no footer.
pub fn revoke_access(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let id = call.path.owner();
    require!(!arm.store.require(&id)?.is_deleting(), 409, "OperationNotAllowed", "The disk is marked for deletion.");
    operations::accept(arm, &id, |arm, id| {
        let Resource { body, unseen, .. } = arm.store.require_mut(id)?;
        if unseen.blob.container.take().is_some() {
            body.set(DISK_STATE, "ReadyToUpload");
            require!(
                unseen.blob.has_footer,
                400,
                "BadRequest",
                "The specified cookie value in VHD footer indicates that disk '{}' is not a supported VHD. Disk is \
                 expected to have cookie value 'conectix'.",
                id.name()
            );
            body.set(DISK_STATE, "Unattached");
            body.set(SIZE, (unseen.blob.length - blob::SECTOR).div_ceil(1 << 30));
        }
        Ok(Value::Null)
    })
}
