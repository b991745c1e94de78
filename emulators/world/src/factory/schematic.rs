//! Schematics, and the text whose hash is their id.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Fields are in the order in which the factory writes them.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Schematic {
    #[serde(skip_serializing)]
    owner: String,
    #[serde(skip_serializing_if = "is_empty")]
    overlay: Overlay,
    customization: Customization,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Overlay {
    image: String,
    name: String,
    #[serde(skip_serializing_if = "is_empty")]
    options: BTreeMap<String, Value>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Customization {
    #[serde(skip_serializing_if = "is_empty")]
    embedded_machine_configuration: String,
    #[serde(skip_serializing_if = "is_empty")]
    extra_kernel_args: Vec<String>,
    #[serde(skip_serializing_if = "is_empty")]
    meta: Vec<Meta>,
    #[serde(skip_serializing_if = "is_empty")]
    system_extensions: SystemExtensions,
    #[serde(skip_serializing_if = "is_empty")]
    bootloader: Bootloader,
    #[serde(skip_serializing_if = "is_empty")]
    secureboot: SecureBoot,
    #[serde(skip_serializing_if = "is_empty")]
    disk_image: DiskImage,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Meta {
    key: u8,
    value: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SystemExtensions {
    official_extensions: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Bootloader {
    #[default]
    None,
    DualBoot,
    SdBoot,
    Grub,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SecureBoot {
    #[serde(skip_serializing_if = "is_empty")]
    enroll_keys: String,
    #[serde(skip_serializing_if = "is_empty")]
    include_well_known_certificates: bool,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct DiskImage {
    sector_size: u64,
}

impl Schematic {
    /// Reads YAML, and so JSON too.
    pub(super) fn parse(body: &[u8]) -> Result<Self, String> {
        if body.trim_ascii().is_empty() {
            return Err("EOF".to_owned());
        }
        let schematic: Self = serde_saphyr::from_slice(body).map_err(|error| error.to_string())?;
        if !schematic.owner.is_empty() {
            return Err("owner field is only supported in Enterprise edition".to_owned());
        }
        Ok(schematic)
    }

    pub(super) fn extensions(&self) -> &[String] {
        &self.customization.system_extensions.official_extensions
    }

    /// The schematic as Go's YAML encoder writes it.
    pub(super) fn canonical_text(&self) -> String {
        block(&serde_json::json!(self), 0).trim_start().to_owned() + "\n"
    }
}

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What follows a key's colon or an item's dash, with its own lines at column `indent`.
fn block(value: &Value, indent: usize) -> String {
    let line = |text: String| format!("\n{:indent$}{text}", "");
    let next_tab_stop = (indent / 4 + 1) * 4;
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().map(|(key, field)| line(format!("{}:{}", quoted(key), block(field, next_tab_stop)))).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| line(format!("- {}", block(item, indent + 2).trim_start()))).collect()
        }
        Value::String(text) if text.contains('\n') => {
            let lines = text.lines().map(|text| if text.is_empty() { "\n".to_owned() } else { line(text.to_owned()) });
            format!(" |{}{}", if text.ends_with('\n') { "" } else { "-" }, lines.collect::<String>())
        }
        Value::String(text) => format!(" {}", quoted(text)),
        other => format!(" {other}"),
    }
}

/// Double quotes for what would read as another type, and single quotes for what would read as syntax.
fn quoted(text: &str) -> String {
    const WORDS: [&str; 11] = ["", "~", "null", "true", "false", "y", "n", "yes", "no", "on", "off"];
    let reads_as_another_type = WORDS.contains(&text.to_lowercase().as_str()) || text.parse::<f64>().is_ok();
    let reads_as_syntax = text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.ends_with([' ', ':'])
        || ["- ", "? "].iter().any(|indicator| text.starts_with(indicator))
        || [": ", " #"].iter().any(|indicator| text.contains(indicator));
    if reads_as_another_type || text.contains(char::is_control) {
        Value::from(text).to_string()
    } else if reads_as_syntax {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.to_owned()
    }
}
