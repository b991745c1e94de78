//! What every kind of resource has in common: a table, and the endpoints that only need that table.
//!
//! A new kind is a module under `resources` that implements [`Kind`], and a table in [`Project`].

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_emulator_world::Item;
use tokio::time::Instant;

use crate::PROVIDER;
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::labels::{Labels, Selector};
use crate::project::{Project, timestamp};

pub type Id = u64;

pub trait Kind: Sized + Send + 'static {
    /// The singular, as in replies and actions. The API's plural adds an `s`.
    const NAME: &'static str;
    const QUOTA: usize;
    /// Query parameters that the list matches against the field of the same name.
    const FILTERS: &'static [&'static str] = &["name"];

    fn table(project: &Project) -> &Table<Self>;
    fn table_mut(project: &mut Project) -> &mut Table<Self>;

    /// The reply's fields other than `id`, `labels` and `created`.
    fn fields(entry: &Entry<Self>, project: &Project) -> Value;

    fn render(entry: &Entry<Self>, project: &Project) -> Value {
        let mut value = Self::fields(entry, project);
        value["id"] = json!(entry.id);
        value["labels"] = json!(entry.labels);
        value["created"] = json!(entry.created);
        value
    }

    fn check_name(name: &str) -> Result<()> {
        require((1..=128).contains(&name.chars().count()), "name", "length must be between 1 and 128")
    }

    /// False for what every project has, such as system images.
    fn made_by_client(&self) -> bool {
        true
    }
}

/// Implements the two accessors of [`Kind`] for the named table of [`Project`].
macro_rules! stored_in {
    ($table:ident) => {
        fn table(project: &$crate::project::Project) -> &$crate::table::Table<Self> {
            &project.$table
        }

        fn table_mut(project: &mut $crate::project::Project) -> &mut $crate::table::Table<Self> {
            &mut project.$table
        }
    };
}
pub(crate) use stored_in;

pub struct Entry<K> {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    pub protected: bool,
    /// It was there before any client came.
    pub seeded: bool,
    created: String,
    listed_from: Instant,
    resource: K,
}

impl<K> Deref for Entry<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.resource
    }
}

impl<K> DerefMut for Entry<K> {
    fn deref_mut(&mut self) -> &mut K {
        &mut self.resource
    }
}

impl<K: Kind> Entry<K> {
    fn new(id: Id, name: String, resource: K) -> Self {
        let (labels, created, listed_from) = (Labels::default(), timestamp(), Instant::now());
        Self { id, name, labels, protected: false, seeded: false, created, listed_from, resource }
    }

    pub fn render(&self, project: &Project) -> Value {
        K::render(self, project)
    }
}

pub struct Table<K> {
    entries: BTreeMap<Id, Entry<K>>,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self { entries: BTreeMap::new() }
    }
}

impl<K: Kind> Table<K> {
    pub fn get(&self, id: Id) -> Result<&Entry<K>> {
        self.entries.get(&id).ok_or_else(|| ApiError::not_found(K::NAME, id))
    }

    pub fn get_mut(&mut self, id: Id) -> Result<&mut Entry<K>> {
        self.entries.get_mut(&id).ok_or_else(|| ApiError::not_found(K::NAME, id))
    }

    pub fn find(&self, id_or_name: &str) -> Option<&Entry<K>> {
        let by_id = id_or_name.parse().ok().and_then(|id| self.entries.get(&id));
        by_id.or_else(|| self.iter().find(|entry| entry.name == id_or_name))
    }

    /// Changes the entry if it still exists, as the end of an action does.
    pub fn edit(&mut self, id: Id, change: impl FnOnce(&mut Entry<K>)) {
        self.entries.get_mut(&id).map(change);
    }

    pub fn remove(&mut self, id: Id) {
        self.entries.remove(&id);
    }

    pub fn retain(&mut self, keep: impl Fn(&Entry<K>) -> bool) {
        self.entries.retain(|_, entry| keep(entry));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<K>> {
        self.entries.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry<K>> {
        self.entries.values_mut()
    }

    pub fn ids(&self, wanted: impl Fn(&Entry<K>) -> bool) -> Vec<Id> {
        self.iter().filter(|entry| wanted(entry)).map(|entry| entry.id).collect()
    }

    fn check_unique(&self, name: &str, except: Option<Id>) -> Result<()> {
        K::check_name(name)?;
        if self.iter().any(|entry| entry.name == name && Some(entry.id) != except) {
            return Err(ApiError::not_unique("name", format!("{} name is already used", K::NAME.replace('_', " "))));
        }
        Ok(())
    }
}

/// A [`Table`] of any kind.
pub trait AnyTable {
    fn kind(&self) -> &'static str;
    fn inventory(&self) -> Vec<Item>;
}

impl<K: Kind> AnyTable for Table<K> {
    fn kind(&self) -> &'static str {
        K::NAME
    }

    fn inventory(&self) -> Vec<Item> {
        let item = |entry: &Entry<K>| Item {
            provider: PROVIDER.to_owned(),
            kind: K::NAME.to_owned(),
            id: entry.id.to_string(),
            name: entry.name.clone(),
        };
        self.iter().filter(|entry| entry.made_by_client() && !entry.seeded).map(item).collect()
    }
}

impl Project {
    /// Whether the project may have one more `K`, called `name`.
    pub fn admit<K: Kind>(&self, name: &str) -> Result<()> {
        K::table(self).check_unique(name, None)?;
        self.check_quota::<K>(1)
    }

    pub fn check_quota<K: Kind>(&self, more: usize) -> Result<()> {
        let used = K::table(self).iter().filter(|entry| entry.made_by_client()).count();
        if used + more > self.quotas.get(K::NAME).copied().unwrap_or(K::QUOTA) {
            return Err(ApiError::limit_exceeded(K::NAME));
        }
        Ok(())
    }

    pub fn insert<K: Kind>(&mut self, name: String, labels: Labels, resource: K) -> Id {
        let id = self.next_id();
        let lag = if resource.made_by_client() { self.options.list_lag } else { Default::default() };
        let listed_from = Instant::now() + lag;
        K::table_mut(self).entries.insert(id, Entry { labels, listed_from, ..Entry::new(id, name, resource) });
        id
    }

    /// Adds something of a stranger's, which the inventory leaves out.
    pub fn insert_existing<K: Kind>(&mut self, id: Id, name: String, resource: K) {
        K::table_mut(self).entries.insert(id, Entry { seeded: true, ..Entry::new(id, name, resource) });
    }

    /// Changes what is given. New labels replace all the old ones.
    pub fn relabel<K: Kind>(&mut self, id: Id, name: Option<String>, labels: Option<Labels>) -> Result<()> {
        let table = K::table_mut(self);
        table.get(id)?;
        if let Some(name) = name {
            table.check_unique(&name, Some(id))?;
            table.get_mut(id)?.name = name;
        }
        if let Some(labels) = labels {
            table.get_mut(id)?.labels = labels;
            self.rematch_firewalls_later();
        }
        Ok(())
    }

    pub fn render<K: Kind>(&self, id: Id) -> Result<Value> {
        Ok(K::table(self).get(id)?.render(self))
    }

    /// The entry, unless an action is running on it.
    pub fn idle<K: Kind>(&self, id: Id) -> Result<&Entry<K>> {
        let entry = K::table(self).get(id)?;
        if self.actions.is_locked(id) {
            // Networks alone report a running change as a conflict.
            return Err(ApiError::outage(if K::NAME == "network" { 409 } else { 423 }));
        }
        Ok(entry)
    }

    pub fn deletable<K: Kind>(&self, id: Id) -> Result<&Entry<K>> {
        let entry = self.idle::<K>(id)?;
        if entry.protected {
            return Err(ApiError::new(423, "protected", format!("{} deletion is protected", K::NAME)));
        }
        Ok(entry)
    }
}

pub fn list<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    call.page(&format!("{}s", K::NAME), K::FILTERS, listed::<K>(project, call)?.map(|entry| entry.render(project)))
}

/// The entries that show in lists by now, and that match the call's label selector.
pub fn listed<'a, K: Kind>(
    project: &'a Project,
    call: &Call,
) -> Result<impl Iterator<Item = &'a Entry<K>> + use<'a, K>> {
    let selector = call.values("label_selector").last().filter(|text| !text.is_empty());
    let selector = selector.map(|text| Selector::try_from(text.to_owned())).transpose();
    let selector = selector.map_err(|problem| ApiError::invalid("label_selector", problem))?;
    let now = Instant::now();
    Ok(K::table(project)
        .iter()
        .filter(move |entry| entry.listed_from <= now)
        .filter(move |entry| selector.as_ref().is_none_or(|selector| selector.matches(&entry.labels))))
}

pub fn get<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    Reply::ok(json!({K::NAME: project.render::<K>(call.id)?}))
}

pub fn update<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: Option<String>,
        labels: Option<Labels>,
    }
    let Request { name, labels } = call.json()?;
    project.relabel::<K>(call.id, name, labels)?;
    get::<K>(project, call)
}

pub fn change_protection<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        delete: Option<bool>,
    }
    protect::<K>(project, call.id, call.json::<Request>()?.delete)
}

pub fn protect<K: Kind>(project: &mut Project, id: Id, wanted: Option<bool>) -> Result<Reply> {
    let entry = project.idle::<K>(id)?;
    if !entry.made_by_client() {
        return Err(ApiError::new(403, "forbidden", "insufficient permissions for this request"));
    }
    let protected = wanted.unwrap_or(entry.protected);
    project.run(Job::changing::<K>("change_protection", id, move |entry| entry.protected = protected))
}
