//! Where a cluster's state is kept, and who can read it.

use talos_cloud_core::Result;
use talos_cloud_store::{Location, Locked, Moved, Rekey, Rekeyed, Store};

use crate::Cluster;

impl Cluster {
    /// Where the cluster's keys are, once it has been created.
    pub fn state_location(&self) -> Location {
        self.state_entry().location()
    }

    /// Whether it has a state, and so keys. A state that cannot be read is an error.
    pub async fn has_state(&self) -> Result<bool> {
        Ok(self.cancel.guard(self.load_state()).await?.is_some())
    }

    /// Moves its state to another store, with those of deleted clusters of its name. The old place then says so.
    ///
    /// A different state at the target is never overwritten. After a kill, the same call finishes the job.
    pub async fn move_state_to(&self, target: &Store) -> Result<Vec<Moved>> {
        self.cancel.guard(self.state_entry().move_to(target)).await
    }

    /// Encrypts its state anew, for other readers.
    pub async fn rekey_state(&self, change: &Rekey) -> Result<Vec<Rekeyed>> {
        self.cancel.guard(self.state_entry().rekey(change)).await
    }

    pub(crate) async fn lock_state(&self) -> Result<Locked> {
        self.cancel.guard(Box::pin(self.state_entry().lock())).await
    }
}
