//! Launching an instance, with its VNIC and boot volume.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use talos_cloud_emulator_world::MachineId;

use super::instance::{Instance, Power, VnicAttachment, check_metadata, user_data};
use super::settings::{AgentConfig, AvailabilityConfig, InstanceOptions, LaunchOptions};
use super::shapes::{Size, SizeRequest};
use super::{Boot, BootVolume, CapabilitySchema, Image, Shape};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, parse, take};
use crate::network::{Vnic, VnicRequest};
use crate::region::check_fault_domain;
use crate::store::{Head, Ocid, Phase, Tags};
use crate::tenancy::Tenancy;
use crate::work::{self, CoreWork, Job};

/// The size of a boot volume that the request leaves open.
const IMAGE_GIGABYTES: u64 = 47;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    availability_domain: String,
    fault_domain: Option<String>,
    shape: String,
    shape_config: Option<SizeRequest>,
    source_details: Source,
    create_vnic_details: Map<String, Value>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    extended_metadata: Map<String, Value>,
    #[serde(default)]
    launch_options: LaunchOptions,
    #[serde(default)]
    agent_config: AgentConfig,
    #[serde(default)]
    availability_config: AvailabilityConfig,
    #[serde(default)]
    instance_options: InstanceOptions,
    is_pv_encryption_in_transit_enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "sourceType", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Source {
    Image {
        image_id: Ocid,
        #[serde(rename = "bootVolumeSizeInGBs")]
        gigabytes: Option<u64>,
    },
}

pub fn launch(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, mut request) = tenancy.draft::<Instance, Request>(call, call.object()?)?;
    let domain = call.region.domain_number(&request.availability_domain)?;
    check_fault_domain(request.fault_domain.as_deref())?;
    let shape = Shape::named(&request.shape).filter(|shape| shape.is_offered(&call.region, domain));
    let shape = shape.ok_or_else(ApiError::not_found)?;
    let size = shape.size(request.shape_config.as_ref())?;
    check_metadata(&request.metadata, &request.extended_metadata)?;

    let Source::Image { image_id, gigabytes } = request.source_details;
    require(
        gigabytes.is_none_or(|size| (50..=32_768).contains(&size)),
        "bootVolumeSizeInGBs must be from 50 to 32768",
    )?;
    let image = tenancy.ready::<Image>(call, &image_id)?;
    require(image.shapes.contains(shape.name), format!("Shape {} is not valid for image {image_id}.", shape.name))?;
    let choice = CapabilitySchema::firmware_of(tenancy, image);
    let firmware = *request.launch_options.firmware.get_or_insert(choice.default);
    require(choice.has_schema || firmware == choice.default, "Overriding Firmware in LaunchOptions is not supported")?;
    require(
        choice.allowed.contains(&firmware),
        format!("The image does not support the firmware {}", json!(firmware)),
    )?;
    let boot = match tenancy.stalls_boots {
        true => Boot::Stuck(firmware),
        false => image.contents.boot(shape.arch, firmware, &choice.allowed),
    };
    let launch_mode = image.launch_mode;
    let encrypts = &mut request.launch_options.is_pv_encryption_in_transit_enabled;
    *encrypts = request.is_pv_encryption_in_transit_enabled.or(*encrypts);

    let (vnic_head, vnic) = vnic(tenancy, call, &head, request.create_vnic_details, &request.availability_domain)?;
    check_cores(tenancy, shape, size)?;
    let instance = Instance {
        fault_domain: tenancy.stock.place(shape, domain, request.fault_domain.as_deref())?,
        availability_domain: request.availability_domain,
        region: call.region.short_name(),
        image_id,
        launch_mode,
        launch_options: request.launch_options,
        agent_config: request.agent_config,
        availability_config: request.availability_config,
        instance_options: request.instance_options,
        user_data: user_data(&request.metadata),
        metadata: request.metadata,
        extended_metadata: request.extended_metadata,
        shape,
        size,
        gigabytes: gigabytes.unwrap_or(IMAGE_GIGABYTES),
        hostname: hostname(vnic.hostname_label.as_ref().unwrap_or(&head.name)),
        vnic: vnic_head.id.clone(),
        machine: MachineId(tenancy.world.next_id()),
        boot,
        boots: 1,
        power: Power::Running,
    };
    start(tenancy, call, head, instance, (vnic_head, vnic))
}

fn vnic(
    tenancy: &mut Tenancy,
    call: &Call,
    instance: &Head,
    mut fields: Map<String, Value>,
    domain: &str,
) -> Result<(Head, Vnic)> {
    let name: Option<String> = take(&mut fields, "displayName")?;
    let tags = Tags::default().revised(&mut fields, tenancy)?;
    let head = Head { tags, ..instance.child::<Vnic>(name.as_ref().unwrap_or(&instance.name)) };
    Ok((head, parse::<VnicRequest>(fields.into())?.admit(tenancy, call, Some(domain))?))
}

fn check_cores(tenancy: &Tenancy, shape: &Shape, size: Size) -> Result<()> {
    let Some(limit) = tenancy.quotas.get(shape.limit) else { return Ok(()) };
    let used: f64 = tenancy.store.live::<Instance>().filter(|it| it.shape == shape).map(|it| it.size.ocpus).sum();
    if used + size.ocpus > *limit as f64 { Err(ApiError::limit_exceeded(shape.limit)) } else { Ok(()) }
}

/// The VNIC is attached half way. A launch that fails ends terminated.
fn start(tenancy: &mut Tenancy, call: &Call, head: Head, instance: Instance, vnic: (Head, Vnic)) -> Result<Reply> {
    let attachment = VnicAttachment::new(&head.id, &instance, &vnic.1);
    tenancy.provision(vnic.0, vnic.1);
    tenancy.provision(head.child::<VnicAttachment>(&head.name), attachment);
    tenancy.provision(head.child::<BootVolume>(&format!("{} (Boot Volume)", head.name)), BootVolume::of(&instance));
    let id = tenancy.store.insert(head.clone(), instance);
    let (job, instance) =
        (Job { operation: "LaunchInstance", duration: tenancy.options.machine_factor, failure: None }, id.clone());
    let work = CoreWork::start(tenancy, call, &head, job, move |tenancy, succeeded| {
        tenancy.store.set_phase(&instance, if succeeded { Phase::Ready } else { Phase::Deleted });
    });
    Ok(tenancy.show::<Instance>(&id)?.header(work::HEADER, &work))
}

fn hostname(name: &str) -> String {
    name.chars().take(63).map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' }).collect()
}
