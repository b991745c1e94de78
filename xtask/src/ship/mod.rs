//! Installs the working tree in each of the ways that users will, outside the checkout. See docs/install.md.

mod crates;
mod newcomer;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use url::Url;

use crate::dist;
use crate::process::{self, cargo, output, watch};
use crate::program::{NAME, Program};
use crate::report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: all]
    checks: Vec<Check>,
    #[command(flatten)]
    program: Program,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Check {
    /// The crates are small, have their papers and resolve. It compiles nothing
    Packages,
    /// The archive of `dist` runs the README's first command. Only this takes --program
    Archive,
    /// So does what `cargo install --git` builds
    Git,
    /// So does what the packaged crates build
    Crates,
    /// The CLI compiles without warnings with no provider, and with each alone
    Features,
}

pub async fn run(Arguments { checks, program }: Arguments) -> Result<ExitCode> {
    let checks = if checks.is_empty() { Check::value_variants() } else { &checks };
    let mut report = Report::default();
    for check in checks {
        // The newcomer is another user if we are root.
        let folder = TempDir::with_prefix("talos-cloud-ship-")?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        report.time(&format!("{check:?}"), check.run(folder.path(), &program)).await;
    }
    Ok(report.finish())
}

impl Check {
    async fn run(self, folder: &Path, program: &Program) -> Result<()> {
        let installed = match self {
            Self::Packages => return crates::unpacked(&snapshot(folder).await?, folder).await.map(drop),
            Self::Features => return each_feature_compiles_alone().await,
            Self::Archive => unpack(&dist::archive(&program.path().await?, folder).await?, folder).await?,
            Self::Git => {
                let url = Url::from_file_path(snapshot(folder).await?).map_err(|()| anyhow!("TMPDIR is relative"))?;
                // Cargo takes a Git checkout for unchanged, and would install whatever was last built here.
                process::run(cargo().args(["clean", "--release", "--workspace"])).await?;
                install(["--git", url.as_str(), NAME], folder).await?
            }
            Self::Crates => {
                let cli = crates::unpacked(&snapshot(folder).await?, folder).await?;
                install(["--path".as_ref(), cli.as_os_str()], folder).await?
            }
        };
        newcomer::follow_readme(&installed, &folder.join("home")).await
    }
}

/// A repository whose one commit is the working tree as it stands.
async fn snapshot(folder: &Path) -> Result<PathBuf> {
    let repository = folder.join("repository");
    let git = async |words: &[&str]| {
        let mut git = Command::new("git");
        // Neither the user's hooks nor their signing key are wanted here.
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost"]);
        process::run(git.current_dir(&repository).args(words)).await
    };
    fs::create_dir(&repository)?;
    git(&["init"]).await?;
    git(&["--work-tree", &crate::workspace().to_string_lossy(), "add", "--all"]).await?;
    git(&["commit", "--message", "Snapshot"]).await?;
    git(&["reset", "--hard"]).await?;
    Ok(repository)
}

/// In our target folder, so that every way uses the same build of the dependencies.
async fn install(source: impl IntoIterator<Item = impl AsRef<OsStr>>, folder: &Path) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo.args(["install", "--locked"]).args(source).arg("--root").arg(folder);
    watch(cargo.arg("--target-dir").arg(crate::target()).current_dir(folder)).await.context("cargo install")?;
    Ok(folder.join("bin").join(NAME))
}

async fn unpack(archive: &Path, folder: &Path) -> Result<PathBuf> {
    let checksum = archive.with_added_extension("sha256");
    process::run(Command::new("sha256sum").arg("--check").arg(checksum).current_dir(folder)).await?;
    process::run(Command::new("tar").args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(folder)).await?;
    Ok(folder.join(NAME))
}

async fn each_feature_compiles_alone() -> Result<()> {
    let metadata = output(cargo().args(["metadata", "--no-deps", "--format-version=1"])).await?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let cli = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == NAME);
    let providers = cli.and_then(|cli| cli["features"]["default"].as_array()).context("the CLI has no features")?;
    for feature in [""].into_iter().chain(providers.iter().filter_map(Value::as_str)) {
        eprintln!("Checking with --features={feature}");
        let mut check = cargo();
        check.args(["check", "--locked", "--package", NAME, "--no-default-features", "--features", feature]);
        let printed = check.arg("--color=never").output().await?;
        let messages = String::from_utf8_lossy(&printed.stderr);
        let is_clean = printed.status.success() && !messages.lines().any(|line| line.starts_with("warning"));
        ensure!(is_clean, "with --features={feature}:\n{messages}");
    }
    Ok(())
}
