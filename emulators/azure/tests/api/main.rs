//! The emulator's unfriendly behaviours, and the network that it builds, seen from outside.

#![cfg(test)]

mod access;
mod client;
mod flows;
mod images;
mod machines;
mod network;
mod protocol;
mod site;

use std::time::Duration;

use serde_json::Value;

/// Longer than any test runs.
const FOREVER: Duration = Duration::from_secs(3600);

/// Puts values at places whose parents exist.
fn with<const N: usize>(mut body: Value, changes: [(&str, Value); N]) -> Value {
    for (pointer, value) in changes {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        body.pointer_mut(parent).unwrap()[key] = value;
    }
    body
}
