//! Whether a cluster is what its file says, by the sandbox's inventory and by talosctl.

use std::fs;
use std::future::pending;

use anyhow::{Context, Result, ensure};
use talos_cloud_sandbox::Change;
use talos_cloud_tools::Tool;

use super::checks;
use super::file::{NAME, Provider};
use super::lab::Lab;
use super::play::Play;
use super::steps::Depth;
use crate::process::output;

const SECRETS: &str = "first-secrets.yaml";

impl Play {
    pub async fn judge(&self) -> Result<()> {
        let keys = self.keys.first.as_ref().context("there is no state")?;
        fs::write(self.lab.path(SECRETS), keys.secrets.to_string())?;
        let until = if self.depth == Depth::Infrastructure { "--until infrastructure" } else { "" };
        checks::empty_plan(&self.ask("plan", until).await?)?;
        checks::no_duplicate_or_orphan(checks::census(&self.lab.sandbox.inventory()), &self.calm_census().await?)?;
        if self.depth == Depth::Kubernetes {
            self.check_nodes().await?;
        }
        Ok(())
    }

    /// What the file makes in an empty sandbox, with no trouble. No controller makes anything there.
    async fn calm_census(&self) -> Result<Vec<String>> {
        if self.file.provider == Provider::Metal {
            return Ok(self.file.nodes().map(|(name, ..)| format!("machine {name}")).collect());
        }
        let calm = Lab::start(&self.program, self.lab.path("calm")).await?;
        calm.write(self.file)?;
        let words = format!("up --yes --until infrastructure --secrets ../{SECRETS}");
        let run = calm.run("up", &words, pending::<()>()).await?;
        ensure!(run.code() == Some(0), "the calm run: {}", run.ending());
        Ok(checks::census(&calm.sandbox.inventory()))
    }

    /// Credentials that talosctl makes from the first keys must open the one etcd, which has every control plane.
    async fn check_nodes(&self) -> Result<()> {
        let founders = self.lab.sandbox.history().nodes_with(Change::Bootstrapped).len();
        ensure!(founders == 1, "{founders} nodes have accepted Bootstrap");
        let status = self.ask("status", "").await?;
        let mut nodes = status["nodes"].as_array().into_iter().flatten();
        ensure!(nodes.clone().count() == self.file.nodes().count(), "it has other nodes than its file: {status}");
        let node = nodes.find(|node| node["role"] == "controlplane").context("there is no control plane")?;
        let node_address = node["privateAddress"].as_str().context("the control plane has no address")?;
        let endpoint = node["publicAddresses"][0].as_str().unwrap_or(node_address);

        let program = talos_cloud_tools::pinned(Tool::Talosctl).await?;
        let talosctl = async |words: String| {
            let mut command = self.lab.command(&program)?;
            output(command.args(words.split(' ')).env("HTTPS_PROXY", &self.lab.variables["TALOS_CLOUD_PROXY"])).await
        };
        let generate = format!("gen config {NAME} https://{NAME}.invalid:6443 --with-secrets {SECRETS}");
        talosctl(format!("{generate} --output-types talosconfig --output talosconfig")).await?;
        let members =
            talosctl(format!("--talosconfig talosconfig -e {endpoint} -n {node_address} etcd members")).await?;
        let count = members.lines().filter(|line| line.contains("-cp-")).count();
        ensure!(count == usize::from(self.file.control_planes), "etcd has these members:\n{members}");
        Ok(())
    }
}
