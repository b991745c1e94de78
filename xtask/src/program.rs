//! The talos-cloud that a task works with.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::process::{cargo, watch};

pub const NAME: &str = "talos-cloud";
/// The one that it reads unless it is given another.
pub const CLUSTER_FILE: &str = "talos-cloud.yaml";

#[derive(clap::Args)]
pub struct Program {
    /// Use this talos-cloud, instead of building one with --release
    #[arg(long, global = true, value_name = "FILE")]
    program: Option<PathBuf>,
}

impl Program {
    pub async fn path(&self) -> Result<PathBuf> {
        if let Some(program) = &self.program {
            return existing(program);
        }
        watch(cargo().args(["build", "--release", "--locked"])).await.context("cannot build talos-cloud")?;
        Ok(crate::target().join("release").join(NAME))
    }
}

/// Builds these programs of the workspace as the tests do, and returns the folder that holds them.
pub async fn debug_build(names: &[&str]) -> Result<PathBuf> {
    let mut cargo = cargo();
    // These give the dependencies the features of `cargo test --workspace`, so that its build is used again. With
    // fewer packages, or without the dev-dependencies that examples bring, all above tokio is compiled a second time.
    cargo.args(["build", "--workspace", "--examples"]);
    cargo.args(names.iter().flat_map(|name| ["--bin", name]));
    watch(&mut cargo).await.with_context(|| format!("cannot build {}", names.join(" and ")))?;
    Ok(crate::target().join("debug"))
}

/// A path that holds in any working directory.
pub fn existing(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}
