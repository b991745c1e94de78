//! Deletions that no client has asked for.

use talos_cloud_emulator_world::MachineId;

use crate::Hetzner;

impl Hetzner {
    /// Deletes the server that is this machine, if there is one, as someone at the console might.
    pub fn delete_machine(&self, MachineId(id): MachineId) {
        self.cloud.with(|project| {
            if project.servers.get(id).is_ok() {
                project.remove_server(id);
            }
        });
    }
}
