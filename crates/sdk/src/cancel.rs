use talos_cloud_core::{Error, ErrorClass, Result};
use tokio_util::sync::CancellationToken;

/// Stops the runs that were given it, from any task or thread. Its clones are the same switch.
///
/// A run ends at once with [`ErrorClass::Cancelled`] and gives up its lock. The next one finishes the job.
#[derive(Clone, Debug, Default)]
pub struct Cancel(CancellationToken);

impl Cancel {
    /// Stops what runs, and whatever would start later.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    pub(crate) async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.0.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(Error::new(ErrorClass::Cancelled, "the run was cancelled")))
    }
}
