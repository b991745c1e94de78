//! What the daemon and its clients agree on: the files in the sandbox's folder, and the operations.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Fault, Latency};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The body of `POST /`. The reply is a `Result` with text as its error.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operation {
    Ping,
    Variables { caller: Option<IpAddr> },
    VariablesOf { cluster: String, caller: Option<IpAddr> },
    Inventory,
    Requests,
    History,
    LoopbackOfHost { host: String },
    LoopbackIn { cluster: String, host: String },
    Seed(Value),
    SetLatency(Latency),
    Fault(Fault),
    Stop,
}

/// How to reach the daemon. Only its owner can read the file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) address: SocketAddr,
    pub(crate) token: String,
    pub(crate) pid: u32,
}

impl Contact {
    pub(crate) fn file(dir: &Path) -> PathBuf {
        dir.join("sandbox.json")
    }

    pub(crate) fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::file(dir)).ok()?).ok()
    }

    pub(crate) fn write(&self, dir: &Path) -> io::Result<()> {
        let file = NamedTempFile::new_in(dir)?;
        serde_json::to_writer(&file, self)?;
        file.persist(Self::file(dir))?;
        Ok(())
    }
}

/// A lock that ends with its process, so it cannot go stale.
pub(crate) struct Lock(File);

impl Lock {
    /// Held by the daemon for its life.
    pub(crate) fn daemon(dir: &Path) -> Result<Self> {
        Self::open(&dir.join("sandbox.lock"))
    }

    /// Held by whoever is starting a daemon.
    pub(crate) fn starter(dir: &Path) -> Result<Self> {
        Self::open(&dir.join("sandbox-start.lock"))
    }

    fn open(path: &Path) -> Result<Self> {
        File::create(path).map(Self).with_context(|| format!("cannot open {}", path.display()))
    }

    pub(crate) async fn acquire(&self) -> io::Result<()> {
        loop {
            match self.0.try_lock() {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
                result => return Ok(result?),
            }
        }
    }

    /// Probes with a shared lock, so that two who probe do not take each other for the holder.
    pub(crate) fn is_held(&self) -> bool {
        let held = matches!(self.0.try_lock_shared(), Err(TryLockError::WouldBlock));
        self.0.unlock().ok();
        held
    }
}
