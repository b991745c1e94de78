//! The program under test, in a folder that holds its cluster file and state.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::output;
use crate::program::CLUSTER_FILE;

pub struct Cli {
    program: PathBuf,
    folder: TempDir,
    /// Serves every chart, instead of its publisher.
    pub chart_repository: Option<String>,
}

#[derive(Deserialize)]
pub struct Status {
    pub endpoint: url::Url,
    pub nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    role: String,
    pub public_addresses: Vec<IpAddr>,
}

impl Cli {
    pub fn new(program: &Path, cluster_file: &Value) -> Result<Self> {
        let folder = TempDir::with_prefix("talos-cloud-e2e-")?;
        let cli = Self { program: program.to_owned(), folder, chart_repository: None };
        cli.write_file(cluster_file)?;
        Ok(cli)
    }

    pub fn read_file(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.folder.path().join(CLUSTER_FILE))?)?)
    }

    pub fn write_file(&self, cluster_file: &Value) -> Result<()> {
        Ok(fs::write(self.folder.path().join(CLUSTER_FILE), format!("{cluster_file:#}\n"))?)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words.split(' ')).current_dir(&self.folder);
        command.envs(self.chart_repository.iter().map(|url| ("TALOS_CLOUD_CHART_REPOSITORY", url)));
        command
    }

    /// Fails unless the cluster is healthy.
    pub async fn status(&self) -> Result<Status> {
        Ok(serde_json::from_str(&output(&mut self.command("status --output json")).await?)?)
    }

    /// Saves what `kubeconfig` or `talosconfig` prints, in a file of that name.
    pub async fn credentials(&self, kind: &str) -> Result<PathBuf> {
        let file = self.folder.path().join(kind);
        fs::write(&file, output(&mut self.command(kind)).await?)?;
        Ok(file)
    }

    pub fn keep_folder(self) -> PathBuf {
        self.folder.keep()
    }
}

impl Status {
    pub fn control_planes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_control_plane())
    }
}

impl Node {
    pub fn is_control_plane(&self) -> bool {
        self.role == "controlplane"
    }
}
