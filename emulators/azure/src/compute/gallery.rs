//! Galleries, their image definitions, and the versions that are replicated to regions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::disk::{self, DISK_STATE};
use super::{BASE, DISK};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::now;
use crate::regions::Region;
use crate::resources::keep_fixed;
use crate::store::Resource;

pub const IMAGE_SIZE: &str = "/properties/storageProfile/osDiskImage/sizeInGB";
const SOURCE: &str = "/properties/storageProfile/osDiskImage/source";
const TARGETS: &str = "/properties/publishingProfile/targetRegions";
const GENERATION: &str = "/properties/hyperVGeneration";

const IN_GALLERY: Kind =
    Kind { api_version: "2023-07-03", longest_name: 80, write_time: 1, operations: "capsOperations", release, ..BASE };

pub static GALLERY: Kind = Kind { name: "gallery", resource_type: "Microsoft.Compute/galleries", ..IN_GALLERY };

pub static IMAGE: Kind = Kind {
    name: "gallery_image",
    resource_type: "Microsoft.Compute/galleries/images",
    admit: admit_image,
    ..IN_GALLERY
};

pub static VERSION: Kind = Kind {
    name: "gallery_image_version",
    resource_type: "Microsoft.Compute/galleries/images/versions",
    admit: admit_version,
    settle: replicate,
    expand: add_replication_status,
    ..IN_GALLERY
};

/// The version that a machine's profile names, if the region has a copy. A definition stands for its newest version.
pub fn usable_version<'a>(arm: &'a Arm, profile: &Value, region: &str) -> Result<&'a Resource> {
    let id = profile.target("/storageProfile/imageReference");
    let id = id.ok_or_else(|| ApiError::not_emulated("images that are not named by a gallery's id"))?;
    let (title, is_named) = (Region::named(region)?.title, |it: &Resource| it.id == id || it.id.owner() == id);
    let copies =
        arm.store.all(&VERSION).filter(|it| is_named(it) && !it.is_deleting() && it.unseen.replicas.contains(title));
    copies.max_by_key(|version| version.created).ok_or_else(|| {
        let message = format!(
            "The gallery image {id} is not available in {region} region. Please contact image owner to replicate to \
             this region, or change your requested region."
        );
        ApiError::new(404, "GalleryImageNotFound", message)
    })
}

pub fn declares_nvme(image: &Value) -> bool {
    let mut features = image.items("/properties/features").iter();
    features.any(|it| it.is("/name", "DiskControllerTypes") && it.text("/value").to_ascii_lowercase().contains("nvme"))
}

fn release(arm: &Arm, resource: &Resource) -> Result<()> {
    require!(
        arm.store.everything().all(|other| other.id == resource.id || !other.id.is_within(&resource.id)),
        409,
        "CannotDeleteResource",
        "Cannot delete resource while nested resources exist."
    );
    Ok(())
}

fn parent<'a>(arm: &'a Arm, draft: &Resource) -> Result<&'a Resource> {
    let id = draft.id.owner();
    let parent = arm.store.get(&id).filter(|parent| !parent.is_deleting());
    let message = format!("The parent resource '{}' could not be found.", id.name());
    let parent = parent.ok_or_else(|| ApiError::new(404, "ParentResourceNotFound", message))?;
    require!(
        draft.kind != &VERSION || parent.location() == draft.location(),
        400,
        "InvalidParameter",
        "A gallery image version must be in the location of its image definition, {}.",
        parent.location()
    );
    Ok(parent)
}

fn admit_image(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    const IDENTIFIER: &str = "/properties/identifier";
    parent(arm, draft)?;
    let body = &mut draft.body;
    body.choose("/properties/osType", &["Linux", "Windows"])?;
    body.choose("/properties/osState", &["Generalized", "Specialized"])?;
    let generation = body.choose_or_first(GENERATION, &["V1", "V2"])?;
    let is_arm = body.choose_or_first("/properties/architecture", &["x64", "Arm64"])? == "Arm64";
    require!(
        generation == "V2" || !(is_arm || declares_nvme(body)),
        400,
        "InvalidParameter",
        "Arm64 and NVMe need V2."
    );
    for (part, longest) in [("publisher", 128), ("offer", 64), ("sku", 64)] {
        let pointer = format!("{IDENTIFIER}/{part}");
        let text = body.text(&pointer);
        if !(1..=longest).contains(&text.len()) || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(
                body.invalid(&pointer, &format!("up to {longest} letters, digits, dots, hyphens and underscores"))
            );
        }
    }
    let mut others = arm.store.all(&IMAGE).filter(|it| it.id != draft.id && it.id.owner() == draft.id.owner());
    require!(
        others.all(|other| other.body.at(IDENTIFIER) != draft.body.at(IDENTIFIER)),
        409,
        "OperationNotAllowed",
        "Another image definition in the gallery has the same publisher, offer and sku."
    );
    let fixed = [IDENTIFIER, GENERATION, "/properties/architecture", "/properties/features", "/properties/osState"];
    keep_fixed(draft, old, &fixed)
}

fn admit_version(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let (name, image) = (draft.id.name(), &parent(arm, draft)?.body);
    require!(
        name.split('.').map(|part| part.parse::<i32>().is_ok()).eq([true; 3]),
        400,
        "InvalidParameter",
        "The gallery image version name {name} is invalid. It must be Major(int).Minor(int).Patch(int)."
    );
    draft.body.remove("/properties/replicationStatus");
    keep_fixed(draft, old, &[SOURCE, IMAGE_SIZE, "/properties/publishingProfile/publishedDate"])?;
    if draft.unseen.replicas.is_empty() {
        let source = source(arm, draft)?;
        check_source(&source.body, image)?;
        draft.body.set(IMAGE_SIZE, source.body.at(disk::SIZE).clone());
    }
    let home = Region::named(draft.location())?.title;
    draft.body.default_to("/properties/publishingProfile/publishedDate", now());
    draft.body.default_to(TARGETS, json!([{"name": home}]));
    for target in draft.body.items_mut(TARGETS) {
        target.set("/name", Region::named(target.text("/name"))?.title);
        target.default_to("/regionalReplicaCount", 1);
        target.number("/regionalReplicaCount", 1..=100)?;
        target.default_to("/storageAccountType", "Standard_LRS");
    }
    let targets = targets(draft);
    require!(
        targets.contains(home) && targets.len() == draft.body.items(TARGETS).len(),
        400,
        "InvalidParameter",
        "The target regions must contain the version's own location, {home}, and no region twice."
    );
    require!(
        draft.unseen.replicas.is_subset(&targets)
            || draft.body.at("/properties/safetyProfile/allowDeletionOfReplicatedLocations") == true,
        409,
        "OperationNotAllowed",
        "Removing a replicated region needs safetyProfile.allowDeletionOfReplicatedLocations."
    );
    Ok(())
}

fn source<'a>(arm: &'a Arm, version: &Resource) -> Result<&'a Resource> {
    let id = version.body.target(SOURCE).ok_or_else(|| version.body.invalid(SOURCE, "a reference to a disk"))?;
    let disk = arm.store.get(&id).filter(|disk| disk.kind == &DISK && disk.location() == version.location());
    let message = format!("The source '{id}' was not found in the location of the gallery image version.");
    disk.ok_or_else(|| ApiError::new(404, "NotFound", message))
}

fn check_source(disk: &Value, image: &Value) -> Result<()> {
    let state = disk.text(DISK_STATE);
    require!(state.ends_with("ttached"), 409, "OperationNotAllowed", "The source disk is in the state {state}.");
    let generation = disk.at(GENERATION).as_str().unwrap_or("V1");
    require!(
        image.is(GENERATION, generation),
        409,
        "Conflict",
        "The source has a different Hypervisor generation ['{generation}'] than the parent gallery image."
    );
    let controllers = disk.text("/properties/supportedCapabilities/diskControllerTypes").to_ascii_lowercase();
    require!(
        controllers.contains("nvme") || !declares_nvme(image),
        400,
        "InvalidParameter",
        "The source does not support the disk controller types of the parent gallery image."
    );
    Ok(())
}

fn targets(version: &Resource) -> BTreeSet<&'static str> {
    version.body.items(TARGETS).iter().filter_map(|it| Some(Region::named(it.text("/name")).ok()?.title)).collect()
}

/// The source must last until the first copy is made.
fn replicate(arm: &mut Arm, id: &Id) -> Result<()> {
    let mut version = arm.store.require(id)?.clone();
    if version.unseen.replicas.is_empty() {
        version.unseen.system = source(arm, &version)?.unseen.blob.system();
    }
    version.unseen.replicas = targets(&version);
    arm.store.insert(version);
    Ok(())
}

fn add_replication_status(_: &Arm, version: &Resource, body: &mut Value) {
    let (targets, has_failed) = (targets(version), version.unseen.operation.is_none());
    let summary = targets.iter().map(|region| match version.unseen.replicas.contains(region) {
        true => json!({"region": region, "state": "Completed", "progress": 100}),
        false => json!({"region": region, "state": if has_failed { "Failed" } else { "Replicating" }, "progress": 0}),
    });
    let state = match targets.is_subset(&version.unseen.replicas) {
        true => "Completed",
        false if has_failed => "Failed",
        false => "InProgress",
    };
    body.set("/properties/replicationStatus", json!({"aggregatedState": state, "summary": summary.collect::<Value>()}));
}
