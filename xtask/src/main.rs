//! Repository chores, run as `cargo xtask`.

#![allow(clippy::print_stdout)]

mod conformance;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// Repository chores
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Judge the product and its emulators by the vendors' own specs and SDKs. Needs Python 3.10 or later
    Conformance(conformance::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    match Task::parse() {
        Task::Conformance(arguments) => conformance::run(arguments).await,
    }
}

fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
