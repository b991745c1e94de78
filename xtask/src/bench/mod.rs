//! Benchmarks of the real CLI. They print what they saw, and fail only if a command does.

mod fleet;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::process::{cargo, watch};

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// Roll out one cluster and then many in one wave, through the infrastructure stage
    Fleet(fleet::Arguments),
}

/// What every benchmark takes.
#[derive(clap::Args)]
struct Setting {
    /// Multiply the sandbox's realistic times by this. The CLI's own time and the rate limits stay
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    scale: f64,
    /// Measure this talos-cloud, instead of building one with --release
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

pub async fn run(benchmark: Benchmark) -> Result<ExitCode> {
    match benchmark {
        Benchmark::Fleet(arguments) => fleet::run(arguments).await.map(|()| ExitCode::SUCCESS),
    }
}

impl Setting {
    async fn program(&self) -> Result<PathBuf> {
        if let Some(program) = &self.program {
            return Ok(std::path::absolute(program)?);
        }
        watch(cargo().args(["build", "--release"])).await.context("cannot build talos-cloud")?;
        Ok(crate::target().join("release/talos-cloud"))
    }
}
