use talos_cloud_core::{Error, Progress, Result};

use super::census::Seen;
use crate::reach::Reach;
use crate::wait::retry;

/// Talos answers a reboot, an upgrade or a reset before it acts, so only another boot id shows that it has.
pub(crate) async fn await_next_boot(reach: &Reach, node: &Seen, boot_id: &str, progress: &Progress) -> Result<()> {
    let has_booted = || async {
        match async { reach.client(node.role, &node.machine).await?.boot_id().await }.await {
            Ok(id) if id != boot_id => Ok(()),
            Ok(_) => Err(Error::transient("waiting for it to go down")),
            Err(error) => Err(Error::transient(format!("rebooting: {}", error.message()))),
        }
    };
    retry(reach.pace, progress, has_booted).await
}
