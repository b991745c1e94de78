//! A close look at one node that runs: what it is, and how that differs from the file.

use std::collections::BTreeSet;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, Result, Secret, TalosVersion};
use talos_cloud_talos::{Component, Effect, FieldChange, MachineConfig};
use talos_cloud_talos_api::{Client, EtcdStatus, Extensions, MachineStage};

use super::look::{Facts, facts};
use super::planner::{ConfigWork, Etcd};
use crate::blueprint::Blueprint;

pub(crate) struct Examined {
    pub client: Client,
    pub facts: Facts,
    pub version: TalosVersion,
    pub boot_id: String,
    pub extensions: Extensions,
    pub config: Secret,
    etcd: Option<EtcdStatus>,
    /// What Talos asks the kubelet of a control plane to run.
    pub static_pods: Vec<serde_json::Value>,
}

/// How a node differs from the file.
pub(crate) struct Comparison {
    pub live: MachineConfig,
    /// The file's config.
    pub wanted: MachineConfig,
    /// The file's config, less the upgrades of Kubernetes, which must wait their turn.
    pub next: MachineConfig,
    /// From `live` to `next`, each with its effect.
    pub changes: Vec<(FieldChange, Effect)>,
    pub work: Option<ConfigWork>,
    pub needs_upgrade: bool,
    pub old_components: BTreeSet<Component>,
}

pub(crate) async fn examine(client: Client, role: Role) -> Result<Examined> {
    use MachineStage::{Installing, Rebooting, Resetting, ShuttingDown, Upgrading};
    let (facts, boot_id, extensions, config) =
        futures::try_join!(facts(&client, None), client.boot_id(), client.extensions(), client.machine_config())?;
    match facts.status.stage {
        // From Talos 1.13 it answers meanwhile, with the version and extensions of the image that it was started from.
        Installing => return Err(Error::transient(facts.ailment(role).unwrap_or_default())),
        stage @ (Rebooting | Resetting | ShuttingDown | Upgrading) => {
            return Err(Error::transient(format!("it is {stage}")));
        }
        _ => {}
    }
    let version = facts.version.parse()?;
    // A sick etcd has no status, and the rest is still worth having.
    let etcd = async { Ok(if facts.etcd_runs() { client.etcd_status().await.ok() } else { None }) };
    let static_pods = async { if role == Role::ControlPlane { client.static_pods().await } else { Ok(Vec::new()) } };
    let (etcd, static_pods) = futures::try_join!(etcd, static_pods)?;
    Ok(Examined { client, facts, version, boot_id, extensions, config, etcd, static_pods })
}

impl Examined {
    pub fn etcd(&self) -> Etcd {
        let Some(service) = self.facts.service("etcd") else { return Etcd::Starting };
        match (service.state.as_str(), &self.etcd) {
            ("Running", Some(status)) if !status.errors.is_empty() && status.leader != 0 => Etcd::Alarmed,
            ("Running", Some(status)) if service.healthy && status.leader != 0 && !status.is_learner => {
                Etcd::Healthy(status.member_id)
            }
            ("Running" | "Stopping", _) => Etcd::Unsure,
            _ if self.facts.etcd_gave_up() => Etcd::GaveUp,
            // One that keeps crashing is started again for ever, and never counts as failed.
            _ if service.detail.contains("going to restart") => Etcd::Stopped,
            ("Failed" | "Finished" | "Skipped", _) => Etcd::Stopped,
            _ => Etcd::Starting,
        }
    }

    pub fn ailment(&self, role: Role) -> Option<String> {
        let alarm = self.etcd.as_ref().and_then(|status| status.errors.first());
        alarm
            .map(|alarm| format!("etcd says: {} (see `talosctl etcd alarm`)", alarm.trim()))
            .or_else(|| self.facts.ailment(role))
    }

    /// Asks Talos too, with a dry run, if the config is about to change.
    pub async fn compare(&self, blueprint: &Blueprint, wanted: MachineConfig) -> Result<Comparison> {
        // The parser's message may quote the config.
        let live =
            MachineConfig::parse("its config", self.config.expose(), &blueprint.versions.talos).map_err(|_| {
                Error::refused(format!(
                    "its config has fields that the file's Talos {} lacks",
                    blueprint.versions.talos
                ))
                .with_hint("check `talos.version`, or take them out with `talosctl edit machineconfig`")
            })?;
        let is_old = |&component: &Component| {
            live.version_of(component).zip(wanted.version_of(component)).is_some_and(|(is, wanted)| is < wanted)
        };
        let old_components: BTreeSet<_> = Component::ALL.into_iter().filter(is_old).collect();
        let mut next = wanted.clone();
        for &component in &old_components {
            next.set_image(component, live.image(component).unwrap_or_default());
        }
        let has_other_image = match (&self.extensions.schematic, blueprint.schematic_of(&wanted)) {
            _ if blueprint.accepts_installer(&live, &wanted) => false,
            (Some(is), Some(wanted)) => *is != wanted,
            // An upgrade would leave no trace in such a config, and be made again.
            _ if blueprint.inheritance.is_some() && live.installer().is_empty() => false,
            _ => live.installer() != wanted.installer(),
        };
        let needs_upgrade = has_other_image || self.version != blueprint.versions.talos;
        if needs_upgrade {
            // The upgrade records its own installer.
            next.set_installer(live.installer());
        }
        blueprint.inheritance.iter().for_each(|record| next.defer_to(&live, &record.optional_names));

        if live.is_on_a_detour() {
            next = live.clone();
            next.end_detour(&wanted);
            let (changes, work) = (Vec::new(), Some(ConfigWork::Detour));
            return Ok(Comparison { live, wanted, next, changes, work, needs_upgrade, old_components });
        }
        let changes = live.changes_to(&next).into_iter().map(|change| (next.effect_of(&change), change));
        let changes: Vec<_> = changes.map(|(effect, change)| (change, effect)).collect();
        let work = match changes.iter().map(|(_, effect)| *effect).max() {
            None => None,
            Some(Effect::Names) => Some(ConfigWork::Names),
            Some(Effect::InPlace) if needs_upgrade || !self.client.needs_reboot_for(&next.to_yaml()?).await? => {
                Some(ConfigWork::InPlace)
            }
            Some(_) => Some(ConfigWork::Reboot),
        };
        Ok(Comparison { live, wanted, next, changes, work, needs_upgrade, old_components })
    }
}
