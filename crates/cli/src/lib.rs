//! The `talos-cloud` command line, as a library so that another crate can build it with its own providers.
#![warn(missing_docs)]

mod args;
mod commands;
mod rehearsal;
mod show;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use talos_cloud_sandbox::Emulator;
use talos_cloud_sdk::{Error, ErrorClass, Registry};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::args::Args;
use crate::show::Terminal;

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    ChangesPending = 3,
    Interrupted = 130,
}

/// Runs the command in the process's arguments.
pub fn run(registry: &Registry) -> ExitCode {
    run_with_emulators(registry, &[])
}

/// The same, with emulators for the providers that the sandbox lacks. `--sandbox` refuses one that has none.
pub fn run_with_emulators(registry: &Registry, emulators: &[Emulator]) -> ExitCode {
    let args = Args::parse();
    if args.common.verbose {
        // Only our own crates: others log whole requests, and those hold secrets.
        let ours = Targets::new().with_target("talos_cloud", LevelFilter::DEBUG);
        let layer =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(console::colors_enabled_stderr());
        tracing_subscriber::registry().with(layer).with(ours).init();
    }
    // Each node takes a connection, and shells allow as few as 256. A small cluster does without more.
    rlimit::increase_nofile_limit(u64::MAX).ok();
    let terminal = Terminal::new(&args);
    let outcome =
        tokio::runtime::Runtime::new().map_err(|cause| Error::permanent(cause.to_string())).and_then(|runtime| {
            let outcome = runtime.block_on(async {
                let outcome = tokio::select! {
                    biased;
                    () = interruption() => Ok(Exit::Interrupted),
                    outcome = commands::run(&args, registry, emulators, &terminal) => outcome,
                };
                // However the command ended, its locks are dropped by now. A second signal cuts their release short.
                tokio::select! {
                    () = args.common.state.settle() => {}
                    () = interruption() => {}
                }
                outcome
            });
            // A rollout's tasks end their programs as they are dropped, but a prompt may wait for its line for ever.
            runtime.shutdown_timeout(std::time::Duration::from_millis(500));
            outcome.and_then(|exit| terminal.check_output().map(|()| exit))
        });
    let exit = match outcome {
        Ok(Exit::Interrupted) => {
            terminal.interrupted();
            Exit::Interrupted
        }
        Ok(exit) => exit,
        Err(error) => {
            terminal.failed(&error);
            if error.class() == ErrorClass::Input { Exit::BadInput } else { Exit::Failed }
        }
    };
    ExitCode::from(exit as u8)
}

/// The commands and their flags, for the man pages and the check of the manual.
#[doc(hidden)]
pub fn command() -> clap::Command {
    Args::command()
}

/// Ctrl-C, or the signal with which a CI system cancels a job.
async fn interruption() {
    #[cfg(unix)]
    let terminated = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminated = std::future::ready(None);
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = terminated => {}
        else => std::future::pending().await,
    }
}
