//! Instances, once they are launched.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talos_cloud_emulator_world::MachineId;

use super::image::LaunchMode;
use super::settings::{AgentConfig, AvailabilityConfig, InstanceOptions, LaunchOptions};
use super::shapes::Size;
use super::{Boot, BootVolume, Shape};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::network::Vnic;
use crate::store::{ATTACHMENT_STATES, Entry, Kind, Ocid, Phase, UNTAGGED, Update, endpoints};
use crate::tenancy::Tenancy;

const MOST_METADATA_BYTES: usize = 32_000;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub availability_domain: String,
    pub fault_domain: &'static str,
    pub region: String,
    pub image_id: Ocid,
    pub launch_mode: LaunchMode,
    pub launch_options: LaunchOptions,
    pub agent_config: AgentConfig,
    pub availability_config: AvailabilityConfig,
    pub instance_options: InstanceOptions,
    pub metadata: BTreeMap<String, String>,
    pub extended_metadata: Map<String, Value>,
    #[serde(skip)]
    pub shape: &'static Shape,
    #[serde(skip)]
    pub size: Size,
    #[serde(skip)]
    pub gigabytes: u64,
    #[serde(skip)]
    pub user_data: Option<String>,
    /// Fixed at launch.
    #[serde(skip)]
    pub hostname: String,
    #[serde(skip)]
    pub vnic: Ocid,
    #[serde(skip)]
    pub machine: MachineId,
    #[serde(skip)]
    pub boot: Boot,
    #[serde(skip)]
    pub boots: u64,
    #[serde(skip)]
    pub power: Power,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Power {
    Running,
    Stopping,
    Stopped,
    Starting,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    metadata: Option<BTreeMap<String, String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VnicAttachment {
    availability_domain: String,
    instance_id: Ocid,
    subnet_id: Ocid,
    vnic_id: Ocid,
    nic_index: u8,
}

impl Kind for Instance {
    const NAME: &str = "instance";
    const STATES: [&str; 4] = ["PROVISIONING", "RUNNING", "TERMINATING", "TERMINATED"];
    const FILTERS: &[&str] = &["displayName", "lifecycleState", "availabilityDomain"];
    const STAYS_LISTED: bool = true;

    fn derived(instance: &Entry<Self>, _: &Tenancy) -> Value {
        json!({
            "lifecycleState": if instance.head.phase == Phase::Ready { json!(instance.power) } else { json!(instance.state()) },
            "shape": instance.shape.name,
            "shapeConfig": instance.shape.config(instance.size),
            // As in the real service, the boot volume's size is not shown here.
            "sourceDetails": {"sourceType": "image", "imageId": instance.image_id, "bootVolumeSizeInGBs": null},
        })
    }
}

impl Update for Instance {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, _: &Tenancy, _: &Call) -> Result<()> {
        let Some(metadata) = changes.metadata else { return Ok(()) };
        for key in ["user_data", "ssh_authorized_keys"] {
            require(
                metadata.get(key) == self.metadata.get(key),
                format!("The '{key}' metadata field cannot be updated"),
            )?;
        }
        self.metadata = metadata;
        check_metadata(&self.metadata, &self.extended_metadata)
    }
}

impl Kind for VnicAttachment {
    const NAME: &str = "vnic_attachment";
    const STATES: [&str; 4] = ATTACHMENT_STATES;
    const OMITS: &[&str] = UNTAGGED;
    const FILTERS: &[&str] = &["availabilityDomain", "instanceId", "vnicId"];

    fn derived(attachment: &Entry<Self>, _: &Tenancy) -> Value {
        json!({"vnicId": (attachment.head.phase != Phase::Creating).then_some(&attachment.vnic_id)})
    }
}

impl VnicAttachment {
    pub fn new(id: &str, instance: &Instance, vnic: &Vnic) -> Self {
        Self {
            availability_domain: instance.availability_domain.clone(),
            instance_id: id.to_owned(),
            subnet_id: vnic.subnet_id.clone(),
            vnic_id: instance.vnic.clone(),
            nic_index: 0,
        }
    }
}

/// As Talos reads it: base64, and perhaps gzip inside that.
pub fn user_data(metadata: &BTreeMap<String, String>) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(metadata.get("user_data")?).ok()?;
    let mut text = String::new();
    let unpacked = GzDecoder::new(&bytes[..]).read_to_string(&mut text).map(|_| text);
    Some(unpacked.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned())).filter(|text| !text.is_empty())
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Instance>("/instances")
        .put_once("/instances/{id}", endpoints::update::<Instance>)
        .post_once("/instances/{id}", act)
        .delete("/instances/{id}", terminate)
        .readable::<VnicAttachment>("/vnicAttachments")
}

pub fn check_metadata(metadata: &BTreeMap<String, String>, extended: &Map<String, Value>) -> Result<()> {
    let bytes = json!(metadata).to_string().len() + json!(extended).to_string().len();
    let message = format!("Metadata size is {bytes} bytes and cannot be larger than {MOST_METADATA_BYTES} bytes");
    require(bytes <= MOST_METADATA_BYTES, message)
}

fn act(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    use Power::{Running, Starting, Stopped, Stopping};
    let steps: &[Power] = match (call.required("action")?, tenancy.target::<Instance>(call)?.power) {
        (_, Starting | Stopping) => {
            return Err(ApiError::conflict("The instance is currently being modified, try again later"));
        }
        ("START", Running) | ("STOP" | "SOFTSTOP", Stopped) => &[],
        ("START" | "RESET" | "SOFTRESET", Stopped) => &[Starting, Running],
        ("STOP" | "SOFTSTOP", Running) => &[Stopping, Stopped],
        ("RESET" | "SOFTRESET", Running) => &[Stopping, Starting, Running],
        (action, _) => return Err(ApiError::invalid(format!("Invalid action {action}"))),
    };
    for (&power, delay) in steps.iter().zip(0..) {
        let id = call.id().to_owned();
        let switch = move |tenancy: &mut Tenancy| {
            tenancy
                .store
                .edit::<Instance, _>(&id, |it| (it.power, it.boots) = (power, it.boots + u64::from(power == Running)));
        };
        if delay == 0 { switch(tenancy) } else { tenancy.after(delay, switch) }
    }
    tenancy.show::<Instance>(call.id())
}

fn terminate(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["preserveBootVolume", "preserveDataVolumesCreatedAtLaunch"])?;
    if tenancy.find::<Instance>(call, call.id())?.head.phase >= Phase::Deleting {
        return Ok(Reply::empty());
    }
    tenancy.target::<Instance>(call)?;
    let disk = tenancy.store.live::<BootVolume>().find(|disk| disk.head.parent.as_deref() == Some(call.id()));
    if let (Some(true), Some(disk)) = (call.typed("preserveBootVolume")?, disk.map(|disk| disk.head.id.clone())) {
        tenancy.store.edit::<BootVolume, _>(&disk, |disk| disk.head.parent = None);
    }
    tenancy.retire::<Instance>(call.id());
    Ok(Reply::empty())
}
