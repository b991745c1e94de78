//! The ways in which a boot ends, and what each leaves for the next.

use std::time::Duration;

use talos_cloud_emulator_world::{Machine, Running};
use tokio::time::{sleep, timeout};

use super::{Node, Stage};
use crate::etcd::membership;
use crate::fleet::lock;
use crate::kubelet;
use crate::storage::install::Installation;
use crate::storage::{self, EPHEMERAL, ETCD, STATE, upgrade};

/// Lets the reply to the call that asked for the end get out.
const SHUTDOWN: Duration = Duration::from_millis(300);
/// How long the machine is silent before it boots again.
const FIRMWARE: Duration = Duration::from_millis(300);
const HANDOVER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) enum Ending {
    Reboot,
    Installed(Installation),
    Upgrade { installer: Running, drains: bool },
    Reset(Reset),
}

#[derive(Clone)]
pub(crate) struct Reset {
    pub graceful: bool,
    /// Otherwise the machine stays off.
    pub reboot: bool,
    pub wipes_system_disk: bool,
    /// With none, the whole system disk goes.
    pub partitions: Vec<String>,
    pub user_disks: Vec<String>,
}

impl Node {
    /// As on a real node, a sequence that has begun keeps others out.
    pub fn end(&self, ending: Ending) {
        let stage = match ending {
            Ending::Reboot | Ending::Installed(_) | Ending::Upgrade { drains: false, .. } => Stage::Rebooting,
            Ending::Upgrade { .. } => Stage::Upgrading,
            Ending::Reset(_) => Stage::Resetting,
        };
        if self.ending.set(ending).is_ok() {
            self.update(|state| state.stage = stage);
        }
    }

    /// Waits for [`Node::end`], and does what needs the node's services.
    pub(super) async fn wind_down(&self) -> Ending {
        let mut ending = self.ending.wait().await.clone();
        if let Err(error) = self.prepare_for(&ending).await {
            tracing::warn!(node = self.machine.name, "the sequence failed, and the node only reboots: {error:#}");
            ending = Ending::Reboot;
        }
        // etcd does this when it is told to stop, and here it is killed.
        if let Some(config) = self.config() {
            timeout(HANDOVER, membership::forfeit_leadership(self, &config)).await.ok();
        }
        sleep(SHUTDOWN).await;
        ending
    }

    async fn prepare_for(&self, ending: &Ending) -> anyhow::Result<()> {
        match ending {
            Ending::Upgrade { drains: true, .. } => kubelet::drain(self).await,
            Ending::Reset(Reset { graceful: true, .. }) => {
                if let Err(error) = kubelet::drain(self).await {
                    tracing::debug!(node = self.machine.name, "draining: {error:#}");
                }
                let may_be_member = self.read(|state| {
                    state.services.get("etcd").is_some_and(|(etcd, _)| ["Running", "Failed"].contains(&etcd.state))
                });
                match self.config().filter(|_| may_be_member && lock(&self.storage.saved).etcd.is_some()) {
                    Some(config) => membership::leave(self, &config).await,
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// Call it once the node's programs have exited.
    pub async fn carry_out(&self, ending: Ending) {
        match ending {
            Ending::Reboot => sleep(FIRMWARE).await,
            Ending::Upgrade { installer, .. } => {
                if let Err(error) = upgrade::run(self, installer) {
                    tracing::warn!(node = self.machine.name, "the upgrade failed: {error:#}");
                }
                sleep(FIRMWARE).await;
            }
            Ending::Installed(Installation { disk, talos }) => {
                self.storage.wipe_disk(&disk);
                let mut saved = lock(&self.storage.saved);
                saved.iso = saved.image.replace(talos.clone());
                self.boot_next(talos, Some(&disk));
            }
            Ending::Reset(reset) => self.reset(reset).await,
        }
    }

    async fn reset(&self, reset: Reset) {
        let wipes = |label: &str| {
            reset.wipes_system_disk && (reset.partitions.is_empty() || reset.partitions.iter().any(|it| it == label))
        };
        if reset.graceful || wipes(EPHEMERAL) {
            self.storage.wipe_ephemeral(&self.machine).await;
        }
        if wipes(ETCD) {
            self.storage.wipe_etcd().await;
        }
        if wipes(STATE) {
            self.storage.wipe_state();
        }
        reset.user_disks.iter().for_each(|path| self.storage.wipe_disk(path));
        if let Some(disk) = storage::system_disk(&self.machine).filter(|_| wipes("EFI")) {
            self.storage.wipe_disk(&disk.path);
            let iso = lock(&self.storage.saved).iso.take();
            self.boot_next(iso.unwrap_or(Running::Other), None);
        }
        if !reset.reboot {
            self.world().kill(self.machine.id);
        }
    }

    fn boot_next(&self, running: Running, system_disk: Option<&str>) {
        let Some(mut machine) = self.world().machine(self.machine.id) else { return };
        for disk in &mut machine.disks {
            disk.system = system_disk == Some(&disk.path);
        }
        self.world().upsert_machine(Machine { running, ..machine });
    }
}
