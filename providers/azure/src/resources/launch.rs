//! Making a machine or a scale set in the first size that Azure has room for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use talos_cloud_core::{Error, ErrorClass, Progress, Result};

use super::part::Wanted;
use crate::account::Account;
use crate::arm::{Id, Record};
use crate::tags::Tags;

#[derive(Clone, Default)]
pub struct Launches {
    /// One for each size to try.
    pub bodies: Vec<Wanted>,
    /// How many of them Azure had no room for. A retry goes on from there.
    sold_out: Arc<AtomicUsize>,
}

/// What a failed launch has left behind.
pub enum Remains {
    Nothing,
    /// It has never run, so deleting it loses nothing.
    Wreck,
    Running,
}

impl FromIterator<Wanted> for Launches {
    fn from_iter<I: IntoIterator<Item = Wanted>>(bodies: I) -> Self {
        Self { bodies: bodies.into_iter().collect(), ..Self::default() }
    }
}

impl Launches {
    pub async fn run<F: Future<Output = Result<Remains>>>(
        &self,
        account: &Account,
        id: &Id,
        tags: &Tags,
        remains: impl Fn() -> F,
        progress: &Progress,
    ) -> Result<Record> {
        let mut error = Error::permanent("it was deleted during this run").with_hint("run `up` again");
        for (index, body) in self.bodies.iter().enumerate().skip(self.sold_out.load(Ordering::Relaxed)) {
            error = match account.arm.put(id, &body.tagged(tags), progress).await {
                Ok(record) => return Ok(record),
                Err(error) => error,
            };
            match remains().await? {
                Remains::Nothing => {}
                // Left there, it would turn the next size into a resize, which Azure refuses between SCSI and NVMe.
                Remains::Wreck => account.arm.delete(id, progress).await?,
                Remains::Running => break,
            }
            if error.class() != ErrorClass::OutOfCapacity {
                break;
            }
            self.sold_out.store(index + 1, Ordering::Relaxed);
        }
        Err(error)
    }
}
