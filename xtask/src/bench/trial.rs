//! The CLI in a folder and a sandbox of its own, and what one of its commands costs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use talos_cloud_sandbox::Request;
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::output;

const SAMPLING: Duration = Duration::from_millis(20);
/// The unit of times in /proc.
const TICK: Duration = Duration::from_millis(10);

/// Dropping it deletes the folder, which ends the sandbox.
pub struct Trial {
    program: PathBuf,
    folder: TempDir,
}

pub struct Cost {
    pub time: Duration,
    pub usage: Usage,
    pub requests: Vec<Request>,
}

/// Of the CLI alone, without the sandbox.
#[derive(Default)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_bytes: u64,
}

impl Trial {
    pub fn new(program: &Path) -> Result<Self> {
        Ok(Self { program: program.to_owned(), folder: TempDir::with_prefix("talos-cloud-bench-")? })
    }

    pub fn write(&self, name: &str, content: &Value) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), format!("{content:#}\n"))?)
    }

    pub async fn run(&self, words: &str) -> Result<String> {
        output(&mut self.command(words)).await
    }

    pub async fn measure(&self, words: &str) -> Result<Cost> {
        let (earlier, log) = (self.requests().await?.len(), self.folder.path().join("log"));
        let (mut command, file) = (self.command(words), File::create(&log)?);
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).kill_on_drop(true);
        let (start, mut usage) = (Instant::now(), Usage::default());
        let mut child = command.spawn()?;
        let pid = child.id().context("the CLI has no process id")?;
        let status = loop {
            usage = Usage::of(pid).unwrap_or(usage);
            if let Ok(status) = tokio::time::timeout(SAMPLING, child.wait()).await {
                break status?;
            }
        };
        let time = start.elapsed();
        ensure!(status.success(), "{words}: {status}\n{}", fs::read_to_string(log)?);
        Ok(Cost { time, usage, requests: self.requests().await?.split_off(earlier) })
    }

    async fn requests(&self) -> Result<Vec<Request>> {
        Ok(serde_json::from_str(&self.run("sandbox requests -o json").await?)?)
    }

    fn command(&self, words: &str) -> Command {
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
