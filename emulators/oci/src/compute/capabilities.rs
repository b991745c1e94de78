//! Image capability schemas. Of their contents, only the firmware has an effect.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Image;
use super::firmware::Firmware;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes, parse};
use crate::store::{Entry, Head, Kind, Ocid, Phase, Update, endpoints};
use crate::tenancy::{Tenancy, timestamp};

const GLOBAL_ID: &str = "ocid1.computeglobalimgcapschema.oc1..aaaaaaaasandbox";
const GLOBAL_VERSION: &str = "5f0a3c1e-7b52-4d0c-9e41-2a6d8c90b7e3";
const FIRMWARE: &str = "Compute.Firmware";
const FAMILIES: [&str; 3] = ["Compute.", "Network.", "Storage."];

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CapabilitySchema {
    image_id: Ocid,
    compute_global_image_capability_schema_version_name: String,
    schema_data: BTreeMap<String, Descriptor>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "descriptorType", rename_all = "lowercase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Descriptor {
    Boolean { source: Origin, default_value: Option<bool> },
    EnumString { source: Origin, values: Vec<String>, default_value: Option<String> },
    EnumInteger { source: Origin, values: Vec<i64>, default_value: Option<i64> },
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Origin {
    Global,
    Image,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    schema_data: Option<BTreeMap<String, Descriptor>>,
}

pub struct FirmwareChoice {
    pub allowed: Vec<Firmware>,
    pub default: Firmware,
    /// Without one, a launch cannot choose.
    pub has_schema: bool,
}

impl Kind for CapabilitySchema {
    const NAME: &str = "compute_image_capability_schema";
    const STATES: [&str; 4] = ["CREATING", "ACTIVE", "DELETED", "DELETED"];

    fn derived(_: &Entry<Self>, _: &Tenancy) -> Value {
        json!({"computeGlobalImageCapabilitySchemaId": GLOBAL_ID})
    }
}

impl Update for CapabilitySchema {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, _: &Tenancy, _: &Call) -> Result<()> {
        self.schema_data = changes.schema_data.unwrap_or(self.schema_data.clone());
        self.check()
    }
}

impl CapabilitySchema {
    /// The one that an archive brings.
    pub fn add(tenancy: &mut Tenancy, image: &Head, allowed: Vec<Firmware>, default: Firmware) {
        let name = |firmware| json!(firmware).as_str().map(str::to_owned);
        let values = allowed.into_iter().filter_map(name).collect();
        let descriptor = Descriptor::EnumString { source: Origin::Image, values, default_value: name(default) };
        let schema = Self {
            image_id: image.id.clone(),
            compute_global_image_capability_schema_version_name: GLOBAL_VERSION.to_owned(),
            schema_data: [(FIRMWARE.to_owned(), descriptor)].into(),
        };
        tenancy.store.insert(image.child::<Self>(&image.name), schema);
    }

    pub fn firmware_of(tenancy: &Tenancy, image: &Entry<Image>) -> FirmwareChoice {
        let schema = tenancy.store.live::<Self>().find(|schema| schema.image_id == image.head.id);
        let narrowed = schema.and_then(|schema| schema.firmware().ok().flatten());
        let allowed = vec![Firmware::Bios, Firmware::Uefi];
        narrowed.unwrap_or(FirmwareChoice { allowed, default: image.firmware, has_schema: schema.is_some() })
    }

    fn firmware(&self) -> Result<Option<FirmwareChoice>> {
        let Some(descriptor) = self.schema_data.get(FIRMWARE) else { return Ok(None) };
        let descriptor = json!(descriptor);
        let (allowed, default): (Vec<_>, _) = parse(json!([descriptor["values"], descriptor["defaultValue"]]))?;
        require(allowed.contains(&default), format!("The defaultValue of {FIRMWARE} is not among its values"))?;
        Ok(Some(FirmwareChoice { allowed, default, has_schema: true }))
    }

    fn check(&self) -> Result<()> {
        let version = &self.compute_global_image_capability_schema_version_name;
        require(version == GLOBAL_VERSION, format!("The global capability schema has no version {version}"))?;
        for name in self.schema_data.keys() {
            require(FAMILIES.iter().any(|family| name.starts_with(family)), format!("Unknown capability {name}"))?;
        }
        self.firmware().map(drop)
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .get("/computeGlobalImageCapabilitySchemas", list_global)
        .get("/computeImageCapabilitySchemas", list)
        .post_once("/computeImageCapabilitySchemas", create)
        .get("/computeImageCapabilitySchemas/{id}", endpoints::get::<CapabilitySchema>)
        .put("/computeImageCapabilitySchemas/{id}", endpoints::update::<CapabilitySchema>)
        .delete("/computeImageCapabilitySchemas/{id}", delete)
}

fn list_global(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let schema = json!({
        "id": GLOBAL_ID,
        "displayName": "OCI.ComputeGlobalImageCapabilitySchema",
        "currentVersionName": GLOBAL_VERSION,
        "timeCreated": timestamp(),
    });
    call.page(tenancy, vec![schema])
}

fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.optional("imageId").map_or_else(|| tenancy.scope(call), Ok)?;
    let schemas = tenancy.listed::<CapabilitySchema>(call)?.into_iter().filter(|schema| schema.head.is_live());
    let summaries = schemas.map(|it| it.summary(tenancy, &["lifecycleState", "computeGlobalImageCapabilitySchemaId"]));
    call.page(tenancy, call.filter(&["compartmentId", "imageId", "displayName"], summaries)?)
}

fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, schema) = tenancy.draft::<CapabilitySchema, CapabilitySchema>(call, call.object()?)?;
    tenancy.ready::<Image>(call, &schema.image_id)?;
    schema.check()?;
    if tenancy.store.live::<CapabilitySchema>().any(|other| other.image_id == schema.image_id) {
        return Err(ApiError::conflict(format!("Image {} already has a capability schema", schema.image_id)));
    }
    let id = tenancy.store.insert(Head { parent: Some(schema.image_id.clone()), phase: Phase::Ready, ..head }, schema);
    tenancy.show::<CapabilitySchema>(&id)
}

fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    tenancy.target::<CapabilitySchema>(call)?;
    tenancy.store.set_phase(call.id(), Phase::Gone);
    Ok(Reply::empty())
}
