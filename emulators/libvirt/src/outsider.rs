//! Deletions that no client has asked for.

use talos_cloud_emulator_world::MachineId;

use crate::Libvirt;

impl Libvirt {
    /// Destroys and undefines the running domain that is this machine, if there is one. Its volumes stay.
    pub fn delete_machine(&self, machine: MachineId) {
        let mut host = self.host();
        let name = host.domains.running().find(|(_, live)| live.machine == machine).map(|(it, _)| it.name.clone());
        if let Some(name) = name {
            host.domains.0.remove(&name);
            host.nvram.remove(&name);
            host.settle();
        }
    }
}
