//! The steps that upgrade Talos and Kubernetes on a node.

use talos_cloud_core::{Error, NodeName, Progress, Result};
use talos_cloud_talos::{Component, MachineConfig};
use talos_cloud_talos_api::ImageNamespace;

use super::{Hands, unseen};
use crate::nodes::examine::{Comparison, examine};
use crate::nodes::restart::await_next_boot;
use crate::state::Intent;
use crate::wait::retry;

/// From this version the caller drains and reboots, where the node did both before.
const LIFECYCLE_API: (u64, u64) = (1, 13);

impl Hands<'_> {
    pub(super) async fn pull_installer(&self, name: &NodeName, installer: &str, progress: &Progress) -> Result<()> {
        progress.note("pulling the installer");
        let (examined, patience) = (self.examined(name)?, self.reach.pace.deadline);
        match examined.version.release() >= LIFECYCLE_API {
            true => examined.client.pull_installer(installer, patience).await.map(drop),
            false => examined.client.pull_image(installer, ImageNamespace::System, patience).await,
        }
    }

    pub(super) async fn upgrade(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let (seen, before) = (self.seen(name)?, self.examined(name)?);
        let installer = self.blueprint.installer_of(&self.comparison(name)?.wanted);
        let patience = self.reach.pace.deadline;
        self.ledger.intend(name, Some(Intent::Away)).await?;
        progress.note(format!("installing {}", self.blueprint.versions.talos));
        if before.version.release() >= LIFECYCLE_API {
            before.client.install(installer, patience).await?;
            self.reboot(name, progress).await?;
        } else {
            before.client.upgrade_and_reboot(installer, patience).await?;
            await_next_boot(self.reach, seen, &before.boot_id, progress).await?;
        }

        let record_installer = || async {
            let after = examine(self.reach.client(seen.role, &seen.machine).await?, seen.role).await?;
            let wanted = &self.blueprint.versions.talos;
            let schematics =
                after.extensions.schematic.as_ref().zip(self.blueprint.schematic_of(&self.comparison(name)?.wanted));
            if after.version != *wanted || schematics.is_some_and(|(is, wanted)| *is != wanted) {
                return Err(Error::permanent(format!("it has booted its old Talos {} again", after.version))
                    .with_hint("Talos goes back when a new version fails to boot: see the machine's console"));
            }
            let unreadable = |_| Error::permanent("its config cannot be read after the upgrade");
            let mut config = MachineConfig::parse("its config", after.config.expose(), wanted).map_err(unreadable)?;
            config.set_installer(installer);
            after.client.apply_config_in_place(&config.to_yaml()?).await.map(drop)
        };
        retry(self.reach.pace, progress, record_installer).await
    }

    pub(super) async fn upgrade_component(
        &self,
        name: &NodeName,
        component: Component,
        progress: &Progress,
    ) -> Result<()> {
        let Comparison { live, wanted, .. } = self.comparison(name)?;
        let image = wanted.image(component).ok_or_else(unseen)?;
        if live.runs(component) {
            progress.note(format!("pulling {image}"));
            let namespace = if component == Component::Kubelet { ImageNamespace::System } else { ImageNamespace::Cri };
            self.examined(name)?.client.pull_image(image, namespace, self.reach.pace.deadline).await?;
        }
        self.ledger
            .update(|state| {
                state.manifests_are_due |= component != Component::Kubelet;
                state.set_intent(name, Some(Intent::Away));
            })
            .await?;
        let mut config = live.clone();
        config.set_image(component, image);
        self.apply(name, &config).await
    }
}
