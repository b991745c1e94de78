//! The commands for a cluster that runs already.

use std::path::Path;

use talos_cloud_sdk::{Cluster, NodeName, Result, Stage};

use super::Context;
use crate::Exit;
use crate::args::{Force, quoted};

impl Context<'_> {
    pub(super) async fn replace(&self, nodes: &[NodeName], yes: bool, force: Force) -> Result<Exit> {
        let definition = self.valid_definition(None)?;
        let cluster = force.applied_to(self.cluster(definition.clone()).await?);
        self.prepare_sandbox(Stage::Talos).await?;
        let up = self.terminal.while_busy("Planning", cluster.replace(nodes)).await?;
        let names: Vec<_> = nodes.iter().map(NodeName::as_str).collect();
        self.approve_and_apply(up, (&definition, &cluster), yes, &format!("replace {}", names.join(" "))).await
    }

    pub(super) async fn backup(&self, out: &Path, recipients: &[String]) -> Result<Exit> {
        let definition = self.definition()?;
        let title = self.title(&definition);
        let cluster = self.cluster(definition).await?;
        let backup = self.terminal.while_busy("Saving etcd", cluster.backup(out, recipients)).await?;
        self.terminal.data(&backup, || {
            let form = if backup.encrypted { "encrypted" } else { "not encrypted" };
            format!(
                "Saved etcd of {title} from {} in {}: {} bytes, verified, {form}.\n\
                 It can be restored only with the keys in {}.",
                backup.node,
                out.display(),
                backup.bytes,
                cluster.state_location(),
            )
        });
        Ok(Exit::Done)
    }

    pub(super) async fn restore(
        &self,
        backup: &Path,
        identity: Option<&Path>,
        yes: bool,
        force: Force,
    ) -> Result<Exit> {
        let definition = self.valid_definition(None)?;
        let cluster = force.applied_to(self.cluster(definition.clone()).await?);
        self.prepare_sandbox(Stage::Talos).await?;
        let up = self.terminal.while_busy("Planning", cluster.restore(backup, identity)).await?;
        let identity = identity.map(|file| format!(" --identity {}", quoted(file))).unwrap_or_default();
        self.approve_and_apply(up, (&definition, &cluster), yes, &format!("restore {}{identity}", quoted(backup))).await
    }
}

impl Force {
    pub(super) fn applied_to(self, cluster: Cluster) -> Cluster {
        if self.is_given { cluster.with_force() } else { cluster }
    }
}
