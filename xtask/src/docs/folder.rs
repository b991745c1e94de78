//! A reader's folder, with the files that the examples speak of. Its sandbox ends with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;
use tokio::process::Command;

use crate::program::CLUSTER_FILE;

const CLUSTER: &str = "apiVersion: talos-cloud/v1\nname: lab\nprovider: hetzner\n";
const FILES: [(&str, &str); 5] = [
    (
        "fleet.yaml",
        "apiVersion: talos-cloud/v1\nbase: talos-cloud.yaml\nclusters: {eu: {}}\nwaves: [{clusters: [eu]}]\n",
    ),
    ("issuers/issuer.yaml", "apiVersion: cert-manager.io/v1\nkind: ClusterIssuer\nmetadata: {name: acme}\n"),
    ("patches/registries.yaml", "machine: {registries: {mirrors: {docker.io: {endpoints: [https://example.com]}}}}\n"),
    ("smoke.sh", "#!/bin/sh\n"),
    (
        "terraform.tfvars",
        "cluster_name = \"lab\"\nlocation_name = \"fsn1\"\ntalos_version = \"v1.13.9\"\n\
         kubernetes_version = \"1.35.3\"\ncontrol_plane_nodes = [{ id = 1, type = \"cax11\" }]\n",
    ),
];

pub struct Folder<'a> {
    program: &'a Path,
    folder: TempDir,
}

impl<'a> Folder<'a> {
    pub fn new(program: &'a Path) -> Result<Self> {
        let folder = Self { program, folder: TempDir::with_prefix("talos-cloud-docs-")? };
        FILES.iter().try_for_each(|(name, text)| folder.write(name, text))?;
        fs::set_permissions(folder.folder.path().join("smoke.sh"), fs::Permissions::from_mode(0o755))?;
        Ok(folder)
    }

    /// Writes a cluster file, unless there is one.
    pub fn furnish_cluster(&self) -> Result<()> {
        if self.folder.path().join(CLUSTER_FILE).exists() { Ok(()) } else { self.write(CLUSTER_FILE, CLUSTER) }
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.path().join(name);
        anyhow::ensure!(Path::new(name).is_relative(), "{name} is outside the reader's folder");
        path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        Ok(fs::write(path, text)?)
    }

    /// No credential of the developer's gets through.
    pub async fn run(&self, words: &[&str]) -> Result<String> {
        let mut command = Command::new(self.program);
        command.env_clear().env("HOME", self.folder.path()).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        crate::process::output(command.args(words).current_dir(&self.folder)).await
    }
}
