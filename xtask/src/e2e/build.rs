//! The workspace's programs, built by the Cargo that runs us.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// Returns the folder that holds them.
pub async fn programs(names: &[&str]) -> Result<PathBuf> {
    let mut cargo = crate::process::cargo();
    // These give the dependencies the features of `cargo test --workspace`, so that its build is used again. With
    // fewer packages, or without the dev-dependencies that examples bring, all above tokio is compiled a second time.
    cargo.args(["build", "--workspace", "--examples"]);
    cargo.args(names.iter().flat_map(|name| ["--bin", name]));
    crate::process::watch(&mut cargo).await.with_context(|| format!("cannot build {}", names.join(" and ")))?;
    Ok(crate::target().join("debug"))
}
