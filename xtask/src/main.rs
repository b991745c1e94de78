//! Repository chores, run as `cargo xtask`.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod chaos;
mod conformance;
mod day_two;
mod dist;
mod docs;
mod e2e;
mod fuzz;
mod libvirt;
mod live;
mod notices;
mod process;
mod program;
mod report;
mod ship;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

/// Repository chores
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure the CLI against a sandbox with realistic latencies
    Bench(bench::Arguments),
    /// Run seeded sequences of edits, kills and faults against the real binary, on every provider
    Chaos(chaos::Arguments),
    /// Judge the product and its emulators by the vendors' own specs and SDKs. Needs Python 3.11
    Conformance(conformance::Arguments),
    /// Scale, replace, upgrade and restore clusters in the sandbox, killing each run on the way
    DayTwo(day_two::Arguments),
    /// Pack the release archive: the CLI, its completions and its man pages
    Dist(dist::Arguments),
    /// Check every example and link of the manual
    Docs(docs::Arguments),
    /// Drive the CLI through a cluster's life on real libvirt and QEMU
    E2e(e2e::Arguments),
    /// Feed mutated cluster files, fleet files, patches and Terraform files to their readers
    Fuzz(fuzz::Arguments),
    /// Run a command beside a private libvirtd, in a network namespace of its own. Needs root
    Libvirt(libvirt::Arguments),
    /// Take a small cluster through its life on a real account, which is billed. It asks first
    Live(live::Arguments),
    /// Install the CLI from Git, from its crates and from the archive, and run each as a newcomer
    Ship(ship::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench(arguments) => bench::run(arguments).await,
        Task::Chaos(arguments) => chaos::run(arguments).await,
        Task::Conformance(arguments) => Ok(conformance::run(arguments).await),
        Task::DayTwo(arguments) => Ok(day_two::run(arguments).await),
        Task::Dist(arguments) => dist::run(arguments).await.map(|()| ExitCode::SUCCESS),
        Task::Docs(arguments) => docs::run(arguments).await,
        Task::E2e(arguments) => e2e::run(arguments).await,
        Task::Fuzz(arguments) => tokio::task::block_in_place(|| fuzz::run(arguments)),
        Task::Libvirt(arguments) => libvirt::run(arguments),
        Task::Live(arguments) => live::run(arguments).await,
        Task::Ship(arguments) => ship::run(arguments).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

fn target() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}
