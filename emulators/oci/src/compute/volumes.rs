//! Boot volumes, block volumes and their attachments.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Instance;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{ATTACHMENT_STATES, Create, Entry, Head, Kind, Nothing, Ocid, Phase, UNTAGGED, Update, endpoints};
use crate::tenancy::Tenancy;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BootVolume {
    availability_domain: String,
    image_id: Ocid,
    #[serde(rename = "sizeInGBs")]
    gigabytes: u64,
    #[serde(rename = "sizeInMBs")]
    megabytes: u64,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Volume {
    availability_domain: String,
    #[serde(rename = "sizeInGBs")]
    gigabytes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct VolumeAttachment {
    attachment_type: &'static str,
    availability_domain: String,
    instance_id: Ocid,
    volume_id: Ocid,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum AttachmentRequest {
    Paravirtualized { instance_id: Ocid, volume_id: Ocid },
}

impl Kind for BootVolume {
    const NAME: &str = "boot_volume";
    const FILTERS: &[&str] = &["availabilityDomain"];
}

impl BootVolume {
    pub fn of(Instance { availability_domain, image_id, gigabytes, .. }: &Instance) -> Self {
        let (availability_domain, image_id) = (availability_domain.clone(), image_id.clone());
        Self { availability_domain, image_id, gigabytes: *gigabytes, megabytes: gigabytes * 1024 }
    }
}

impl Kind for Volume {
    const NAME: &str = "volume";
    const FILTERS: &[&str] = &["availabilityDomain", "displayName", "lifecycleState"];
    const STAYS_LISTED: bool = true;

    fn derived(volume: &Entry<Self>, _: &Tenancy) -> Value {
        json!({"sizeInMBs": volume.gigabytes * 1024})
    }
}

impl Create for Volume {
    fn admit(&mut self, _: &Head, _: &mut Tenancy, call: &Call) -> Result<()> {
        call.region.domain_number(&self.availability_domain)?;
        require((50..=32_768).contains(&self.gigabytes), "sizeInGBs must be from 50 to 32768")
    }
}

impl Update for Volume {
    type Changes = Nothing;
}

impl Kind for VolumeAttachment {
    const NAME: &str = "volume_attachment";
    const STATES: [&str; 4] = ATTACHMENT_STATES;
    const OMITS: &[&str] = UNTAGGED;
    const FILTERS: &[&str] = &["availabilityDomain", "instanceId", "volumeId"];

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.volume_id]
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<BootVolume>("/bootVolumes")
        .delete("/bootVolumes/{id}", endpoints::delete::<BootVolume>)
        .managed::<Volume>("/volumes")
        .readable::<VolumeAttachment>("/volumeAttachments")
        .post_once("/volumeAttachments", attach)
        .delete("/volumeAttachments/{id}", detach)
}

fn attach(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let AttachmentRequest::Paravirtualized { instance_id, volume_id } = call.json()?;
    let (instance, volume) =
        (tenancy.ready::<Instance>(call, &instance_id)?, tenancy.ready::<Volume>(call, &volume_id)?);
    let availability_domain = volume.availability_domain.clone();
    require(availability_domain == instance.availability_domain, "The volume is in another availability domain")?;
    tenancy.check_unused(&volume.head).map_err(|_| ApiError::conflict("The volume is already attached"))?;
    let head = Head { phase: Phase::Creating, ..instance.head.child::<VolumeAttachment>(&volume.head.name) };
    let attachment =
        VolumeAttachment { attachment_type: "paravirtualized", availability_domain, instance_id, volume_id };
    let id = tenancy.provision(head, attachment);
    tenancy.show::<VolumeAttachment>(&id)
}

fn detach(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    tenancy.target::<VolumeAttachment>(call)?;
    tenancy.retire::<VolumeAttachment>(call.id());
    Ok(Reply::empty())
}
