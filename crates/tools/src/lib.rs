//! Finds a program, or installs a pinned and checksummed conda-forge build of it.
//!
//! Builds go into the user's cache folder, or the one that `TALOS_CLOUD_CACHE_DIR` names.

mod install;
mod pins;
mod search;

use std::path::PathBuf;
use std::{env, fmt, io};

pub use search::helm_version;

const CACHE_VARIABLE: &str = "TALOS_CLOUD_CACHE_DIR";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tool {
    Helm,
    Kubectl,
    Talosctl,
    Etcd,
    Etcdctl,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Gitea,
    Seaweedfs,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is needed, and there is no pinned build for this system: install it and put it on PATH", .0.requirement())]
    NoBuild(Tool),
    #[error("there is no cache folder for downloaded programs: set {CACHE_VARIABLE}")]
    NoCacheFolder,
    #[error("cannot download {file}")]
    Download { file: &'static str, source: reqwest::Error },
    #[error("the download of {file} has the SHA-256 {actual}, not the pinned {expected}, and was not installed")]
    Checksum { file: &'static str, expected: &'static str, actual: String },
    #[error("cannot install into {}; {CACHE_VARIABLE} can name another folder", folder.display())]
    Install { folder: PathBuf, source: io::Error },
}

/// A usable `tool` on `PATH`, or else the [`pinned`] build.
pub async fn find(tool: Tool) -> Result<PathBuf, Error> {
    match on_path(tool).await {
        Some(program) => Ok(program),
        None => pinned(tool).await,
    }
}

/// A usable `tool` on `PATH`. Helm must be 3.14 or later.
pub async fn on_path(tool: Tool) -> Option<PathBuf> {
    search::usable(tool, &env::var_os("PATH")?).await
}

/// The pinned build of `tool`, installed on first use.
///
/// Any number of processes may call this at once, and any of them may be killed.
pub async fn pinned(tool: Tool) -> Result<PathBuf, Error> {
    let package = pins::package(tool).ok_or(Error::NoBuild(tool))?;
    let cache = cache_folder()?;
    install::ensure(package, &package.url(), &cache).await?;
    Ok(package.program(&cache, tool.name()))
}

/// Whether [`pinned`] would return without a download.
pub fn is_installed(tool: Tool) -> bool {
    pins::package(tool).zip(cache_folder().ok()).is_some_and(|(package, cache)| package.is_in(&cache))
}

fn cache_folder() -> Result<PathBuf, Error> {
    let named = env::var_os(CACHE_VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = named.or_else(|| Some(dirs::cache_dir()?.join("talos-cloud"))).ok_or(Error::NoCacheFolder)?;
    // Callers may run the programs from another working directory.
    std::path::absolute(folder.join("tools")).map_err(|source| Error::Install { folder, source })
}

impl Tool {
    /// The program's file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Kubectl => "kubectl",
            Self::Talosctl => "talosctl",
            Self::Etcd => "etcd",
            Self::Etcdctl => "etcdctl",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Gitea => "gitea",
            Self::Seaweedfs => "weed",
        }
    }

    fn requirement(self) -> String {
        let (major, minor) = search::OLDEST_HELM;
        match self {
            Self::Helm => format!("helm {major}.{minor} or later"),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
