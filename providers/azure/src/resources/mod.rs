//! The drivers of everything that belongs to one cluster.

pub mod access;
pub mod balancer;
pub mod group;
pub mod interface;
pub mod launch;
pub mod machine;
pub mod network;
pub mod part;
pub mod scale_set;
pub mod security;
pub mod steps;
pub mod workloads;

use futures::{StreamExt, TryStreamExt, stream};
use talos_cloud_core::Result;

/// Azure's bucket of reads holds 250, and other clients share it.
const READS_AT_ONCE: usize = 16;

/// Runs many reads, a few at a time, and keeps what they find.
async fn read_all<T>(reads: Vec<impl Future<Output = Result<Option<T>>>>) -> Result<Vec<T>> {
    let found: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
