//! One list for every step that waits, so that polling costs the same for one node as for hundreds.

use std::collections::BTreeMap;

use talos_cloud_core::{Pace, Result};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::client::Ocid;

/// The shortest time from one list to the next, in polls.
const GAP: usize = 4;
/// A longer list has more pages, and is read less often.
const ENTRIES_PER_POLL: usize = 50;

/// There is no background task: whoever holds the lock asks for all.
pub struct Roster<T>(Mutex<List<T>>);

/// By instance.
pub type Entries<T> = BTreeMap<Ocid, T>;

struct List<T> {
    asked: Option<Instant>,
    entries: Entries<T>,
}

impl<T: Clone> Roster<T> {
    pub fn new() -> Self {
        Self(Mutex::new(List { asked: None, entries: Entries::new() }))
    }

    /// What `pick` finds in a list that was asked for after this call began.
    pub async fn next<R>(
        &self,
        pace: Pace,
        read: impl Future<Output = Result<Entries<T>>>,
        pick: impl FnOnce(&Entries<T>) -> R,
    ) -> Result<R> {
        let began = Instant::now();
        Ok(pick(&renewed(self.0.lock().await, began, pace, read).await?.entries))
    }

    /// For entries that never change, so that any list that has one will do.
    pub async fn get(
        &self,
        pace: Pace,
        read: impl Future<Output = Result<Entries<T>>>,
        instance: &Ocid,
    ) -> Result<Option<T>> {
        let began = Instant::now();
        let mut list = self.0.lock().await;
        if !list.entries.contains_key(instance) {
            list = renewed(list, began, pace, read).await?;
        }
        Ok(list.entries.get(instance).cloned())
    }
}

async fn renewed<T>(
    mut list: MutexGuard<'_, List<T>>,
    since: Instant,
    pace: Pace,
    read: impl Future<Output = Result<Entries<T>>>,
) -> Result<MutexGuard<'_, List<T>>> {
    let gap = pace.poll * GAP.max(list.entries.len() / ENTRIES_PER_POLL) as u32;
    match list.asked {
        Some(asked) if asked > since => return Ok(list),
        Some(asked) => tokio::time::sleep_until(asked + gap).await,
        None => {}
    }
    let asked = Some(Instant::now());
    *list = List { asked, entries: read.await? };
    Ok(list)
}
