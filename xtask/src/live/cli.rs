//! The CLI in the cluster's folder, with its progress shown and its JSON returned.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStdout, Command};
use tokio_util::sync::CancellationToken;

use crate::program::CLUSTER_FILE;

/// The user's, which would put this cluster's state among those of their own.
const STATE_VARIABLES: [&str; 2] = ["TALOS_CLOUD_STATE", "TALOS_CLOUD_STATE_KEY"];

#[derive(Clone)]
pub struct Cli {
    program: PathBuf,
    folder: PathBuf,
    is_rehearsal: bool,
    interruption: CancellationToken,
}

impl Cli {
    pub fn new(program: PathBuf, folder: PathBuf, is_rehearsal: bool, interruption: CancellationToken) -> Result<Self> {
        let made = fs::DirBuilder::new().mode(0o700).create(&folder);
        made.with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self { program, folder, is_rehearsal, interruption })
    }

    pub fn uninterruptible(&self) -> Self {
        Self { interruption: CancellationToken::new(), ..self.clone() }
    }

    pub fn write(&self, cluster_file: &Value) -> Result<()> {
        Ok(fs::write(self.folder.join(CLUSTER_FILE), format!("{cluster_file:#}\n"))?)
    }

    /// The last thing that the command prints: its answer, or the result of its run.
    pub async fn run(&self, words: &str) -> Result<Value> {
        self.events(words).await?.pop().with_context(|| format!("`{words}` printed nothing"))
    }

    /// When interrupted, this still waits for the command to end, so that its programs and its lock are gone too.
    pub async fn events(&self, words: &str) -> Result<Vec<Value>> {
        ensure!(!self.interruption.is_cancelled(), "it was interrupted");
        let mut command = self.command(words);
        let started = command.args(["--output", "json"]).stdout(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {}", self.program.display()))?;
        let reading = tokio::spawn(read(child.stdout.take().context("the CLI has no output")?));
        if self.interruption.run_until_cancelled(child.wait()).await.is_none()
            && let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            kill_process(pid, Signal::TERM).ok();
        }
        let (status, printed) = (child.wait().await?, reading.await??);
        ensure!(!self.interruption.is_cancelled(), "it was interrupted");
        let values: Vec<Value> = serde_json::Deserializer::from_str(&printed).into_iter().collect::<Result<_, _>>()?;
        // A command that fails has said why on standard error. One that only finds fault says so in its answer.
        let answer = values.last().filter(|last| last["event"].is_null()).map(|answer| format!(": {answer:#}"));
        ensure!(status.success(), "`{words}` ended with {status}{}", answer.unwrap_or_default());
        Ok(values)
    }

    /// For a person to paste into a shell.
    pub fn command_line(&self, words: &str) -> String {
        let (program, file) = (self.program.to_string_lossy(), self.folder.join(CLUSTER_FILE));
        let (file, state) = (file.to_string_lossy(), self.folder.join(".talos-cloud"));
        let state = state.to_string_lossy();
        let place = if self.is_rehearsal { vec!["--sandbox"] } else { vec!["--state", &state] };
        let line = [&*program].into_iter().chain(words.split(' ')).chain(["--file", &file]).chain(place);
        shlex::try_join(line).unwrap_or_default()
    }

    /// Deletes the folder, with the state and any sandbox of its own.
    pub async fn discard(&self) -> Result<()> {
        if self.is_rehearsal {
            crate::process::run(self.command("sandbox stop").env_remove("TALOS_CLOUD_SANDBOX_DIR")).await?;
        }
        fs::remove_dir_all(&self.folder).with_context(|| format!("cannot delete {}", self.folder.display()))
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words.split(' ')).arg("--file").arg(self.folder.join(CLUSTER_FILE));
        command.args(self.is_rehearsal.then_some("--sandbox"));
        for name in STATE_VARIABLES {
            command.env_remove(name);
        }
        // Out of the terminal's group, where a second Ctrl-C would end the `down`.
        command.process_group(0).stdin(Stdio::null());
        command
    }
}

async fn read(stdout: ChildStdout) -> Result<String> {
    let (mut lines, mut printed) = (BufReader::new(stdout).lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        let event: Value = serde_json::from_str(&line).unwrap_or_default();
        let text = |field: &str| event[field].as_str().unwrap_or_default();
        match (text("event"), text("state")) {
            ("step", state @ ("done" | "failed")) => {
                say!("  {state}: {} {} {}", text("action"), text("kind"), text("name"))
            }
            ("warning", _) => say!("  warning: {}", text("message")),
            _ => {}
        }
        printed += &line;
    }
    Ok(printed)
}

/// The items of a list in the CLI's JSON.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The kind and name of a change, or of something that stays.
pub fn title(thing: &Value) -> String {
    ["kind", "name"].map(|field| thing[field].as_str().unwrap_or_default()).join(" ")
}
