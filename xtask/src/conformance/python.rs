//! A virtual environment for the scripts in xtask/python, and their lint.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use talos_cloud_emulator_world::World;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{Report, expect_none};
use crate::process::run;

pub const DEADLINE: Duration = Duration::from_secs(180);

pub async fn check(report: &mut Report) {
    for linter in ["ruff check .", "ruff format --check .", "mypy --strict ."] {
        let lint = async { run(python().await?.arg("-m").args(linter.split(' '))).await };
        report.add(&format!("python: {linter}"), lint.await);
    }
}

/// The command for one function of a script, which `play` runs once it has its variables.
pub async fn scenario(script: &str, name: &str) -> Result<Command> {
    let mut command = python().await?;
    command.args([script, name]).env("no_proxy", "127.0.0.1").env_remove("PYTHONOPTIMIZE");
    Ok(command)
}

/// Fails too if the scenario has left a fault of the world's unmet.
pub async fn play(scenario: &mut Command, world: &World) -> Result<()> {
    tokio::time::timeout(DEADLINE, run(scenario)).await.context("the script did not finish")??;
    expect_none(world.armed_faults().iter().map(|fault| format!("no request met {fault:?}")))
}

/// The environment's interpreter, in the scripts' folder. The first call installs the requirements.
async fn python() -> Result<Command> {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let cache = crate::target().join("conformance");
    INSTALLED.get_or_try_init(|| install(&cache)).await?;
    Ok(interpreter(&cache))
}

async fn install(cache: &Path) -> Result<()> {
    if !cache.join("venv/bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(cache.join("venv"))).await?;
    }
    // The SDKs hold 400 MB of source, of which the scripts import little.
    run(interpreter(cache).args("-m pip install --quiet --no-compile --requirement requirements.txt".split(' '))).await
}

fn interpreter(cache: &Path) -> Command {
    let mut command = Command::new(cache.join("venv/bin/python"));
    command.current_dir(scripts()).env("RUFF_CACHE_DIR", cache.join("ruff")).env("MYPY_CACHE_DIR", cache.join("mypy"));
    command.env("PYTHONPYCACHEPREFIX", cache.join("bytecode")).env_remove("PYTHONDONTWRITEBYTECODE");
    command
}

fn scripts() -> PathBuf {
    crate::workspace().join("xtask/python")
}
