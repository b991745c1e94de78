//! The talos-cloud that a task works with.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::process::{cargo, watch};

pub const NAME: &str = "talos-cloud";

#[derive(clap::Args)]
pub struct Program {
    /// Use this talos-cloud, instead of building one with --release
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

impl Program {
    pub async fn path(&self) -> Result<PathBuf> {
        if let Some(program) = &self.program {
            return program.canonicalize().with_context(|| format!("cannot find {}", program.display()));
        }
        watch(cargo().args(["build", "--release", "--locked"])).await.context("cannot build talos-cloud")?;
        Ok(crate::target().join("release").join(NAME))
    }
}
