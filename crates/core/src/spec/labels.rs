use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::name::is_dns_name;
use crate::yaml::{self, Node};
use crate::{Error, Result};

const RULE: &str = "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

/// The key of a Kubernetes label or taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LabelKey(String);

/// The value of a Kubernetes label or taint. It may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct LabelValue(String);

impl LabelKey {
    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether Kubernetes lets a node put this label on itself (the NodeRestriction admission plugin).
    #[doc(hidden)]
    pub fn is_settable_by_kubelet(&self) -> bool {
        const WELL_KNOWN: [&str; 10] = [
            "kubernetes.io/hostname",
            "kubernetes.io/arch",
            "kubernetes.io/os",
            "beta.kubernetes.io/arch",
            "beta.kubernetes.io/os",
            "beta.kubernetes.io/instance-type",
            "failure-domain.beta.kubernetes.io/region",
            "failure-domain.beta.kubernetes.io/zone",
            "topology.kubernetes.io/region",
            "topology.kubernetes.io/zone",
        ];
        let prefix = self.0.split_once('/').map_or("", |(prefix, _)| prefix);
        let under =
            |domain: &str| prefix.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        let reserved = under("kubernetes.io") || under("k8s.io");
        !reserved
            || under("kubelet.kubernetes.io")
            || under("node.kubernetes.io")
            || WELL_KNOWN.contains(&self.as_str())
    }
}

impl LabelValue {
    /// The value as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for LabelKey {
    type Error = Error;

    fn try_from(key: String) -> Result<Self> {
        let valid = key.split_once('/').map_or(is_word(&key), |(prefix, name)| is_dns_name(prefix) && is_word(name));
        if !valid {
            return Err(Error::input(format!("`{key}` is not a label key: an optional DNS name and `/`, then {RULE}")));
        }
        Ok(Self(key))
    }
}

impl TryFrom<String> for LabelValue {
    type Error = Error;

    fn try_from(value: String) -> Result<Self> {
        if !value.is_empty() && !is_word(&value) {
            return Err(Error::input(format!("`{value}` is not a label value: {RULE}")));
        }
        Ok(Self(value))
    }
}

fn is_word(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.ends_with(|last: char| last.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Written as kubectl takes it (`key=value:Effect`) or as Kubernetes stores it (a mapping).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Taint {
    /// What a toleration names.
    pub key: LabelKey,
    /// It may be empty.
    pub value: LabelValue,
    /// What it does to pods that do not tolerate it.
    pub effect: TaintEffect,
}

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TaintEffect {
    /// None is placed on the node.
    NoSchedule,
    /// They are placed elsewhere if they can be.
    PreferNoSchedule,
    /// None is placed on the node, and those that run there are evicted.
    NoExecute,
}

impl fmt::Display for TaintEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Taint {
    #[doc(hidden)]
    pub fn new(key: LabelKey, value: LabelValue, effect: TaintEffect) -> Self {
        Self { key, value, effect }
    }

    fn from_node(node: &Node) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Keys {
            key: LabelKey,
            #[serde(default)]
            value: LabelValue,
            effect: TaintEffect,
        }

        let Some(text) = node.text() else {
            return node.read().map(|Keys { key, value, effect }| Self { key, value, effect });
        };
        let effects = [TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule, TaintEffect::NoExecute];
        let (label, effect) = effects
            .into_iter()
            .find_map(|effect| Some((text.strip_suffix(&format!(":{effect}"))?, effect)))
            .ok_or_else(|| {
                Error::input(format!("`{text}` is not a taint"))
                    .with_hint("write KEY=VALUE:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute")
            })?;
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        Ok(Self { key: key.to_owned().try_into()?, value: value.to_owned().try_into()?, effect })
    }
}

impl<'de> Deserialize<'de> for Taint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, Self::from_node)
    }
}

impl JsonSchema for Taint {
    fn schema_name() -> Cow<'static, str> {
        "Taint".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"oneOf": [{"type": "string", "pattern": ":(NoSchedule|PreferNoSchedule|NoExecute)$"}, {
            "type": "object",
            "properties": {
                "key": {"type": "string"},
                "value": {"type": "string"},
                "effect": generator.subschema_for::<TaintEffect>(),
            },
            "required": ["key", "effect"], "additionalProperties": false,
        }]})
    }
}
