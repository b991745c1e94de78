//! The workspace's programs, built by the Cargo that runs us.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

pub async fn unless_given(given: Option<&Path>, program: &str) -> Result<PathBuf> {
    if let Some(given) = given {
        return super::existing(given);
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // These give the dependencies the features of `cargo test --workspace`, so that its build is used again: any other
    // choice of packages, or one without dev-dependencies, compiles tokio and all above it a second time.
    cargo.args(["build", "--workspace", "--examples", "--bin", program]).current_dir(crate::workspace());
    // Build scripts watch these, which `cargo run` has set to describe xtask.
    let describes_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| describes_xtask(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    crate::process::watch(&mut cargo).await.with_context(|| format!("cannot build {program}"))?;
    super::existing(&crate::target().join("debug").join(program))
}
