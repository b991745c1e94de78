//! The servers that this run has made or deleted, which Hetzner's lists may be slow to reflect.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::api::{Id, Server};

#[derive(Default)]
pub struct Recent(Mutex<Record>);

#[derive(Default)]
struct Record {
    /// Made, and in no list so far.
    unlisted: BTreeSet<Id>,
    /// With the private addresses that each had. An id is never used again.
    deleted: BTreeMap<Id, Vec<Ipv4Addr>>,
}

impl Recent {
    pub fn note_made(&self, server: &Server) {
        self.record().unlisted.insert(server.id);
    }

    pub fn note_deleted(&self, server: &Server) {
        let mut record = self.record();
        record.unlisted.remove(&server.id);
        record.deleted.insert(server.id, server.private_net.iter().filter_map(|link| link.ip).collect());
    }

    /// The servers that were made, and that neither this list nor an earlier one has.
    pub fn unlisted(&self, listed: impl Iterator<Item = Id>) -> Vec<Id> {
        let mut record = self.record();
        listed.for_each(|id| _ = record.unlisted.remove(&id));
        record.unlisted.iter().copied().collect()
    }

    pub fn is_deleted(&self, server: Id) -> bool {
        self.record().deleted.contains_key(&server)
    }

    pub fn has_released(&self, address: Ipv4Addr) -> bool {
        self.record().deleted.values().any(|addresses| addresses.contains(&address))
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
