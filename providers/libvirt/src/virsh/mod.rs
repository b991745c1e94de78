//! Runs `virsh`. Names are arguments and content goes through pipes, so there is no shell and no temporary file.

mod failure;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Weak};

use serde::de::DeserializeOwned;
use talos_cloud_core::{Environment, Error, ErrorClass, Pace, Result};
use talos_cloud_http::Commons;
use tokio::io::AsyncRead;
use tokio::process::Command;
use tokio::sync::{Mutex, OnceCell, Semaphore};

use self::failure::Failure;
pub use self::failure::NO_FIRMWARE;
use crate::settings::Uri;
use crate::xml::Element;

const PROGRAM_VARIABLE: &str = "TALOS_CLOUD_VIRSH";
/// Each call is a connection, and by default sshd drops some once ten are logging in.
const CALLS_AT_ONCE: usize = 6;
const READ_ATTEMPTS: u32 = 3;
/// Times `pace.answer`. A daemon that has just started takes many seconds to probe QEMU.
const READ_PATIENCE: u32 = 24;

pub struct Virsh {
    program: PathBuf,
    uri: Uri,
    pace: Pace,
    /// What the host's clusters share.
    pub commons: Commons,
    line: Arc<Line>,
}

/// The way to one host.
struct Line {
    turns: Semaphore,
    /// The reads under way that began after the last write. Drivers ask for the same lists at the same time, and over
    /// SSH each call is a login.
    reads: Mutex<HashMap<Vec<String>, Weak<Answer>>>,
}

type Answer = OnceCell<Option<String>>;

/// What can be started and stopped.
#[derive(Clone, Copy)]
pub enum Subject {
    Domain,
    Network,
    Pool,
}

impl Virsh {
    pub fn new(uri: &Uri, environment: &Environment) -> Result<Self> {
        let on_path = || {
            let folders = std::env::split_paths(environment.get("PATH")?).filter(|folder| folder.is_absolute());
            folders.map(|folder| folder.join("virsh")).find(|file| file.is_file())
        };
        let program = environment.get(PROGRAM_VARIABLE).map(PathBuf::from).or_else(on_path).ok_or_else(|| {
            Error::permanent("virsh is not on the PATH").with_hint(format!(
                "install it (Debian and Ubuntu: `apt install libvirt-clients`; Fedora: `dnf install libvirt-client`; \
                 macOS: `brew install libvirt`), or name it in {PROGRAM_VARIABLE}"
            ))
        })?;
        let commons = Commons::new(environment, &[&program.to_string_lossy(), &uri.text]);
        let line = commons.get("calls", || Line { turns: Semaphore::new(CALLS_AT_ONCE), reads: Mutex::default() });
        Ok(Self { program, uri: uri.clone(), pace: environment.pace, commons, line })
    }

    /// What a command that changes nothing prints, or `None` if its subject does not exist or has stopped.
    pub async fn read(&self, arguments: &[&str]) -> Result<Option<String>> {
        let answer = {
            let mut reads = self.line.reads.lock().await;
            let shared = reads.entry(arguments.iter().map(ToString::to_string).collect()).or_default();
            let answer = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&answer);
            answer
        };
        answer.get_or_try_init(|| self.ask(arguments)).await.cloned()
    }

    async fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let mut attempt = 1;
        loop {
            let outcome = {
                let _turn = self.line.turns.acquire().await;
                tokio::time::timeout(self.pace.answer * READ_PATIENCE, self.run(arguments, &b""[..])).await
            };
            match outcome.unwrap_or_else(|_| Err(failure::silence(arguments, &self.uri))) {
                Ok(text) => return Ok(Some(text)),
                Err(Failure::Absent(_)) => return Ok(None),
                Err(Failure::Other(error)) if error.class().may_pass() && attempt < READ_ATTEMPTS => {
                    tokio::time::sleep(self.pace.poll * attempt).await;
                }
                Err(Failure::Other(error)) => return Err(error),
            }
            attempt += 1;
        }
    }

    pub async fn read_lines(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let text = self.read(arguments).await?.unwrap_or_default();
        Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect())
    }

    pub async fn read_xml<T: DeserializeOwned>(&self, arguments: &[&str]) -> Result<Option<T>> {
        let parse = |text: String| quick_xml::de::from_str(&text);
        self.read(arguments).await?.map(parse).transpose().map_err(|cause| {
            Error::permanent(format!("cannot read what `virsh {}` prints: {cause}", arguments.join(" ")))
        })
    }

    pub async fn write(&self, arguments: &[&str]) -> Result<()> {
        Ok(self.change(arguments, &b""[..]).await?)
    }

    /// Unlike a look-up by name, which finds nothing, this fails if the daemon for such things does not run.
    pub async fn is_active(&self, subject: Subject, name: &str) -> Result<bool> {
        let list = match subject {
            Subject::Domain => "list",
            Subject::Network => "net-list",
            Subject::Pool => "pool-list",
        };
        Ok(self.read_lines(&[list, "--name"]).await?.iter().any(|active| active == name))
    }

    /// The daemon's refusal is in its host's language, so a list tells whether the subject had stopped already.
    pub async fn stop(&self, subject: Subject, name: &str) -> Result<()> {
        let [command, option] = match subject {
            Subject::Domain => ["destroy", "--domain"],
            Subject::Network => ["net-destroy", "--network"],
            Subject::Pool => ["pool-destroy", "--pool"],
        };
        match self.write(&[command, option, name]).await {
            Err(error) if self.is_active(subject, name).await? => Err(error),
            _ => Ok(()),
        }
    }

    /// Deletes something, unless that has happened already.
    pub async fn remove(&self, arguments: &[&str]) -> Result<()> {
        match self.change(arguments, &b""[..]).await {
            Ok(()) | Err(Failure::Absent(_)) => Ok(()),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Runs a command that takes a `--file`. If this process dies, that file seems to end early.
    pub async fn send(&self, arguments: &[&str], content: impl AsyncRead + Unpin) -> Result<()> {
        Ok(self.change(&[arguments, &["--file", "/dev/stdin"]].concat(), content).await?)
    }

    pub async fn send_xml(&self, command: &str, xml: &Element) -> Result<()> {
        self.send(&[command], xml.to_xml()?.as_bytes()).await
    }

    async fn change(&self, arguments: &[&str], input: impl AsyncRead + Unpin) -> Result<(), Failure> {
        let _turn = self.line.turns.acquire().await;
        let outcome = self.run(arguments, input).await;
        self.line.reads.lock().await.clear();
        outcome.map(drop)
    }

    async fn run(&self, arguments: &[&str], mut input: impl AsyncRead + Unpin) -> Result<String, Failure> {
        tracing::debug!(?arguments, "virsh");
        let broken = |cause: std::io::Error| Failure::Other(Error::from_cause(ErrorClass::Ambiguous, &cause));
        let mut command = Command::new(&self.program);
        // Errors are told apart by their English words. This sets only virsh's own, and not the daemon's.
        command.args(["--quiet", "--connect", &self.uri.text]).args(arguments).env("LC_ALL", "C");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|cause| {
            let error = Error::permanent(format!("cannot run {}: {cause}", self.program.display()));
            Failure::Other(error.with_hint(format!("install virsh, or name a working one in {PROGRAM_VARIABLE}")))
        })?;
        let pipe = child.stdin.take();
        let feed = async {
            let Some(mut pipe) = pipe else { return Ok(0) };
            tokio::io::copy(&mut input, &mut pipe).await
        };
        let (fed, output) = tokio::join!(feed, child.wait_with_output());
        let output = output.map_err(broken)?;
        if !output.status.success() {
            return Err(failure::explain(arguments, &self.uri, &output));
        }
        fed.map_err(broken)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
