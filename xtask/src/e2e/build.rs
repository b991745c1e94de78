//! The workspace's programs, built by the Cargo that runs us.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::process::Command;

/// Returns the folder that holds them.
pub async fn programs(names: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // These give the dependencies the features of `cargo test --workspace`, so that its build is used again. With
    // fewer packages, or without the dev-dependencies that examples bring, all above tokio is compiled a second time.
    cargo.args(["build", "--workspace", "--examples"]).current_dir(crate::workspace());
    cargo.args(names.iter().flat_map(|name| ["--bin", name]));
    // Build scripts watch these, which `cargo run` has set to describe xtask.
    let describes_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| describes_xtask(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    crate::process::watch(&mut cargo).await.with_context(|| format!("cannot build {}", names.join(" and ")))?;
    Ok(crate::target().join("debug"))
}
