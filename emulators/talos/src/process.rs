//! The real programs that a node runs.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use talos_cloud_tools::Tool;
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use crate::node::Node;
use crate::pki::Identity;
use crate::site::Site;

/// Becomes the program, leaving behind a watcher that ends it once our end of its input closes. The kernel closes that
/// however we die, so no program outlives us.
const LEASH: &str = r#"exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null"#;

/// A command line in the making, with a folder for the files that it names.
pub(crate) struct Program {
    tool: Tool,
    /// In place of the pinned build.
    installed: Option<PathBuf>,
    dir: PathBuf,
    args: Vec<String>,
}

impl Program {
    pub fn new(node: &Node, tool: Tool) -> Result<Self> {
        let installed = match &node.fleet.site {
            Site::Modelled => None,
            Site::Real { programs_dir, .. } => Some(programs_dir.join(tool.name())),
        };
        let dir = node.storage.dir.join(tool.name());
        fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
        Ok(Self { tool, installed, dir, args: Vec::new() })
    }

    pub fn flag(&mut self, name: &str, value: impl std::fmt::Display) -> &mut Self {
        self.args.push(format!("--{name}={value}"));
        self
    }

    pub fn flags(&mut self, flags: &[&str]) -> &mut Self {
        self.args.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// A flag that names a file with this content.
    pub fn file(&mut self, flag: &str, content: &str) -> Result<&mut Self> {
        let path = self.write(flag, content)?;
        Ok(self.flag(flag, path.display()))
    }

    pub fn identity(&mut self, certificate_flag: &str, key_flag: &str, identity: &Identity) -> Result<&mut Self> {
        self.file(certificate_flag, &identity.certificate)?.file(key_flag, &identity.key)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(name);
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(content.as_ref()))
            .with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// Runs the program until it fails, and says why. Dropping the future kills it, and `reaper` waits for its end.
    pub async fn run(&self, reaper: &TaskTracker) -> anyhow::Error {
        match self.wait(reaper).await {
            Ok(status) => anyhow!("{status}: {}", last_line(&self.log())),
            Err(error) => error,
        }
    }

    /// Runs a program that is meant to end.
    pub async fn complete(&self, reaper: &TaskTracker) -> Result<()> {
        ensure!(self.wait(reaper).await?.success(), "{}", last_line(&self.log()));
        Ok(())
    }

    async fn wait(&self, reaper: &TaskTracker) -> Result<std::process::ExitStatus> {
        let program = match &self.installed {
            Some(program) => program.clone(),
            None => talos_cloud_tools::pinned(self.tool).await?,
        };
        let log = File::create(self.log())?;
        let mut child = Command::new("/bin/sh")
            .args(["-c", LEASH, "sh"])
            .arg(program)
            .args(&self.args)
            .env_clear()
            // Memory is easier to come by than processor time while a cluster starts, up to what a guest has.
            .env("GOGC", "300")
            .envs(self.installed.is_some().then_some(("GOMEMLIMIT", "600MiB")))
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let leash = child.stdin.take();
        let (mut report, exit) = oneshot::channel();
        reaper.spawn(async move {
            let _leash = leash;
            tokio::select! {
                status = child.wait() => drop(report.send(status)),
                () = report.closed() => drop(child.kill().await),
            }
        });
        Ok(exit.await??)
    }

    fn log(&self) -> PathBuf {
        self.dir.join("log")
    }
}

fn last_line(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no output").to_owned()
}
