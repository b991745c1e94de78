//! The steps that give a node a config.

use talos_cloud_core::spec::{Host, Role};
use talos_cloud_core::{Endpoints, Error, ErrorClass, NodeName, Progress, Result};
use talos_cloud_talos::MachineConfig;

use super::{Hands, unseen};
use crate::state::Intent;
use crate::wait::retry;

impl Hands<'_> {
    pub(super) async fn configure(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        let machine = &self.seen(name)?.machine;
        let endpoints = self.endpoints.ok_or_else(|| Error::transient("the cluster has no API endpoint"))?;
        let mut config = self.blueprint.first_config(&self.ledger.state().secrets, name, endpoints, Some(machine))?;
        if machine.private.map(Host::Address).as_ref() == Some(&endpoints.nodes) {
            let peer = self.witness()?.machine.private.ok_or_else(unseen)?;
            config.begin_detour(&Host::Address(peer).https_url(Endpoints::USUAL_PORT));
        }
        let client = self.reach.node_in_maintenance(machine).await?;
        self.pass_on(name, client.apply_first_config(&config.to_yaml()?).await?);
        let has_left = || async {
            match self.reach.node(machine).await {
                Err(error) if error.class() == ErrorClass::Refused => Err(Error::transient("it is installing Talos")),
                _ => Ok(()),
            }
        };
        retry(self.reach.pace, progress, has_left).await
    }

    pub(super) async fn reconfigure(&self, name: &NodeName) -> Result<()> {
        self.begin_config_change(name).await?;
        self.apply(name, &self.comparison(name)?.next).await
    }

    /// A staged config is not the active one, so a run that is killed before the reboot leaves the difference to see.
    pub(super) async fn reconfigure_and_reboot(&self, name: &NodeName, progress: &Progress) -> Result<()> {
        self.begin_config_change(name).await?;
        let config = self.comparison(name)?.next.to_yaml()?;
        self.pass_on(name, self.examined(name)?.client.stage_config(&config).await?);
        self.reboot(name, progress).await
    }

    async fn begin_config_change(&self, name: &NodeName) -> Result<()> {
        let alters_manifests = self.comparison(name)?.changes.iter().any(|(change, _)| change.alters_manifests());
        let is_control_plane = self.seen(name)?.role == Role::ControlPlane;
        self.ledger
            .update(|state| {
                state.manifests_are_due |= alters_manifests && is_control_plane;
                state.set_intent(name, Some(Intent::Away));
            })
            .await
    }

    pub(super) async fn apply(&self, name: &NodeName, config: &MachineConfig) -> Result<()> {
        self.pass_on(name, self.examined(name)?.client.apply_config_in_place(&config.to_yaml()?).await?);
        // Talos answers before its controllers have acted, and the next look must not take the old health for the new.
        tokio::time::sleep(self.reach.pace.poll * 4).await;
        Ok(())
    }

    fn pass_on(&self, name: &NodeName, warnings: Vec<String>) {
        warnings.into_iter().for_each(|warning| self.events.warn(format!("Talos on {name} says: {warning}")));
    }
}
