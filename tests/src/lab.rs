use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use talos_cloud_sandbox::{Request, Sandbox};
use talos_cloud_sdk::{Cluster, Definition, DownOptions, Environment, Stage, Summary, write_private};
use talos_cloud_tools::Tool;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::{Machines, Subject};

const READY_SECRETS: &str = "ready-secrets.yaml";

/// A sandbox of its own, and a folder for cluster files.
pub struct Lab {
    /// The emulated clouds and nodes.
    pub sandbox: Sandbox,
    /// Aims its clusters at the sandbox, at a quick pace.
    pub environment: Environment,
    subject: Subject,
    folder: TempDir,
}

impl Lab {
    /// Starts an empty one.
    pub async fn start(subject: &Subject) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(READY_SECRETS), ready_secrets().await?)?;
        let sandbox = Sandbox::start(folder.path()).await?.with(subject.emulator.as_slice())?;
        (subject.hasten)(&sandbox);
        let mut environment = Environment::new(sandbox.variables(None)?);
        environment.pace.poll = Duration::from_millis(60);
        environment.pace.deadline = Duration::from_mins(4);
        Ok(Self { sandbox, environment, subject: subject.clone(), folder })
    }

    /// A file in its folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a cluster file: the three required keys, then `keys`. All such clusters have the same secrets.
    pub fn cluster(&self, name: &str, keys: &str) -> Result<Cluster> {
        Ok(self.cluster_with_own_secrets(name, keys)?.with_secrets_from(self.path(READY_SECRETS)))
    }

    /// The same for a cluster that makes its own secrets, which takes a second or two.
    pub fn cluster_with_own_secrets(&self, name: &str, keys: &str) -> Result<Cluster> {
        let file = self.path(&format!("{name}.yaml"));
        std::fs::write(
            &file,
            format!("apiVersion: talos-cloud/v1\nname: {name}\nprovider: {}\n{keys}", self.subject.provider),
        )?;
        let definition = Definition::load(&file, &self.subject.registry, None)?;
        self.sandbox.seed(&definition.spec().as_json())?;
        Ok(Cluster::new(definition, self.environment.clone()))
    }

    /// The keys for control planes `NAME-cp-1` and so on, and one worker `NAME-general-1`.
    pub fn size(&self, name: &str, control_planes: usize) -> String {
        match self.subject.machines {
            Machines::Made(_) => {
                format!("controlPlane: {{count: {control_planes}}}\nworkers: {{general: {{count: 1}}}}\n")
            }
            Machines::Listed(block) => block(name, control_planes),
        }
    }

    /// Deletes the cluster with its data volumes and the cached images.
    pub async fn down(&self, cluster: &Cluster) -> Result<()> {
        let mut options = DownOptions::default();
        (options.images, options.volumes) = (true, true);
        cluster.down(options).await?.apply().await?;
        Ok(())
    }

    /// Every request so far that asked for a change, oldest first.
    pub fn writes(&self) -> Vec<Request> {
        self.sandbox.requests().into_iter().filter(|request| request.write).collect()
    }

    /// How many there are of each kind. A duplicate or an orphan shows here, whatever its name.
    pub fn census(&self) -> Vec<String> {
        let mut kinds: Vec<_> = self.sandbox.inventory().into_iter().map(|item| item.kind).collect();
        kinds.sort();
        kinds.chunk_by(PartialEq::eq).map(|same| format!("{} {}", same.len(), same[0])).collect()
    }

    /// The real `kubectl`, `helm` or `talosctl`, aimed at the cluster.
    pub async fn command(&self, tool: Tool, cluster: &Cluster) -> Result<Command> {
        let on_loopback = |host: &talos_cloud_sdk::Host| {
            self.sandbox.loopback_of_host(&host.to_string()).unwrap_or(std::net::Ipv4Addr::LOCALHOST).into()
        };
        let access = cluster.access().await?.relocated("lab".to_owned(), on_loopback);
        write_private(&self.path("kubeconfig"), &access.kubeconfig()?)?;
        write_private(&self.path("talosconfig"), &access.talosconfig()?)?;
        let mut command = Command::new(talos_cloud_tools::pinned(tool).await?);
        command.env_clear().env("HOME", self.folder.path()).stdin(Stdio::null()).kill_on_drop(true);
        command.env("KUBECONFIG", self.path("kubeconfig")).env("TALOSCONFIG", self.path("talosconfig"));
        Ok(command)
    }

    /// What that program prints.
    pub async fn run(&self, tool: Tool, cluster: &Cluster, arguments: &[&str]) -> Result<String> {
        let output = self.command(tool, cluster).await?.args(arguments).output().await?;
        ensure!(output.status.success(), "{} {arguments:?}: {}", tool.name(), String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// Plans and applies.
pub async fn up(cluster: &Cluster, until: Stage) -> talos_cloud_sdk::Result<Summary> {
    cluster.up(until).await?.apply().await
}

/// Making an RSA key for each plan would take most of the tests' time. The bundle of Talos 1.6 has none.
async fn ready_secrets() -> Result<&'static Vec<u8>> {
    static BUNDLE: OnceCell<Vec<u8>> = OnceCell::const_new();
    let generate = async || {
        let folder = tempfile::tempdir()?;
        let mut talosctl = Command::new(talos_cloud_tools::pinned(Tool::Talosctl).await?);
        let made = talosctl.args(["gen", "secrets", "--talos-version", "v1.6"]).current_dir(&folder).output().await?;
        ensure!(made.status.success(), "talosctl: {}", String::from_utf8_lossy(&made.stderr));
        Ok(std::fs::read(folder.path().join("secrets.yaml"))?)
    };
    BUNDLE.get_or_try_init(generate).await
}
