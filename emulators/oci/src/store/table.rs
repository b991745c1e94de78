//! Where resources are kept. Nothing is ever removed, so no id comes back.

use std::any::{Any, TypeId};
use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;

use super::{AnyEntry, Entry, Head, Kind, Ocid, Phase, new_etag};

/// Oldest first.
#[derive(Default)]
pub struct Store {
    entries: IndexMap<Ocid, Box<dyn AnyEntry>>,
    by_kind: HashMap<TypeId, Vec<usize>>,
    /// By the parent that they came with.
    children: HashMap<Ocid, Vec<usize>>,
    changed: BTreeSet<usize>,
}

impl Store {
    pub fn insert<K: Kind>(&mut self, head: Head, body: K) -> Ocid {
        let (id, parent) = (head.id.clone(), head.parent.clone());
        let (index, replaced) = self.entries.insert_full(id.clone(), Box::new(Entry { head, body }));
        if replaced.is_none() {
            self.by_kind.entry(TypeId::of::<K>()).or_default().push(index);
        }
        if let Some(parent) = parent {
            self.children.entry(parent).or_default().push(index);
        }
        self.changed.insert(index);
        id
    }

    pub fn get<K: Kind>(&self, id: &str) -> Option<&Entry<K>> {
        (self.entries.get(id)?.as_ref() as &dyn Any).downcast_ref()
    }

    /// Gives the resource a new etag.
    pub fn edit<K: Kind, T>(&mut self, id: &str, edit: impl FnOnce(&mut Entry<K>) -> T) -> Option<T> {
        let (index, _, entry) = self.entries.get_full_mut(id)?;
        let entry: &mut Entry<K> = (entry.as_mut() as &mut dyn Any).downcast_mut()?;
        self.changed.insert(index);
        entry.head.etag = new_etag();
        Some(edit(entry))
    }

    pub fn head(&self, id: &str) -> Option<&Head> {
        self.entries.get(id).map(|entry| entry.head())
    }

    /// A number for a new resource's name.
    pub fn next_number(&self) -> usize {
        self.entries.len() + 1
    }

    pub fn everything(&self) -> impl Iterator<Item = &dyn AnyEntry> {
        self.entries.values().map(Box::as_ref)
    }

    pub fn all<K: Kind>(&self) -> impl Iterator<Item = &Entry<K>> {
        let indexes = self.by_kind.get(&TypeId::of::<K>()).into_iter().flatten();
        indexes.filter_map(|&index| (self.entries[index].as_ref() as &dyn Any).downcast_ref())
    }

    pub fn live<K: Kind>(&self) -> impl Iterator<Item = &Entry<K>> {
        self.all().filter(|entry| entry.head.is_live())
    }

    /// Moves a resource to `phase`, and with it those that came with it, unless they are further on.
    pub fn set_phase(&mut self, id: &str, phase: Phase) {
        for index in self.children.get(id).into_iter().flatten().copied().chain(self.entries.get_index_of(id)) {
            let head = self.entries[index].head_mut();
            let follows = head.parent.as_deref() == Some(id) && head.phase < phase && phase < Phase::Gone;
            if head.id == id || follows {
                (head.phase, head.etag) = (phase, new_etag());
                self.changed.insert(index);
            }
        }
    }

    /// What has changed since the last call.
    pub fn take_changes(&mut self) -> Vec<Ocid> {
        std::mem::take(&mut self.changed).into_iter().map(|index| self.entries[index].head().id.clone()).collect()
    }
}
