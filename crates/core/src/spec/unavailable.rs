use std::borrow::Cow;
use std::num::NonZeroUsize;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::yaml::{self, Node};
use crate::{Error, Result};

/// How many of a pool's nodes may be out of service at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxUnavailable {
    Nodes(NonZeroUsize),
    Percent(NonZeroUsize),
}

impl MaxUnavailable {
    /// A share is rounded down, but never to nothing.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count.get(),
            Self::Percent(share) => (nodes * share.get() / 100).max(1),
        }
    }

    fn from_node(node: &Node) -> Result<Self> {
        let text = node.text().unwrap_or_default();
        let read = match text.strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|share: &NonZeroUsize| share.get() <= 100).map(Self::Percent)
            }
            None => text.trim().parse().ok().map(Self::Nodes),
        };
        read.ok_or_else(|| Error::input("`maxUnavailable` is a number from 1, or a share from 1% to 100%"))
    }
}

impl<'de> Deserialize<'de> for MaxUnavailable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, Self::from_node)
    }
}

impl JsonSchema for MaxUnavailable {
    fn schema_name() -> Cow<'static, str> {
        "MaxUnavailable".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"], "minimum": 1, "pattern": "^[0-9]+ ?%?$"})
    }
}
