//! The firmware and the shapes that OCI lets an image boot with.
//!
//! An image that allows both firmwares has been seen to stop in the UEFI shell, so it is held to one.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{Error, Result};

use super::{Image, ImageSpec};
use crate::account::Account;
use crate::client::{Entity, Ocid, Record, Service};

const FIRMWARE: &str = "Compute.Firmware";

#[derive(Clone, Default)]
pub struct Abilities {
    schema: Option<Record<Schema>>,
    shapes: BTreeSet<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    #[serde(default)]
    schema_data: serde_json::Map<String, Value>,
}

impl Entity for Schema {
    const COLLECTION: &'static str = "computeImageCapabilitySchemas";
}

impl Abilities {
    pub async fn of(account: &Account, image: &Record<Image>) -> Result<Self> {
        let (schema, shapes) = futures::try_join!(schema(account, &image.id), shapes(account, &image.id))?;
        Ok(Self { schema, shapes })
    }

    pub fn lacks(&self, spec: &ImageSpec) -> Vec<Option<String>> {
        let firmware = (!self.is_pinned(spec)).then(|| "pin its firmware".to_owned());
        let shapes = spec.shapes.difference(&self.shapes).map(|shape| Some(format!("allow {shape}")));
        [firmware].into_iter().chain(shapes).collect()
    }

    /// Returns them as the replies give them, since lists may lag.
    pub async fn grant(&self, account: &Account, image: &Ocid, spec: &ImageSpec) -> Result<Self> {
        let schema =
            if self.is_pinned(spec) { self.schema.clone() } else { Some(self.pin(account, image, spec).await?) };
        for shape in spec.shapes.difference(&self.shapes) {
            let path = [Image::COLLECTION, image.as_str(), "shapes", shape];
            account.client.put(Service::Core, &path).json(json!({})).send().await?;
        }
        Ok(Self { schema, shapes: &self.shapes | &spec.shapes })
    }

    pub async fn forget(&self, account: &Account) -> Result<()> {
        let Some(schema) = &self.schema else { return Ok(()) };
        account.client.delete(Service::Core, &[Schema::COLLECTION, schema.id.as_str()]).ensure_gone().await
    }

    fn is_pinned(&self, spec: &ImageSpec) -> bool {
        let allowed = self.schema.as_ref().and_then(|schema| schema.schema_data.get(FIRMWARE)?.get("values"));
        allowed == Some(&json!([spec.firmware()]))
    }

    async fn pin(&self, account: &Account, image: &Ocid, spec: &ImageSpec) -> Result<Record<Schema>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Global {
            current_version_name: Option<String>,
        }

        let firmware = spec.firmware();
        let mut data = self.schema.as_ref().map(|schema| schema.schema_data.clone()).unwrap_or_default();
        data.insert(
            FIRMWARE.to_owned(),
            json!({"descriptorType": "enumstring", "source": "IMAGE", "values": [firmware], "defaultValue": firmware}),
        );
        // The CSI driver asks for a device name with every volume that it attaches.
        data.insert(
            "Storage.ConsistentVolumeNaming".to_owned(),
            json!({"descriptorType": "boolean", "source": "IMAGE", "defaultValue": true}),
        );
        if let Some(schema) = &self.schema {
            return account.update::<Schema>(&schema.id, |_| json!({"schemaData": data})).await;
        }
        let globals =
            account.client.get(Service::Core, &["computeGlobalImageCapabilitySchemas"]).all::<Global>().await?;
        let version = globals.into_iter().find_map(|global| global.current_version_name);
        let version = version.ok_or_else(|| Error::permanent("OCI lists no schema of image capabilities"))?;
        let body = json!({
            "compartmentId": account.compartment,
            "imageId": image,
            "computeGlobalImageCapabilitySchemaVersionName": version,
            "schemaData": data,
        });
        Ok(account.client.post(Service::Core, &[Schema::COLLECTION]).json(body).create().await?.0)
    }
}

async fn schema(account: &Account, image: &Ocid) -> Result<Option<Record<Schema>>> {
    let client = &account.client;
    let schemas = client.get(Service::Core, &[Schema::COLLECTION]).compartment(&account.compartment);
    match schemas.query("imageId", image).all::<Record<Schema>>().await?.pop() {
        // A summary may leave the data out.
        Some(summary) if summary.schema_data.is_empty() => client.look(&summary.id).await,
        schema => Ok(schema),
    }
}

/// The shapes that may boot an image.
pub async fn shapes(account: &Account, image: &Ocid) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Entry {
        shape: String,
    }

    let entries =
        account.client.get(Service::Core, &[Image::COLLECTION, image.as_str(), "shapes"]).all::<Entry>().await?;
    Ok(entries.into_iter().map(|entry| entry.shape).collect())
}
