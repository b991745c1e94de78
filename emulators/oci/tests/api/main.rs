//! The emulator's unfriendly behaviours, and the network that it builds, seen from outside.

#![cfg(test)]

mod balancers;
mod client;
mod controller;
mod flows;
mod images;
mod instances;
mod protocol;
mod site;

use std::time::Duration;

use serde_json::Value;

/// Longer than any test runs.
const FOREVER: Duration = Duration::from_secs(3600);

fn id(value: &Value) -> String {
    value["id"].as_str().unwrap().to_owned()
}

/// Merges maps at every depth. A null removes its key.
fn with(mut base: Value, settings: Value) -> Value {
    let (Some(fields), Value::Object(settings)) = (base.as_object_mut(), settings.clone()) else { return settings };
    for (key, value) in settings {
        let old = fields.remove(&key).unwrap_or_default();
        if !value.is_null() {
            fields.insert(key, with(old, value));
        }
    }
    base
}
