//! Deletions that no client has asked for.

use talos_cloud_emulator_world::MachineId;

use crate::Oci;
use crate::compute::Instance;
use crate::store::Phase;

impl Oci {
    /// Terminates the instance that is this machine, if there is one, as someone at the console might.
    pub fn delete_machine(&self, machine: MachineId) {
        self.with(|tenancy| {
            let found = tenancy.store.live::<Instance>().find(|instance| instance.machine == machine);
            if let Some(id) = found.map(|instance| instance.head.id.clone()) {
                tenancy.store.set_phase(&id, Phase::Deleting);
                tenancy.store.set_phase(&id, Phase::Deleted);
            }
        });
    }
}
