//! Writing an entry, under its lock.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::Serialize;
use talos_cloud_core::{ClusterId, Error, Result};
use tokio::sync::Mutex;

use crate::bucket::{Bucket, Slot};
use crate::document::{Document, Standing};
use crate::entry::STATE;
use crate::folder::{self, LockedFolder};
use crate::lease::Lease;
use crate::scratch::Scratch;
use crate::{Backend, Entry, Location};

/// The last holder's writes that may still arrive are few, and each has to win a race.
const FENCE_ATTEMPTS: usize = 5;

/// The right to write an [`Entry`]. Dropping it gives the lock up, in a bucket by a task in the background.
pub struct Locked {
    pub(crate) entry: Entry,
    hold: Hold,
    /// The state file as last read or written.
    stored: Mutex<Result<Document>>,
}

enum Hold {
    Folder(LockedFolder),
    Bucket(Box<Leased>),
}

struct Leased {
    bucket: Arc<Bucket>,
    lease: Lease,
    state: Mutex<Slot>,
    scratch: OnceLock<Result<Scratch>>,
}

impl Locked {
    pub(crate) async fn take(entry: &Entry) -> Result<Self> {
        let (hold, stored) = match &entry.store.backend {
            Backend::Folder(root) => {
                (Hold::Folder(LockedFolder::take(root.join(&entry.name))?), entry.document(STATE).await)
            }
            Backend::Bucket(remote) => {
                let bucket = remote.bucket()?;
                let lease = Lease::take(remote, entry.key_of("lock"), &entry.store.events).await?;
                let (state, stored) = fence(entry, &bucket, &lease).await?;
                let leased = Leased { bucket, lease, state: Mutex::new(state), scratch: OnceLock::new() };
                (Hold::Bucket(Box::new(leased)), stored)
            }
        };
        Ok(Self { entry: entry.clone(), hold, stored: Mutex::new(stored) })
    }

    /// Runs `work`, and stops it with an error as soon as the lock may be another's.
    pub async fn while_held<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let work = Box::pin(work);
        match &self.hold {
            Hold::Folder(_) => work.await,
            Hold::Bucket(leased) => leased.lease.guard(work).await,
        }
    }

    /// Gives the lock up, and returns once the next run can take it.
    pub async fn release(self) {
        if let Hold::Bucket(leased) = self.hold {
            leased.lease.release().await;
        }
    }

    /// Returns once the new state is stored, for the readers that the old one had.
    ///
    /// A kill, an error or a dropped future leaves the old state or the new one.
    pub async fn save<T: Serialize>(&self, state: &T) -> Result<()> {
        let location = self.entry.location();
        let fields = serde_json::to_value(state).and_then(serde_json::from_value);
        let fields =
            fields.map_err(|_| Error::permanent(format!("cannot write {location}: it is not a JSON object")))?;
        let mut document = self.stored().await?;
        document.check_is_here(&location)?;
        (document.standing, document.fields) = (Standing::Live, fields);
        self.write(STATE, document.readable_with(&self.entry.store.keys)).await
    }

    /// Sets a deleted cluster's state aside, since its etcd backups open only with those keys.
    pub async fn retire(&self, id: &ClusterId) -> Result<Location> {
        let (retired, state) = (format!("deleted-{id}.json"), self.stored().await?);
        match &self.hold {
            Hold::Folder(folder) => folder.rename(STATE, &retired)?,
            Hold::Bucket(_) => {
                let state = state.readable_with(&self.entry.store.keys);
                let mut vacancy = Document::empty(Standing::Vacant);
                vacancy.readers.clone_from(&state.readers);
                self.write(&retired, state).await?;
                self.write(STATE, vacancy).await?;
            }
        }
        Ok(self.entry.location_of(&retired))
    }

    /// A private folder for short-lived credentials. What a killed run left in its own is removed.
    pub fn scratch_folder(&self) -> Result<PathBuf> {
        let create = || Scratch::new().map_err(|cause| folder::failed("write in", &std::env::temp_dir(), &cause));
        match &self.hold {
            Hold::Folder(folder) => folder.scratch(),
            Hold::Bucket(leased) => {
                leased.scratch.get_or_init(create).as_ref().map(Scratch::path).map_err(Clone::clone)
            }
        }
    }

    pub(crate) async fn stored(&self) -> Result<Document> {
        self.stored.lock().await.clone()
    }

    pub(crate) async fn write(&self, file: &str, document: Document) -> Result<()> {
        let mut stored = self.stored.lock().await;
        let bytes = document.encode(&self.entry.location_of(file))?;
        match &self.hold {
            Hold::Folder(folder) => folder.write(file, &bytes)?,
            Hold::Bucket(leased) => leased.write(&self.entry, file, bytes).await?,
        }
        if file == STATE {
            *stored = Ok(document);
        }
        Ok(())
    }
}

impl fmt::Debug for Locked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Locked").field(&self.entry).finish()
    }
}

impl Leased {
    async fn write(&self, entry: &Entry, file: &str, bytes: Bytes) -> Result<()> {
        let is_written = if file == STATE {
            let mut slot = self.state.lock().await;
            self.lease.check()?;
            self.lease.set_settled(false);
            let is_written = slot.write(&self.bucket, bytes).await?;
            self.lease.set_settled(is_written);
            is_written
        } else {
            let key = entry.key_of(file);
            let found = self.bucket.read(&key).await?;
            self.lease.confirm(&self.bucket).await?;
            Slot::new(key, found.as_ref()).write(&self.bucket, bytes).await?
        };
        is_written.then_some(()).ok_or_else(|| written_by_another(&entry.location_of(file)))
    }
}

/// Reads the state. If an earlier holder may yet write it, writes it anew: that holder's ETag then matches nothing.
async fn fence(entry: &Entry, bucket: &Bucket, lease: &Lease) -> Result<(Slot, Result<Document>)> {
    for _ in 0..FENCE_ATTEMPTS {
        let found = bucket.read(&entry.key_of(STATE)).await?;
        // In this order, whoever takes the lock from us fences off the version that we have just read.
        lease.confirm(bucket).await?;
        let stored = entry.decode(STATE, found.as_ref().map(|object| &object.bytes[..]));
        let mut slot = Slot::new(entry.key_of(STATE), found.as_ref());
        if let Ok(document) = &stored
            && !lease.is_settled()
        {
            let bytes = document.clone().readable_with(&entry.store.keys).encode(&entry.location())?;
            if !slot.write(bucket, bytes).await? {
                continue;
            }
            lease.set_settled(true);
        }
        return Ok((slot, stored));
    }
    Err(written_by_another(&entry.location()))
}

fn written_by_another(location: &Location) -> Error {
    Error::refused(format!("{location} was not saved, because another has written it since this run read it"))
        .with_hint("run the same command again")
}
