//! A virtual environment for the scripts in xtask/python, and their lint.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::Report;
use crate::process::run;

pub async fn check(report: &mut Report) {
    for linter in ["ruff check .", "ruff format --check .", "mypy --strict ."] {
        let lint = async { run(python().await?.arg("-m").args(linter.split(' '))).await };
        report.add(&format!("python: {linter}"), lint.await);
    }
}

/// The environment's interpreter, in the scripts' folder. The first call installs the requirements.
pub async fn python() -> Result<Command> {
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
