//! The keys of the fleet file. Their doc comments are what editors show, through the JSON Schema.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::yaml::Node;
use talos_cloud_core::{ClusterName, Error, Result};

const MAX_SOAK: Duration = Duration::from_hours(30 * 24);

/// Clusters that share a base file, and the waves in which a change reaches them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "talos-cloud fleet file", extend("required" = ["apiVersion", "base", "clusters", "waves"]))]
pub(super) struct FleetFile {
    api_version: Option<ApiVersion>,
    /// Tells the fleet from others whose state is in the same place. Default: this file's name, less its extension.
    pub name: Option<Label>,
    /// The cluster file that every cluster starts from.
    pub base: Option<PathBuf>,
    /// Each cluster's name, with what it has in place of the base's keys. Lists are replaced, and null removes a key.
    #[schemars(with = "BTreeMap<String, Value>")]
    pub clusters: BTreeMap<ClusterName, Node>,
    /// They run in order, each once the gate of the one before has passed.
    #[schemars(with = "Vec<WaveKeys>")]
    pub waves: Vec<Node>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
enum ApiVersion {
    #[serde(rename = "talos-cloud/v1")]
    V1,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline, extend("required" = ["clusters"]))]
pub(super) struct WaveKeys {
    /// Default: its number, from 1.
    pub name: Option<Label>,
    /// They are changed at the same time.
    #[schemars(with = "Vec<String>")]
    pub clusters: Vec<Node>,
    /// Changes only this region of each cluster. Every other region of it needs a wave too.
    pub region: Option<String>,
    /// How long the gate must hold, such as 10m.
    #[schemars(with = "Option<String>")]
    pub soak: Option<Soak>,
    /// A program and its arguments, run without a shell for each cluster, with KUBECONFIG and TALOS_CLOUD_CLUSTER set.
    pub check: Option<Vec<String>>,
    /// Makes the wave wait for approval before it starts.
    pub approval: bool,
    /// How many of its clusters are changed at once. Default: 20.
    pub concurrency: Option<NonZeroUsize>,
}

/// A name that is safe in a path and on a command line.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct Label(pub String);

impl TryFrom<String> for Label {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let is_fit = text.len() <= 63
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let rule = "expected up to 63 letters, digits, hyphens, underscores and dots, the first a letter or digit";
        if is_fit { Ok(Self(text)) } else { Err(Error::input(rule)) }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Soak(pub Duration);

impl TryFrom<String> for Soak {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match humantime::parse_duration(text.trim()) {
            Ok(time) if time <= MAX_SOAK => Ok(Self(time)),
            Ok(_) => Err(Error::input(format!("`{text}` is past the limit of 30 days"))),
            Err(_) => Err(Error::input(format!("`{text}` is not a time with its unit, such as 90s, 10m or 1h30m"))),
        }
    }
}

/// The fleet file's schema, from the cluster file's.
pub(super) fn schema(mut cluster: Value) -> Value {
    loosen(&mut cluster);
    let mut fleet = SchemaGenerator::default().into_root_schema_for::<FleetFile>().to_value();
    fleet["$defs"] = cluster["$defs"].take();
    fleet["properties"]["clusters"]["additionalProperties"] =
        json!({"type": ["object", "null"], "properties": cluster["properties"], "additionalProperties": false});
    fleet
}

/// In overrides any key may be left to the base, or be null.
fn loosen(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("required");
    let or_null = |inner: &mut Value| {
        loosen(inner);
        *inner =
            json!({"description": inner["description"].as_str().unwrap_or(""), "anyOf": [inner, {"type": "null"}]});
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => all.values_mut().for_each(or_null),
            ("additionalProperties", inner @ Value::Object(_)) => or_null(inner),
            ("$defs", Value::Object(all)) => all.values_mut().for_each(loosen),
            ("anyOf", Value::Array(all)) => all.iter_mut().for_each(loosen),
            _ => {}
        }
    }
}
