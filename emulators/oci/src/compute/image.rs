//! Images, and the shapes that each is compatible with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_cloud_emulator_world::Arch;

use super::firmware::{Contents, Firmware, Format};
use super::{CapabilitySchema, SHAPES, Shape, import};
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply, Routes};
use crate::identity::TENANCY;
use crate::storage;
use crate::store::{Entry, Head, Kind, Nothing, Phase, Update, endpoints, new_ocid};
use crate::tenancy::Tenancy;
use crate::work::{self, CoreWork, Job};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    operating_system: String,
    operating_system_version: String,
    pub launch_mode: LaunchMode,
    #[serde(skip)]
    pub firmware: Firmware,
    #[serde(skip)]
    pub contents: Contents,
    #[serde(skip)]
    pub shapes: BTreeSet<&'static str>,
    /// Oracle's own, which every compartment lists.
    #[serde(skip)]
    is_platform_image: bool,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum LaunchMode {
    Native,
    Emulated,
    #[default]
    Paravirtualized,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    #[serde(default)]
    launch_mode: LaunchMode,
    image_source_details: Source,
}

#[derive(Deserialize)]
#[serde(tag = "sourceType", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Source {
    ObjectStorageTuple {
        namespace_name: String,
        bucket_name: String,
        object_name: String,
        source_image_type: Option<Format>,
        operating_system: Option<String>,
        operating_system_version: Option<String>,
    },
}

impl Kind for Image {
    const NAME: &str = "image";
    const STATES: [&str; 4] = ["IMPORTING", "AVAILABLE", "DELETED", "DELETED"];
    const FILTERS: &[&str] = &["displayName", "lifecycleState", "operatingSystem", "operatingSystemVersion"];
    const STAYS_LISTED: bool = true;

    fn derived(image: &Entry<Self>, _: &Tenancy) -> Value {
        json!({"createImageAllowed": true, "launchOptions": {"firmware": image.firmware}})
    }
}

impl Update for Image {
    type Changes = Nothing;
}

impl Image {
    /// It is compatible with every shape of these architectures.
    pub fn new((name, version): (&str, &str), contents: Contents, architectures: &[Arch]) -> Self {
        Self {
            operating_system: name.to_owned(),
            operating_system_version: version.to_owned(),
            launch_mode: LaunchMode::default(),
            firmware: Firmware::Uefi,
            contents,
            shapes: SHAPES.iter().filter(|shape| architectures.contains(&shape.arch)).map(|shape| shape.name).collect(),
            is_platform_image: false,
        }
    }

    pub fn proven_talos(version: &str, schematic: &str, architectures: &[Arch]) -> Self {
        let contents = Contents::Proven { version: version.to_owned(), schematic: schematic.to_owned() };
        Self::new(("Talos", version), contents, architectures)
    }
}

pub fn add_platform_images(tenancy: &mut Tenancy) {
    for (name, arch) in [("Oracle-Linux-9", Arch::Amd64), ("Oracle-Linux-9-aarch64", Arch::Arm64)] {
        let image =
            Image { is_platform_image: true, ..Image::new(("Oracle Linux", "9"), Contents::OtherSystem, &[arch]) };
        tenancy.store.insert(Head::existing::<Image>(&new_ocid(Image::NAME, None), TENANCY, name), image);
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .get("/images", list)
        .post_once("/images", create)
        .get("/images/{id}", endpoints::get::<Image>)
        .put_once("/images/{id}", |tenancy, call| {
            own(tenancy, call).and_then(|()| endpoints::update::<Image>(tenancy, call))
        })
        .delete("/images/{id}", delete)
        .get("/images/{id}/shapes", list_shapes)
        .put("/images/{id}/shapes/{shape}", add_shape)
}

fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&[Image::FILTERS, &["compartmentId", "shape"]].concat())?;
    let compartment = tenancy.scope(call)?;
    let is_wanted = |image: &&Entry<Image>| {
        (image.is_platform_image || image.head.compartment == compartment)
            && call.optional("shape").is_none_or(|shape| image.shapes.contains(shape))
    };
    let images = tenancy.listed(call)?.into_iter().filter(is_wanted).map(|image| image.render(tenancy));
    call.page(tenancy, images.filter(|image| call.matches(Image::FILTERS, image)).collect())
}

/// An import that fails leaves the image deleted, and the reason with the work request.
fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, request) = tenancy.draft::<Image, Request>(call, call.object()?)?;
    let Source::ObjectStorageTuple {
        namespace_name,
        bucket_name,
        object_name,
        source_image_type,
        operating_system,
        operating_system_version,
    } = request.image_source_details;
    let object = storage::object(tenancy, call, [&namespace_name, &bucket_name, &object_name]);
    let object =
        object.map_err(|error| ApiError::invalid(format!("The image object cannot be read: {}", error.message)))?;
    let (object_id, import) = (object.head.id.clone(), import::read(object.reader(), source_image_type));

    let system = [operating_system, operating_system_version].map(|text| text.unwrap_or_else(|| "Custom".to_owned()));
    let mut image = Image::new((&system[0], &system[1]), Contents::Unbootable, &[Arch::Amd64]);
    image.launch_mode = request.launch_mode;
    let failure = import.as_ref().err().map(ApiError::invalid);
    if let Ok(import) = import {
        (image.contents, image.firmware) = (import.contents, import.firmware);
        if let Some(system) = import.operating_system {
            (image.operating_system, image.operating_system_version) = system;
        }
        if !import.shapes.is_empty() {
            image.shapes = import.shapes.iter().filter_map(|name| Shape::named(name)).map(|shape| shape.name).collect();
        }
        if let Some(allowed) = import.allowed_firmware {
            CapabilitySchema::add(tenancy, &head, allowed, import.firmware);
        }
    }
    let id = tenancy.store.insert(head.clone(), image);
    let (job, image) = (Job { operation: "CreateImage", duration: tenancy.options.image_factor, failure }, id.clone());
    let work = CoreWork::start(tenancy, call, &head, job, move |tenancy, succeeded| {
        let could_read = tenancy.store.head(&object_id).is_some_and(Head::is_live);
        if tenancy.store.head(&image).is_some_and(|head| head.phase == Phase::Creating) {
            tenancy.store.set_phase(&image, if succeeded && could_read { Phase::Ready } else { Phase::Deleted });
        }
    });
    Ok(tenancy.show::<Image>(&id)?.header(work::HEADER, &work))
}

/// Instances that came from it are no obstacle.
fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    own(tenancy, call)?;
    tenancy.store.set_phase(call.id(), Phase::Deleted);
    Ok(Reply::empty())
}

fn list_shapes(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let shapes = tenancy.find::<Image>(call, call.id())?.shapes.iter();
    call.page(tenancy, shapes.map(|shape| json!({"imageId": call.id(), "shape": shape})).collect())
}

fn add_shape(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    own(tenancy, call)?;
    if !call.body.is_empty() {
        call.json::<Nothing>()?;
    }
    let shape = Shape::named(call.parameter("shape")).ok_or_else(ApiError::not_found)?;
    tenancy.store.edit::<Image, _>(call.id(), |image| image.shapes.insert(shape.name));
    Ok(Reply::json(json!({"imageId": call.id(), "shape": shape.name})))
}

fn own(tenancy: &Tenancy, call: &Call) -> Result<()> {
    if tenancy.target::<Image>(call)?.is_platform_image { Err(ApiError::not_found()) } else { Ok(()) }
}
