use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use talos_cloud_core::TalosVersion;

use crate::emit;
use crate::value::Value;

/// What the Image Factory adds to Talos in the images and installers that it builds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schematic {
    /// Byte for byte as the factory writes it.
    yaml: String,
}

impl Schematic {
    /// The order of each list is part of the id.
    pub fn new(extensions: &[String], kernel_args: &[String]) -> Self {
        let mut schematic = Value::from(json!({"customization": {}}));
        for (path, list) in [("extraKernelArgs", kernel_args), ("systemExtensions.officialExtensions", extensions)] {
            if !list.is_empty() {
                *schematic.slot("customization").slot_at(path) = json!(list).into();
            }
        }
        Self { yaml: emit::document(&schematic) }
    }

    /// The id that the public factory gives it. A factory serves images only of schematics that it has been sent.
    pub fn id(&self) -> String {
        hex::encode(digest(&SHA256, self.yaml.as_bytes()))
    }

    pub fn to_yaml(&self) -> String {
        self.yaml.clone()
    }

    /// The installer image, which keeps the extensions through an install or upgrade.
    pub fn installer(&self, factory_host: &str, platform: &str, talos: &TalosVersion) -> String {
        format!("{factory_host}/{platform}-installer/{}:{talos}", self.id())
    }
}
