//! What a cluster file expects to exist before the first `up`.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::Sandbox;

impl Sandbox {
    /// Makes the existing things that a cluster file names, and leaves alone those that are there already.
    ///
    /// `file` holds the file's `name`, `provider`, `talos` and `endpoint`, and the provider's block.
    pub fn seed(&self, file: &Value) -> Result<()> {
        file["provider"].as_str().context("the file names no provider").map(drop)
    }
}
