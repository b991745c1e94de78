//! Running other programs.

use std::env;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// What the program prints on standard output. Fails with all that it printed, unless it succeeds.
pub async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = output.await.with_context(|| format!("cannot start {program}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{program}: {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// Fails with the program's output unless it succeeds.
pub async fn run(command: &mut Command) -> Result<()> {
    output(command).await.map(drop)
}

/// Runs a long program, whose progress and errors go straight to our standard error.
pub async fn watch(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true).status().await?;
    ensure!(status.success(), "{status}; its output is above");
    Ok(())
}

/// The Cargo that runs us, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // Build scripts watch these, which `cargo run` has set to describe xtask.
    let describes_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| describes_xtask(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo.current_dir(crate::workspace());
    cargo
}
