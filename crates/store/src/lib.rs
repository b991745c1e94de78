//! Keeps state on a disk or in a bucket, under a lock.
//!
//! A store holds entries, `GROUP/NAME/`. Each has a `state.json`, a `lock`, and the states that were set aside.

mod bucket;
mod document;
mod entry;
mod folder;
mod holder;
mod keys;
mod lease;
mod location;
mod locked;
mod moving;
mod rekey;
mod scratch;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use talos_cloud_core::{Environment, Event, Events, Result};

use crate::bucket::Remote;
pub use crate::entry::Entry;
use crate::keys::Keys;
use crate::location::Address;
pub use crate::location::Location;
pub use crate::locked::Locked;
pub use crate::moving::Moved;
pub use crate::rekey::{Rekey, Rekeyed};

/// Where state is kept, and the keys that open it. Several clusters and fleets may share one.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    keys: Keys,
    events: Events,
}

#[derive(Clone)]
enum Backend {
    Folder(PathBuf),
    Bucket(Arc<Remote>),
}

#[warn(missing_docs)]
impl Store {
    /// A folder, whose state is not encrypted unless it is given keys.
    pub fn in_folder(root: impl Into<PathBuf>) -> Self {
        Self { backend: Backend::Folder(root.into()), keys: Keys::default(), events: Events::default() }
    }

    /// A folder, `s3://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`, with any keys in `TALOS_CLOUD_STATE_KEY`.
    ///
    /// It dials nothing. A bucket needs a key, and credentials in the environment, once it is used.
    pub fn open(location: impl AsRef<Path>, environment: &Environment) -> Result<Self> {
        let location = location.as_ref();
        let backend = match Address::parse(&location.to_string_lossy())? {
            Some(address) => Backend::Bucket(Arc::new(Remote::new(address, environment)?)),
            None => Backend::Folder(location.to_owned()),
        };
        Ok(Self { backend, keys: Keys::of(environment)?, events: Events::default() })
    }

    /// Adds the age keys in a file, as `age-keygen` writes it.
    pub fn with_key_file(mut self, file: impl AsRef<Path>) -> Result<Self> {
        self.keys.add_file(file.as_ref())?;
        Ok(self)
    }

    /// Takes another store's keys in place of its own, as the target of a move may.
    #[must_use]
    pub fn with_keys_of(mut self, other: &Self) -> Self {
        self.keys.clone_from(&other.keys);
        self
    }

    /// Hears of waits for a lock. A cluster's own go to the cluster's listener.
    #[must_use]
    pub fn with_listener(mut self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.events = Events::new(listener);
        self
    }

    /// Writes a new age key to a file that does not exist yet, and returns its public key.
    pub fn create_key_file(file: impl AsRef<Path>) -> Result<String> {
        keys::create_file(file.as_ref())
    }

    /// Its folder, or its prefix in a bucket.
    pub fn location(&self) -> Location {
        match &self.backend {
            Backend::Folder(root) => Location::folder(root),
            Backend::Bucket(remote) => remote.location(),
        }
    }

    /// Waits a few seconds at most, until the locks of dropped runs are given up.
    ///
    /// Call it before the program ends. A lock in a bucket would otherwise last until its lease ends.
    pub async fn settle(&self) {
        if let Backend::Bucket(remote) = &self.backend {
            remote.settle().await;
        }
    }

    /// One document with a lock of its own: a cluster's is in the group named after its provider.
    #[doc(hidden)]
    pub fn entry(&self, group: &str, name: &str) -> Entry {
        Entry::new(self.clone(), format!("{group}/{name}"))
    }

    /// Every entry that holds a state, or one that was set aside.
    async fn entries(&self) -> Result<Vec<Entry>> {
        let files = self.list("", 3).await?;
        let split = files.iter().filter_map(|file| file.rsplit_once('/'));
        let names: BTreeSet<_> = split.filter(|(_, file)| entry::holds_state(file)).map(|(name, _)| name).collect();
        Ok(names.into_iter().map(|name| Entry::new(self.clone(), name.to_owned())).collect())
    }

    /// The paths of the files that are just `depth` levels below `under`, starting there.
    async fn list(&self, under: &str, depth: usize) -> Result<Vec<String>> {
        match &self.backend {
            Backend::Folder(root) => folder::list(&root.join(under), depth),
            Backend::Bucket(remote) => {
                let files = remote.bucket()?.list(under).await?;
                Ok(files.into_iter().filter(|file| file.split('/').count() == depth).collect())
            }
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.location()).finish()
    }
}
