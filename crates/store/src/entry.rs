//! One state in a store, and reading it.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use talos_cloud_core::{ErrorClass, Events, Result};

use crate::document::{Document, Standing};
use crate::{Backend, Location, Locked, Store, folder};

pub(crate) const STATE: &str = "state.json";
/// The state as it was when it moved away.
pub(crate) const MOVED: &str = "moved.json";

/// A cluster's or a fleet's place in a [`Store`].
#[derive(Clone, Debug)]
pub struct Entry {
    pub(crate) store: Store,
    /// `GROUP/NAME`.
    pub(crate) name: String,
}

impl Entry {
    pub(crate) fn new(store: Store, name: String) -> Self {
        Self { store, name }
    }

    /// Tells these of waits for its lock, in place of the store's listener.
    #[must_use]
    pub fn with_events(mut self, events: Events) -> Self {
        self.store.events = events;
        self
    }

    /// Of its state file.
    pub fn location(&self) -> Location {
        self.location_of(STATE)
    }

    /// `None` only if there is no state. One that cannot be read is an error, so that it is never replaced.
    ///
    /// The error is [`ErrorClass::Refused`] only if the content itself is at fault.
    pub async fn load<T: DeserializeOwned + Serialize>(&self) -> Result<Option<T>> {
        self.document(STATE).await?.state(&self.location())
    }

    /// The same without dialling, so `None` for a remote store.
    pub fn load_offline<T: DeserializeOwned + Serialize>(&self) -> Result<Option<T>> {
        let location = self.location();
        let bytes = location.path().map(folder::read).transpose()?.flatten();
        self.decode(STATE, bytes.as_deref())?.state(&location)
    }

    /// Takes the lock. In a bucket, that may wait for the lease of a run that was killed.
    ///
    /// With a wrong key, or a state that has moved, nothing is written. A damaged state can be locked, but not saved.
    pub async fn lock(&self) -> Result<Locked> {
        match self.document(STATE).await {
            Ok(document) => document.check_is_here(&self.location())?,
            Err(error) if error.class() == ErrorClass::Refused => {}
            Err(error) => return Err(error),
        }
        Locked::take(self).await
    }

    pub(crate) fn key_of(&self, file: &str) -> String {
        format!("{}/{file}", self.name)
    }

    pub(crate) fn location_of(&self, file: &str) -> Location {
        self.store.location().join(&self.key_of(file))
    }

    pub(crate) async fn read(&self, file: &str) -> Result<Option<Bytes>> {
        match &self.store.backend {
            Backend::Folder(root) => folder::read(&root.join(self.key_of(file))),
            Backend::Bucket(remote) => {
                self.store.keys.require(&remote.location())?;
                Ok(remote.bucket()?.read(&self.key_of(file)).await?.map(|object| object.bytes))
            }
        }
    }

    /// A missing file is a vacant document.
    pub(crate) async fn document(&self, file: &str) -> Result<Document> {
        self.decode(file, self.read(file).await?.as_deref())
    }

    pub(crate) fn decode(&self, file: &str, bytes: Option<&[u8]>) -> Result<Document> {
        match bytes {
            Some(bytes) => Document::decode(bytes, &self.store.keys, &self.location_of(file)),
            None => Ok(Document::empty(Standing::Vacant)),
        }
    }

    /// The files that hold states, by name, each of which must be readable.
    pub(crate) async fn documents(&self, is_wanted: fn(&str) -> bool) -> Result<Vec<(String, Document)>> {
        let mut documents = Vec::new();
        for file in self.store.list(&self.name, 1).await?.into_iter().filter(|file| is_wanted(file)) {
            let document = self.document(&file).await?;
            documents.push((file, document));
        }
        Ok(documents)
    }
}

/// The state of a cluster that was deleted.
pub(crate) fn is_retired(file: &str) -> bool {
    file.starts_with("deleted-") && file.ends_with(".json")
}

pub(crate) fn holds_state(file: &str) -> bool {
    file == STATE || file == MOVED || is_retired(file)
}
