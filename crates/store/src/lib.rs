//! Keeps state on a disk or in a bucket, under a lock.

mod folder;

use std::path::PathBuf;

pub use folder::{Entry, Locked};

/// Where state is kept. Several clusters and fleets may share one.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn in_folder(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// One document with a lock of its own: a cluster's is in the group named after its provider.
    pub fn entry(&self, group: &str, name: &str) -> Entry {
        Entry::in_folder(self.root.join(group).join(name))
    }
}
