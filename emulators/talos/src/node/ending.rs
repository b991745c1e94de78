//! The ways in which a boot ends, and what each leaves for the next.

use std::time::Duration;

use talos_cloud_emulator_world::{Machine, Running};
use tokio::time::sleep;

use super::{Node, Stage};
use crate::fleet::lock;
use crate::storage::install::Installation;
use crate::storage::{self, EPHEMERAL, STATE};
use crate::{etcd, kubelet};

/// Lets the reply to the call that asked for the end get out.
const SHUTDOWN: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(crate) enum Ending {
    Reboot,
    Installed(Installation),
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
        let stage = if matches!(ending, Ending::Reset(_)) { Stage::Resetting } else { Stage::Rebooting };
        if self.ending.set(ending).is_ok() {
            self.update(|state| state.stage = stage);
        }
    }

    /// Waits for [`Node::end`], and does what needs the node's services.
    pub(super) async fn wind_down(&self) -> Ending {
        let mut ending = self.ending.wait().await.clone();
        if let Ending::Reset(Reset { graceful: true, .. }) = ending {
            if let Err(error) = kubelet::cordon(self).await {
                tracing::debug!(node = self.machine.name, "cordoning: {error:#}");
            }
            if let Err(error) = etcd::leave(self).await {
                tracing::warn!(node = self.machine.name, "the reset failed, and wipes nothing: {error:#}");
                ending = Ending::Reboot;
            }
        }
        sleep(SHUTDOWN).await;
        ending
    }

    /// Call it once the node's programs have exited.
    pub async fn carry_out(&self, ending: Ending) {
        match ending {
            Ending::Reboot => {}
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
