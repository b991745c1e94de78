//! Benchmarks of the real CLI. They print what they saw as the tables of docs/benchmarks.md, and fail only if a command does.

mod chart;
mod fleet;
mod floor;
mod founding;
mod render;
mod tables;
mod timeline;
mod trial;

use std::process::ExitCode;

use anyhow::Result;

use crate::program::Program;

#[derive(clap::Args)]
pub struct Arguments {
    /// Without one, `up` and `render` run
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// Multiply the sandbox's realistic times by this. The contenders' own time and the rate limits stay
    #[arg(long, global = true, value_name = "FACTOR", default_value_t = 1.0)]
    scale: f64,
    #[command(flatten)]
    program: Program,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Time a new cluster until Talos is up on all nodes, against the floor and the baseline
    Up(founding::Arguments),
    /// Render 100 patched configs, against talosctl
    Render,
    /// Roll out one cluster and then many in one wave, through the infrastructure stage
    Fleet(fleet::Arguments),
}

pub async fn run(Arguments { benchmark, scale, program }: Arguments) -> Result<ExitCode> {
    let program = program.path().await?;
    match benchmark {
        Some(Benchmark::Up(arguments)) => founding::run(&program, scale, arguments).await?,
        Some(Benchmark::Render) => render::run(&program).await?,
        Some(Benchmark::Fleet(arguments)) => fleet::run(&program, scale, arguments).await?,
        None => {
            founding::run(&program, scale, founding::Arguments::default()).await?;
            render::run(&program).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
