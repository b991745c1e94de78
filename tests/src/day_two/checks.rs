//! What must hold after each act.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use talos_cloud_sandbox::Change;
use talos_cloud_sdk::{Stage, Status};
use talos_cloud_tools::Tool;

use super::{Act, DayTwo, File};
use crate::Machines;

impl DayTwo {
    pub(super) fn check_history(&self, act: Act) -> Result<()> {
        let history = self.lab.sandbox.history();
        ensure!(!history.lost_quorum(), "etcd lost its quorum: {history:?}");
        for pool in ["-cp-", "-general-"] {
            ensure!(history.most_down_at_once(pool) <= 1, "several of {pool} were down at once: {history:?}");
        }
        let is_restart = matches!(act, Act::Upgrade { .. } | Act::Reconfigure);
        let restarted: BTreeSet<_> = history.nodes_with(Change::Down).into_iter().collect();
        ensure!(
            !is_restart || restarted.len() == self.file.control_planes + self.file.workers,
            "only {restarted:?} restarted"
        );
        Ok(())
    }

    pub(super) async fn check_cluster(&self, act: Act, before: &Status) -> Result<()> {
        let (status, File { control_planes, talos, kubernetes, .. }) = (self.cluster.status().await?, &self.file);
        ensure!(status.healthy && status.etcd_members.len() == *control_planes, "{}", serde_json::json!(status));
        let plan = self.cluster.plan(Stage::ArgoCd).await?;
        ensure!(plan.changes.is_empty() && plan.refusals.is_empty(), "changes remain: {plan:#?}");
        for node in &status.nodes {
            let versions = (node.talos_version.as_deref(), node.kubernetes_version.as_deref());
            ensure!(versions == (Some(talos), Some(&format!("v{kubernetes}"))), "{node:#?}");
            let Some(old) = before.nodes.iter().find(|old| old.name == node.name) else { continue };
            ensure!(node.private_address == old.private_address, "{} has another address", node.name);
            let is_rebuilt = match act {
                Act::Replace(name) | Act::KillAndReplace(name) | Act::SickenAndReplace(name) | Act::Lose(name) => {
                    node.name.as_str() == name
                }
                Act::Restore => node.name.as_str().contains("-cp-"),
                act => act == Act::Retype,
            };
            let is_new = is_rebuilt && matches!(self.subject.machines, Machines::Made(_));
            ensure!((node.machine_id != old.machine_id) == is_new, "{old:#?} became {node:#?}");
        }
        let columns = "custom-columns=NAME:metadata.name,CORDONED:spec.unschedulable";
        let listed = self.lab.run(Tool::Kubectl, &self.cluster, &["get", "nodes", "--no-headers", "-o", columns]).await;
        let listed = listed.context("listing the Nodes")?;
        ensure!(listed.lines().count() == status.nodes.len() && !listed.contains("true"), "Kubernetes has:\n{listed}");
        let is_named = |name: &str| status.nodes.iter().any(|node| name.contains(node.name.as_str()));
        let is_of_a_node = |name: &str| ["lab-cp-", "lab-general-"].iter().any(|pool| name.contains(pool));
        let mut inventory = self.lab.sandbox.inventory().into_iter();
        let orphan = inventory.find(|item| is_of_a_node(&item.name) && !is_named(&item.name));
        ensure!(orphan.is_none(), "{orphan:?} is left behind");
        Ok(())
    }
}
