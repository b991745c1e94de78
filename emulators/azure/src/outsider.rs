//! Deletions that no client has asked for.

use talos_cloud_emulator_world::MachineId;

use crate::mirror::hosts;
use crate::{Azure, resources};

impl Azure {
    /// Deletes this machine, if it is one of Azure's, as someone at the portal might.
    pub fn delete_machine(&self, machine: MachineId) {
        self.with(|arm| {
            let found = hosts(&arm.store).find(|host| host.id == machine).map(|host| host.machine.id.clone());
            if let Some(id) = found {
                resources::discard(arm, &id);
            }
        });
    }
}
