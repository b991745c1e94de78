//! The release archive for this machine's platform, and its checksum. See docs/install.md.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::process::Command;
use walkdir::WalkDir;

use crate::notices;
use crate::process::{cargo, output};
use crate::program::{NAME, Program};

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const PAPERS: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];
/// Each under the name that its shell looks for.
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "talos-cloud.bash"), ("fish", "talos-cloud.fish"), ("zsh", "_talos-cloud")];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: Program,
    /// The folder for the archive [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub async fn run(Arguments { program, out }: Arguments) -> Result<()> {
    let out = out.unwrap_or_else(|| crate::target().join("dist"));
    println!("{}", archive(&program.path().await?, &out).await?.display());
    Ok(())
}

/// Writes `NAME-VERSION-PLATFORM.tar.gz` into `out`, beside a file for `sha256sum --check`.
pub async fn archive(program: &Path, out: &Path) -> Result<PathBuf> {
    let version = output(Command::new(program).arg("--version")).await?;
    let is_ours = version.trim() == format!("{NAME} {VERSION}");
    ensure!(is_ours, "{} is not {NAME} {VERSION}, which the man pages would describe", program.display());

    let (stage, platform) = (tempfile::tempdir()?, platform().await?);
    let name = format!("{NAME}-{VERSION}-{platform}");
    gather(program, &platform, &stage.path().join(&name)).await?;
    let (bytes, file) = (pack(stage.path())?, format!("{name}.tar.gz"));
    let checksum = format!("{}  {file}\n", hex::encode(digest(&SHA256, &bytes)));

    let archive = out.join(file);
    fs::create_dir_all(out)
        .and_then(|()| fs::write(&archive, bytes))
        .and_then(|()| fs::write(archive.with_added_extension("sha256"), checksum))
        .with_context(|| format!("cannot write {}", archive.display()))?;
    Ok(archive)
}

async fn gather(program: &Path, platform: &str, folder: &Path) -> Result<()> {
    let (completions, man) = (folder.join("completions"), folder.join("man/man1"));
    fs::create_dir_all(&completions)?;
    fs::create_dir_all(&man)?;
    fs::copy(program, folder.join(NAME))?;
    for paper in PAPERS {
        fs::copy(crate::workspace().join(paper), folder.join(paper))?;
    }
    fs::write(folder.join("THIRD-PARTY.txt"), notices::third_party(platform).await?)?;
    for (shell, file) in COMPLETIONS {
        fs::write(completions.join(file), output(Command::new(program).args(["completions", shell])).await?)?;
    }
    Ok(clap_mangen::generate_to(talos_cloud::command(), man)?)
}

/// The same files give the same bytes, whoever packs them and when.
fn pack(folder: &Path) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let path = entry?.into_path();
        archive.append_path_with_name(&path, path.strip_prefix(folder)?)?;
    }
    Ok(archive.into_inner()?.finish()?)
}

async fn platform() -> Result<String> {
    let facts = output(cargo().args(["--version", "--verbose"])).await?;
    Ok(facts.lines().find_map(|line| line.strip_prefix("host: ")).context("Cargo names no host")?.to_owned())
}
