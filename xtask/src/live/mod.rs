//! One small cluster's life on a real account, through the built CLI. See docs/live.md.

/// Ignores a failure: the terminal or the pipe may be gone, and the cluster must be deleted all the same.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write;
        _ = writeln!(std::io::stdout(), $($text)*);
    }};
}

mod cleanup;
mod cli;
mod consent;
mod files;
mod life;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::cleanup::Cleanup;
use self::cli::Cli;
use self::files::Files;
use crate::program::Program;

const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose account to use, with the credentials that talos-cloud reads
    #[arg(long, value_name = "NAME")]
    provider: String,
    /// Keys of a cluster file that the account needs, such as OCI's compartment or metal's machines
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Rehearse against the emulated cloud, with no account and no bill
    #[arg(long)]
    sandbox: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    program: Program,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let name = format!("live-{:08x}", rand::random::<u32>());
    let files = Files::new(&name, &arguments.provider, arguments.file.as_deref(), arguments.sandbox)?;
    let program = arguments.program.path().await?;
    let interruption = interruption()?;
    // Not a temporary folder: until the cluster is deleted, it holds the state that `down` needs.
    let cli = Cli::new(program, std::path::absolute(&name)?, arguments.sandbox, interruption.clone())?;

    let approved = async {
        cli.write(&files.larger)?;
        let plan = cli.run("plan").await?;
        let cleanup = Cleanup::prepare(&cli, &plan).await?;
        let place = if arguments.sandbox { "emulated" } else { "your real account at" };
        say!("{name} on {place} {}, at its largest:\n\n{}", arguments.provider, consent::statement(&plan)?);
        if !arguments.yes {
            interruption.run_until_cancelled(consent::ask()).await.context("it was interrupted")??;
        }
        anyhow::Ok(cleanup)
    };
    let outcome = match approved.await {
        Ok(cleanup) => live_and_clean_up(&cli, &files, &cleanup).await,
        Err(error) => cli.discard().await.and(Err(error.context("nothing was made"))),
    };
    match &outcome {
        Ok(()) => say!("Passed."),
        Err(error) => say!("FAILED: {error:#}"),
    }
    Ok(match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if interruption.is_cancelled() => ExitCode::from(INTERRUPTED),
        Err(_) => ExitCode::FAILURE,
    })
}

async fn live_and_clean_up(cli: &Cli, files: &Files, cleanup: &Cleanup) -> Result<()> {
    say!("\nIf this is killed outright, delete the cluster with:\n  {}", cli.command_line(cleanup::DOWN));
    let lived = life::live(cli, files).await.inspect_err(|error| say!("Stopped: {error:#}"));
    let cleaned = cleanup.run(&cli.uninterruptible()).await?;
    cli.discard().await?;
    lived.and(cleaned.at_first_try()).context("the cluster is deleted, but its life did not pass")
}

/// Ctrl-C, a cancelled CI job, or a terminal that closes. From here on, none of them ends this process.
fn interruption() -> Result<CancellationToken> {
    let interruption = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, interruption) = (signal(kind)?, interruption.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                interruption.cancel();
                say!("\nInterrupted. Whatever was made is deleted before this ends.");
            }
        });
    }
    Ok(interruption)
}
