//! Running other programs.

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
