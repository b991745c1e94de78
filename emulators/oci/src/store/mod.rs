//! Resources of every kind: what they have in common, and where they are kept.

pub mod endpoints;
mod lookup;
mod tags;

use std::any::Any;
use std::ops::{Deref, DerefMut};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::endpoints::{Create, Nothing, Update};
pub use self::tags::Tags;
use crate::random_text;
use crate::region::Region;
use crate::tenancy::{Tenancy, timestamp};

pub type Ocid = String;

/// The fields that are particular to one kind of resource, in their wire form.
pub trait Kind: Serialize + Send + Sized + 'static {
    /// As in the inventory. Without underscores it is the type in an OCID.
    const NAME: &str;
    /// The names of [`Phase::Creating`], [`Phase::Ready`], [`Phase::Deleting`] and [`Phase::Deleted`].
    const STATES: [&str; 4] = ["PROVISIONING", "AVAILABLE", "TERMINATING", "TERMINATED"];
    /// A display name may repeat and change. Any other name is unique and fixed.
    const NAME_FIELD: &str = DISPLAY_NAME;
    /// The common fields that this kind does not have.
    const OMITS: &[&str] = &[];
    /// The query parameters of its list, each of which matches the field of that name.
    const FILTERS: &[&str] = &["displayName", "lifecycleState", "vcnId"];
    const REGIONAL: bool = true;
    const STAYS_LISTED: bool = false;
    const IN_INVENTORY: bool = true;

    /// What cannot be deleted while this exists.
    fn uses(&self) -> Vec<&Ocid> {
        Vec::new()
    }

    /// Fields that are worked out when the resource is read. They replace stored ones.
    fn derived(_entry: &Entry<Self>, _tenancy: &Tenancy) -> Value {
        Value::Null
    }
}

pub const DISPLAY_NAME: &str = "displayName";
pub const UNTAGGED: &[&str] = &["freeformTags", "definedTags"];
pub const ACTIVE_STATES: [&str; 4] = ["CREATING", "ACTIVE", "DELETING", "DELETED"];
pub const ATTACHMENT_STATES: [&str; 4] = ["ATTACHING", "ATTACHED", "DETACHING", "DETACHED"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Creating,
    Ready,
    Updating,
    Failed,
    Deleting,
    /// Still listed, in its last state.
    Deleted,
    Gone,
}

#[derive(Clone)]
pub struct Head {
    pub id: Ocid,
    pub kind: &'static str,
    pub compartment: Ocid,
    pub name: String,
    pub tags: Tags,
    /// `None` is visible from every region.
    pub region: Option<Region>,
    pub phase: Phase,
    /// The resource that this one came with, and goes with.
    pub parent: Option<Ocid>,
    /// `None` for what was there before any client.
    pub made_at: Option<Instant>,
    pub time_created: String,
    pub etag: String,
}

pub struct Entry<K> {
    pub head: Head,
    pub body: K,
}

pub trait AnyEntry: Any + Send {
    fn head(&self) -> &Head;
    fn head_mut(&mut self) -> &mut Head;
    fn uses(&self) -> Vec<&Ocid>;
    fn in_inventory(&self) -> bool;
}

/// Oldest first. Nothing is ever removed, so no id comes back.
#[derive(Default)]
pub struct Store {
    entries: IndexMap<Ocid, Box<dyn AnyEntry>>,
    /// Rises with every change.
    pub revision: u64,
}

impl Store {
    pub fn insert<K: Kind>(&mut self, head: Head, body: K) -> Ocid {
        let id = head.id.clone();
        self.revision += 1;
        self.entries.insert(id.clone(), Box::new(Entry { head, body }));
        id
    }

    pub fn get<K: Kind>(&self, id: &str) -> Option<&Entry<K>> {
        (self.entries.get(id)?.as_ref() as &dyn Any).downcast_ref()
    }

    /// Gives the resource a new etag.
    pub fn edit<K: Kind, T>(&mut self, id: &str, edit: impl FnOnce(&mut Entry<K>) -> T) -> Option<T> {
        let entry: &mut Entry<K> = (self.entries.get_mut(id)?.as_mut() as &mut dyn Any).downcast_mut()?;
        self.revision += 1;
        entry.head.etag = new_etag();
        Some(edit(entry))
    }

    pub fn head(&self, id: &str) -> Option<&Head> {
        self.entries.get(id).map(|entry| entry.head())
    }

    pub fn everything(&self) -> impl Iterator<Item = &dyn AnyEntry> {
        self.entries.values().map(Box::as_ref)
    }

    pub fn all<K: Kind>(&self) -> impl Iterator<Item = &Entry<K>> {
        self.everything().filter_map(|entry| (entry as &dyn Any).downcast_ref())
    }

    pub fn live<K: Kind>(&self) -> impl Iterator<Item = &Entry<K>> {
        self.all().filter(|entry| entry.head.is_live())
    }

    /// Moves a resource to `phase`, and with it those that came with it, unless they are further on.
    pub fn set_phase(&mut self, id: &str, phase: Phase) {
        self.revision += 1;
        for head in self.entries.values_mut().map(|entry| entry.head_mut()) {
            let follows = head.parent.as_deref() == Some(id) && head.phase < phase && phase < Phase::Gone;
            if head.id == id || follows {
                (head.phase, head.etag) = (phase, new_etag());
            }
        }
    }
}

impl Head {
    /// For a resource that a client is creating.
    pub fn new<K: Kind>(compartment: &str, name: &str, region: &Region) -> Self {
        let region = K::REGIONAL.then(|| region.clone());
        let id = new_ocid(K::NAME, region.as_ref());
        let made_at = Some(Instant::now());
        Self { region, made_at, phase: Phase::Creating, ..Self::existing::<K>(&id, compartment, name) }
    }

    /// For a resource that was there before any client.
    pub fn existing<K: Kind>(id: &str, compartment: &str, name: &str) -> Self {
        Self {
            id: id.to_owned(),
            kind: K::NAME,
            compartment: compartment.to_owned(),
            name: name.to_owned(),
            tags: Tags::default(),
            region: None,
            phase: Phase::Ready,
            parent: None,
            made_at: None,
            time_created: timestamp(),
            etag: new_etag(),
        }
    }

    /// For a resource that comes and goes with this one.
    pub fn child<K: Kind>(&self, name: &str) -> Self {
        let (id, parent) = (new_ocid(K::NAME, self.region.as_ref()), Some(self.id.clone()));
        Self { id, parent, kind: K::NAME, name: name.to_owned(), tags: Tags::default(), ..self.clone() }
    }

    pub fn is_live(&self) -> bool {
        self.phase < Phase::Deleted
    }
}

impl<K: Kind> Entry<K> {
    pub fn state(&self) -> &'static str {
        let [creating, ready, deleting, deleted] = K::STATES;
        match self.head.phase {
            Phase::Creating => creating,
            Phase::Ready => ready,
            Phase::Updating => "UPDATING",
            Phase::Failed => "FAILED",
            Phase::Deleting => deleting,
            Phase::Deleted | Phase::Gone => deleted,
        }
    }

    /// Like the real services, it sends null for what is unset.
    pub fn render(&self, tenancy: &Tenancy) -> Value {
        self.summary(tenancy, &[])
    }

    /// Without some fields, as some lists show it.
    pub fn summary(&self, tenancy: &Tenancy, omits: &[&str]) -> Value {
        let common = json!({
            "id": self.head.id,
            "compartmentId": self.head.compartment,
            (K::NAME_FIELD): self.head.name,
            "lifecycleState": self.state(),
            "timeCreated": self.head.time_created,
        });
        let parts = [common, json!(self.head.tags), json!(self.body), K::derived(self, tenancy)];
        let fields =
            parts.into_iter().filter_map(|part| if let Value::Object(fields) = part { Some(fields) } else { None });
        fields.flatten().filter(|(name, _)| !K::OMITS.iter().chain(omits).any(|omitted| omitted == name)).collect()
    }
}

impl<K: Kind> AnyEntry for Entry<K> {
    fn head(&self) -> &Head {
        &self.head
    }

    fn head_mut(&mut self) -> &mut Head {
        &mut self.head
    }

    fn uses(&self) -> Vec<&Ocid> {
        self.body.uses()
    }

    fn in_inventory(&self) -> bool {
        K::IN_INVENTORY && self.head.is_live() && self.head.made_at.is_some() && self.head.parent.is_none()
    }
}

impl<K> Deref for Entry<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.body
    }
}

impl<K> DerefMut for Entry<K> {
    fn deref_mut(&mut self) -> &mut K {
        &mut self.body
    }
}

pub fn new_ocid(kind: &str, region: Option<&Region>) -> Ocid {
    let region = region.map(Region::short_name).unwrap_or_default();
    format!("ocid1.{}.oc1.{region}.aaaaaaaa{}", kind.replace('_', ""), random_text(52))
}

pub fn new_etag() -> String {
    random_text(16)
}
