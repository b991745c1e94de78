//! Changes who can read a state. No other write does.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use serde::Serialize;
use talos_cloud_core::{Error, Result};
use talos_cloud_snapshot::Recipients;

use crate::document::{Document, Standing};
use crate::entry::{STATE, holds_state};
use crate::{Entry, Locked, Store};

/// A change of readers. The store's own keys become readers too, unless they are removed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Rekey {
    /// The age public keys that can read it from now on.
    pub add: Vec<String>,
    /// Those that no longer can.
    pub remove: Vec<String>,
}

/// A state that was encrypted anew.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Rekeyed {
    /// `PROVIDER/NAME` for a cluster, and `fleet/NAME` for a fleet.
    pub name: String,
    /// The public keys that can read it now.
    pub readers: Vec<String>,
}

impl Store {
    /// Encrypts the state of every cluster and fleet anew. One that cannot be read stops all beforehand.
    pub async fn rekey(&self, change: &Rekey) -> Result<Vec<Rekeyed>> {
        let mut entries = Vec::new();
        for entry in self.entries().await? {
            if !matches!(entry.document(STATE).await?.standing, Standing::MovedTo(_)) {
                entries.push(entry);
            }
        }
        rekey_entries(self, &entries, change).await
    }
}

impl Entry {
    /// Encrypts its state anew, with those that were set aside.
    pub async fn rekey(&self, change: &Rekey) -> Result<Vec<Rekeyed>> {
        rekey_entries(&self.store, std::slice::from_ref(self), change).await
    }

    async fn documents_to_rekey(&self) -> Result<Vec<(String, Document)>> {
        self.document(STATE).await?.check_is_here(&self.location())?;
        self.documents(holds_state).await
    }
}

async fn rekey_entries(store: &Store, entries: &[Entry], change: &Rekey) -> Result<Vec<Rekeyed>> {
    let (mut add, remove) = (public_keys(&change.add)?, public_keys(&change.remove)?);
    if add.intersection(&remove).next().is_some() {
        return Err(Error::input("a key is both added and removed"));
    }
    if store.keys.public().all(|key| remove.contains(key)) {
        return Err(Error::input("none of the keys that were given would be able to read the state")
            .with_hint("give the key that stays with --state-key FILE, beside any that goes"));
    }
    add.extend(store.keys.public().cloned());
    if try_join_all(entries.iter().map(Entry::documents_to_rekey)).await?.iter().all(Vec::is_empty) {
        return Err(Error::refused(format!("there is no state to encrypt in {}", store.location())));
    }
    let locks = try_join_all(entries.iter().map(Entry::lock)).await?;
    let outcome = try_join_all(locks.iter().map(|lock| lock.while_held(rewrite(lock, &add, &remove)))).await;
    join_all(locks.into_iter().map(Locked::release)).await;
    outcome
}

async fn rewrite(lock: &Locked, add: &BTreeSet<String>, remove: &BTreeSet<String>) -> Result<Rekeyed> {
    let readers_of = |document: &Document| &(&document.readers | add) - remove;
    for (file, mut document) in lock.entry.documents_to_rekey().await? {
        document.readers = readers_of(&document);
        lock.write(&file, document).await?;
    }
    Ok(Rekeyed { name: lock.entry.name.clone(), readers: Vec::from_iter(readers_of(&lock.stored().await?)) })
}

/// In the one spelling that a state lists them in.
fn public_keys(keys: &[String]) -> Result<BTreeSet<String>> {
    Recipients::parse(keys)?;
    Ok(keys.iter().map(|key| key.trim().to_ascii_lowercase()).collect())
}
