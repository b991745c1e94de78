//! The CLI in a folder and a sandbox of its own, and what one of its commands costs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use talos_cloud_sandbox::{Client, Request};
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::output;

/// That of the pinned talosctl.
pub const TALOS_VERSION: &str = "v1.12.6";
const SAMPLING: Duration = Duration::from_millis(20);
/// The unit of times in /proc.
const TICK: Duration = Duration::from_millis(10);

/// Dropping it deletes the folder, which ends the sandbox.
pub struct Trial {
    program: PathBuf,
    folder: TempDir,
}

pub struct Cost {
    pub start: SystemTime,
    pub time: Duration,
    pub usage: Usage,
    pub requests: Vec<Request>,
}

/// Of the command's own process, without the sandbox.
#[derive(Default)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_bytes: u64,
}

impl Trial {
    pub fn new(program: &Path) -> Result<Self> {
        Ok(Self { program: program.to_owned(), folder: TempDir::with_prefix("talos-cloud-bench-")? })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: &Value) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), format!("{content:#}\n"))?)
    }

    pub async fn run(&self, words: &str) -> Result<String> {
        output(&mut self.command(words)).await
    }

    /// Starts the sandbox, and leaves the image of the folder's cluster in it.
    pub async fn cache_image(&self) -> Result<()> {
        self.run("up --until infrastructure --yes --sandbox").await?;
        self.run("down --yes --sandbox").await.map(drop)
    }

    pub async fn sandbox(&self) -> Result<Client> {
        Client::connect(self.folder().join(".talos-cloud/sandbox")).await.context("the sandbox does not run")
    }

    pub async fn measure(&self, mut command: Command) -> Result<Cost> {
        let (sandbox, log) = (self.sandbox().await?, self.folder().join("log"));
        let (earlier, file) = (sandbox.requests().await?.len(), File::create(&log)?);
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).kill_on_drop(true);
        let (start, mut usage) = (SystemTime::now(), Usage::default());
        let mut child = command.spawn()?;
        let pid = child.id().context("the command has no process id")?;
        let status = loop {
            usage = Usage::of(pid).unwrap_or(usage);
            if let Ok(status) = tokio::time::timeout(SAMPLING, child.wait()).await {
                break status?;
            }
        };
        let time = start.elapsed()?;
        ensure!(status.success(), "{status}\n{}", fs::read_to_string(log)?);
        Ok(Cost { start, time, usage, requests: sandbox.requests().await?.split_off(earlier) })
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words.split(' ')).current_dir(&self.folder).env_remove("TALOS_CLOUD_SANDBOX_DIR");
        command
    }
}

impl Usage {
    /// So far, or `None` once the process has ended.
    fn of(pid: u32) -> Option<Self> {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        let (status, stat) = (read("status")?, read("stat")?);
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
        // After the program's name, the 12th and 13th fields are the time in user mode and in the kernel.
        let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks = times.map(|field| field.parse::<u32>().ok()).sum::<Option<u32>>()?;
        Some(Self { cpu: TICK * ticks, peak_bytes: peak.trim().parse::<u64>().ok()? * 1024 })
    }
}
