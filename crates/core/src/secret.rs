use std::borrow::Cow;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};

use crate::yaml::{self, Node};
use crate::{Error, Result};

/// Text that `Debug` hides and that cannot be displayed or serialised by accident.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    /// Hides the text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into().into())
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Where a secret named in the cluster file comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub enum SecretRef {
    Literal(Secret),
    Env(String),
    File(PathBuf),
    /// A program and its arguments, run without a shell.
    Command(Vec<String>),
}

impl SecretRef {
    fn from_node(node: &Node) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Source {
            env: Option<String>,
            file: Option<PathBuf>,
            command: Option<Vec<String>>,
        }

        if let Some(text) = node.text() {
            return Ok(Self::Literal(Secret::new(text)));
        }
        match node.read()? {
            Source { env: Some(name), file: None, command: None } => Ok(Self::Env(name)),
            Source { env: None, file: Some(path), command: None } => Ok(Self::File(path)),
            Source { env: None, file: None, command: Some(words) } if !words.is_empty() => Ok(Self::Command(words)),
            _ => Err(Error::input("a secret is a string, {env: NAME}, {file: PATH} or {command: [PROGRAM, ...]}")),
        }
    }
}

impl<'de> Deserialize<'de> for SecretRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, Self::from_node)
    }
}

impl JsonSchema for SecretRef {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"oneOf": [{"type": "string"}, {
            "type": "object",
            "properties": {
                "env": {"type": "string"},
                "file": {"type": "string"},
                "command": {"type": "array", "items": {"type": "string"}, "minItems": 1},
            },
            "additionalProperties": false, "minProperties": 1, "maxProperties": 1,
        }]})
    }
}
