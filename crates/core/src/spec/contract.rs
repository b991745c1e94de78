//! The forms that a machine config may have.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The form of a cluster's machine configs, named after the Talos whose `talosctl gen config` writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum ConfigContract {
    /// Nearly everything is under `machine` and `cluster`. Talos 1.12 to 1.14 take it.
    #[default]
    V1_12,
    /// Each part of Kubernetes has a document of its own. It needs Talos 1.14.
    V1_14,
}

impl fmt::Display for ConfigContract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V1_12 => "1.12",
            Self::V1_14 => "1.14",
        })
    }
}

impl From<ConfigContract> for String {
    fn from(contract: ConfigContract) -> Self {
        contract.to_string()
    }
}

impl TryFrom<String> for ConfigContract {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match text.trim().trim_start_matches('v') {
            "1.12" => Ok(Self::V1_12),
            "1.14" => Ok(Self::V1_14),
            _ => {
                Err(Error::input(format!("`{text}` is no config form: write 1.12, which Talos 1.13 uses too, or 1.14")))
            }
        }
    }
}

impl JsonSchema for ConfigContract {
    fn schema_name() -> Cow<'static, str> {
        "ConfigContract".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["1.12", "1.14", 1.12, 1.14]})
    }
}
