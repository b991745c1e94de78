//! Resources of every kind: what they have in common.

pub mod endpoints;
mod lookup;
mod table;
mod tags;

use std::any::Any;
use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::endpoints::{Create, Nothing, Update};
pub use self::table::Store;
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
