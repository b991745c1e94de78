use serde_json::Value as Json;
use talos_cloud_core::yaml::{Node, Value};

use crate::go::{Resolved, old_bool};

/// A Kubernetes manifest as `kubectl` reads it, to which `0644` is octal and `yes` is true.
pub fn manifest_json(node: &Node) -> Json {
    match &node.value {
        Value::Sequence(items) => items.iter().map(manifest_json).collect(),
        Value::Mapping(_) => {
            node.entries().into_iter().map(|entry| (entry.key.text.as_str(), manifest_json(&entry.value))).collect()
        }
        Value::Scalar(scalar) => match (Resolved::of_scalar(scalar), old_bool(&scalar.text).filter(|_| scalar.plain)) {
            (Resolved::Null, _) => Json::Null,
            (Resolved::Bool(flag), _) | (_, Some(flag)) => flag.into(),
            (Resolved::Int(number), _) => i64::try_from(number).map_or_else(|_| (number as f64).into(), Json::from),
            (Resolved::Float(number), _) => number.into(),
            (Resolved::Timestamp | Resolved::Text, None) => scalar.text.as_str().into(),
        },
    }
}
