//! A libvirtd that shares no network, file or process with the machine's own.
//!
//! It keeps its files in memory, and the kernel ends every process of a namespace along with the first. So nothing
//! is left to clean up, however the command or xtask ends.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct Arguments {
    /// The program and its arguments. There, qemu:///system is the private daemon, and nothing else can be reached
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    run_inside(&arguments.command)
}

pub fn check_machine() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "a private libvirtd needs root, to make its network");
    ensure!(Path::new("/etc/libvirt").is_dir(), "libvirtd is not installed; docs/e2e.md lists the packages");
    Ok(())
}

/// Call this from the main thread: the namespaces end with the thread that made them.
pub fn run_inside(command: &[OsString]) -> Result<ExitCode> {
    check_machine()?;
    let status = Command::new("setpriv")
        .args(["--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"])
        .args(["sh", "-c", include_str!("libvirt.sh"), "libvirt"])
        .args(command)
        .status()
        .context("cannot start setpriv, which comes with util-linux")?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
