//! The real binary in a folder of its own, aimed at a sandbox in this process by its variables alone.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use talos_cloud_sandbox::{Sandbox, azure, hetzner, oci};
use talos_cloud_tools::Tool;
use tokio::process::Command;

use super::file::{File, PLANTED, VARIABLE};

/// For one step of a run, and for a whole run.
const STEP_LIMIT: &str = "4m";
const RUN_LIMIT: Duration = Duration::from_mins(15);
const INHERITED: [&str; 4] = ["HOME", "TALOS_CLOUD_CACHE_DIR", "TMPDIR", "XDG_CACHE_HOME"];
/// Holds the command lines of `helm`. Those of `virsh` are in the output of `-v`.
pub const CHILDREN: &str = "children.log";

pub struct Lab {
    pub sandbox: Sandbox,
    pub variables: BTreeMap<String, String>,
    program: PathBuf,
    folder: PathBuf,
    /// Before each command, since none can know of an earlier one's work that no list shows yet.
    pause: Duration,
}

/// A command that has ended.
pub struct Run {
    /// `None` if we killed it.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    pub async fn start(program: &Path, folder: PathBuf) -> Result<Self> {
        let sandbox = Sandbox::start(&folder).await?;
        let mut variables = sandbox.variables(None)?;
        variables.insert(VARIABLE.to_owned(), format!("{PLANTED}-variable"));
        variables.insert("RUST_LOG".to_owned(), "trace".to_owned());
        let (helm, log) = (talos_cloud_tools::pinned(Tool::Helm).await?, folder.join(CHILDREN));
        let spy = format!("#!/bin/sh\necho \"$*\" >> '{}'\nexec '{}' \"$@\"\n", log.display(), helm.display());
        fs::write(log, "")?;
        fs::write(folder.join("helm"), spy)?;
        fs::set_permissions(folder.join("helm"), Permissions::from_mode(0o755))?;
        Ok(Self { sandbox, variables, program: program.to_owned(), folder, pause: Duration::ZERO })
    }

    /// Makes the clouds' lists lag as the sandbox's realistic ones do.
    pub fn slow_lists(&mut self) {
        let list_lag = Duration::from_secs(1);
        self.sandbox.hetzner().set_options(hetzner::Options { list_lag, ..Default::default() });
        self.sandbox.oci().set_options(oci::Options { list_lag, ..Default::default() });
        self.sandbox.azure().set_options(azure::Options { list_lag, ..Default::default() });
        self.pause = list_lag * 2;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// On metal, this also racks a blank machine at each address that has none.
    pub fn write(&self, file: File) -> Result<()> {
        let file = file.to_json();
        fs::write(self.path("talos-cloud.yaml"), format!("{file:#}\n"))?;
        self.sandbox.seed(&file)
    }

    /// Runs a command until it ends, or kills it at `fate`. Its output stays in `NAME.out` and `NAME.err`.
    pub async fn run(&self, name: &str, words: &str, fate: impl Future) -> Result<Run> {
        tokio::time::sleep(self.pause).await;
        let [out, err] = ["out", "err"].map(|stream| self.path(&format!("{name}.{stream}")));
        let mut command = self.command(&self.program)?;
        command.args(words.split_whitespace()).args(["-v", "--timeout", STEP_LIMIT]);
        let mut child = command.stdout(fs::File::create(&out)?).stderr(fs::File::create(&err)?).spawn()?;
        let status = tokio::select! {
            status = child.wait() => Some(status?),
            _ = fate => child.kill().await.map(|()| None)?,
            () = tokio::time::sleep(RUN_LIMIT) => bail!("`{words}` has not ended after {RUN_LIMIT:?}"),
        };
        Ok(Run { status, stdout: fs::read_to_string(out)?, stderr: fs::read_to_string(err)? })
    }

    /// No real credential or address gets through.
    pub fn command(&self, program: &Path) -> Result<Command> {
        let usual = std::env::var_os("PATH").unwrap_or_default();
        let path: OsString =
            std::env::join_paths([self.folder.clone()].into_iter().chain(std::env::split_paths(&usual)))?;
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(program);
        command.env_clear().envs(inherited).envs(&self.variables).env("PATH", path);
        command.current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }
}

impl Run {
    pub fn code(&self) -> Option<i32> {
        self.status?.code()
    }

    /// What it printed, or of a stream of events the last.
    pub fn json(&self) -> Result<Value> {
        let last = serde_json::Deserializer::from_str(&self.stdout).into_iter().last();
        Ok(last.context("it printed no JSON")??)
    }

    /// How it ended, with its last words that are no trace.
    pub fn ending(&self) -> String {
        let lines: Vec<_> = self.stderr.lines().filter(|line| !line.contains(" DEBUG ")).collect();
        let status = self.status.map_or("killed".to_owned(), |status| status.to_string());
        format!("{status}\n{}", lines[lines.len().saturating_sub(8)..].join("\n"))
    }
}
