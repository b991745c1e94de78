//! Talos features that a key switches on, on any provider.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::Role;
use crate::yaml::{self, Node};
use crate::{Error, Problems, Result, SecretRef};

/// Joins nodes to a tailnet.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tailscale {
    /// A reusable auth key. The config of each node that joins holds it.
    pub auth_key: SecretRef,
    /// The nodes that join: `controlplane`, `worker`, or by default both.
    roles: Option<Vec<Role>>,
}

impl Tailscale {
    pub(super) const EXTENSION: &str = "siderolabs/tailscale";

    pub fn is_for(&self, role: Role) -> bool {
        self.roles.as_ref().is_none_or(|roles| roles.contains(&role))
    }

    pub(super) fn check(&self, root: &Node, problems: &mut Problems) {
        if self.roles.as_ref().is_some_and(Vec::is_empty) {
            let error = Error::input("with no `roles` no node joins the tailnet").with_hint("take `tailscale` out");
            problems.add(error.at(root.place_of(&["tailscale", "roles"])));
        }
    }
}

/// Where the key to a node's STATE and EPHEMERAL volumes comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DiskEncryption {
    #[default]
    Off,
    /// The machine's UUID.
    NodeId,
    Kms(Url),
}

impl DiskEncryption {
    fn from_node(node: &Node) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Server {
            kms: Url,
        }

        if node.text().is_some() {
            let unknown = |_| Error::input("expected true, false or {kms: URL}");
            return Ok(if node.read().map_err(unknown)? { Self::NodeId } else { Self::Off });
        }
        match node.read()? {
            Server { kms } if kms.has_host() && matches!(kms.scheme(), "https" | "grpc") => Ok(Self::Kms(kms)),
            _ => Err(Error::input("a key server's URL starts with https://, or with grpc:// if it has no TLS")),
        }
    }
}

impl<'de> Deserialize<'de> for DiskEncryption {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, Self::from_node)
    }
}

impl JsonSchema for DiskEncryption {
    fn schema_name() -> Cow<'static, str> {
        "DiskEncryption".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"oneOf": [{"type": "boolean"}, {
            "type": "object",
            "properties": {"kms": {"type": "string"}},
            "required": ["kms"], "additionalProperties": false,
        }]})
    }
}
