//! The crates of `cargo package`, unpacked and standing in for those that a registry would serve.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::dist::PAPERS;
use crate::process::{cargo, output, run};
use crate::program::NAME;

/// The registry's limit.
const MAX_BYTES: u64 = 10_000_000;

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    description: Option<String>,
    /// The registries that it may go to, if not any.
    publish: Option<Vec<String>>,
}

/// Packages `repository` into `folder`, and returns the CLI's crate, from which Cargo finds the others.
pub async fn unpacked(repository: &Path, folder: &Path) -> Result<PathBuf> {
    let (packed, crates) = (folder.join("packed"), folder.join("crates"));
    let package = ["package", "--workspace", "--locked", "--no-verify", "--target-dir"];
    run(cargo().args(package).arg(&packed).current_dir(repository)).await?;
    let workspace = output(cargo().args(["metadata", "--no-deps", "--format-version=1"])).await?;
    let Workspace { packages } = serde_json::from_str(&workspace)?;

    let (mut config, mut cli) = ("[patch.crates-io]\n".to_owned(), None);
    for package in packages.iter().filter(|package| package.publish.is_none()) {
        let path = package.unpack(&packed.join("package"), &crates).with_context(|| package.name.clone())?;
        match package.name.as_str() {
            NAME => cli = Some(path),
            library => config += &format!("{library} = {{ path = {path:?} }}\n"),
        }
    }
    // A crate loses the workspace's profile, and with another one every dependency would be built again.
    let manifest = fs::read_to_string(repository.join("Cargo.toml"))?;
    config.extend(manifest.find("[profile.release").and_then(|start| manifest.get(start..)));
    fs::create_dir(folder.join(".cargo"))?;
    fs::write(folder.join(".cargo/config.toml"), config)?;

    // This points the crate's own lock file at the unpacked libraries, and keeps every other version.
    let cli = cli.context("the CLI is not published")?;
    run(cargo().args(["update", "--workspace"]).current_dir(&cli)).await?;
    let strangers = &locked(&cli)? - &locked(repository)?;
    ensure!(strangers.is_empty(), "the CLI's crate would be built with what the workspace is not: {strangers:#?}");
    Ok(cli)
}

/// The name, version and source of each package in a folder's lock file.
fn locked(folder: &Path) -> Result<BTreeSet<String>> {
    let lock = fs::read_to_string(folder.join("Cargo.lock"))?;
    let entries = lock.split("\n\n").filter_map(|entry| entry.strip_prefix("[[package]]\n"));
    let is_identity = |line: &&str| ["name", "version", "source"].iter().any(|key| line.starts_with(key));
    Ok(entries.map(|entry| Vec::from_iter(entry.lines().filter(is_identity)).join(", ")).collect())
}

impl Package {
    fn unpack(&self, from: &Path, into: &Path) -> Result<PathBuf> {
        let stem = format!("{}-{}", self.name, self.version);
        let file = File::open(from.join(format!("{stem}.crate")))?;
        ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than {MAX_BYTES} bytes");
        tar::Archive::new(GzDecoder::new(file)).unpack(into)?;

        let folder = into.join(stem);
        ensure!(self.description.is_some(), "it has no description");
        ensure!(!folder.join("tests").exists(), "it holds its tests: add `exclude.workspace = true`");
        for paper in PAPERS {
            let is_there = fs::read(folder.join(paper)).ok() == Some(fs::read(crate::workspace().join(paper))?);
            ensure!(is_there, "it lacks the workspace's {paper}");
        }
        Ok(folder)
    }
}
