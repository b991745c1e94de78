//! One driver for every tagged resource that a single PUT makes, and the steps that the other drivers share.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use super::read_all;
use crate::account::{Account, found, name_taken};
use crate::arm::{Id, Life, Record};
use crate::settings::{RegionName, Settings};
use crate::tags::{Tags, purpose};

#[async_trait]
pub trait Part: Send + Sync + 'static {
    const KIND: &'static str;
    const TYPE: &'static str;

    /// Every name that the file may give to one.
    fn names(settings: &Settings) -> Vec<String>;

    fn change(_wanted: &Wanted, _record: &Record) -> Diff {
        Diff::Same
    }

    async fn make(account: &Account, id: &Id, wanted: &Wanted, progress: &Progress) -> Result<Record> {
        account.arm.put(id, &wanted.tagged(&account.tags()), progress).await
    }

    /// Makes the change, or revives one that has failed.
    async fn mend(account: &Account, wanted: &Wanted, record: &Record, progress: &Progress) -> Result<Record> {
        account.arm.put(&record.id, &wanted.tagged(&record.tags), progress).await
    }
}

#[derive(Clone)]
pub struct Wanted {
    pub region: RegionName,
    /// Without location and tags.
    pub body: Value,
}

impl Wanted {
    pub fn tagged(&self, tags: &Tags) -> Value {
        let mut body = self.body.clone();
        (body["location"], body["tags"]) = (json!(self.region), json!(tags));
        body
    }

    pub fn properties(&self) -> &Value {
        &self.body["properties"]
    }
}

pub struct Parts<P>(Arc<Account>, PhantomData<P>);

impl<P> Parts<P> {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self(account.clone(), PhantomData))
    }
}

#[async_trait]
impl<P: Part> Resource for Parts<P> {
    const KIND: &'static str = P::KIND;
    type Spec = Wanted;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        Ok(self.0.observe(P::KIND, P::TYPE, P::names(&self.0.settings)).await?.into_iter().map(found).collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Record>>> {
        Ok(self.0.arm.get(&self.0.id(P::TYPE, name)).await?.map(found))
    }

    fn diff(&self, wanted: &Wanted, record: &Record) -> Diff {
        if let Some(unfinished) = unfinished(record) {
            return unfinished;
        }
        if record.location != wanted.region.as_str() {
            let error =
                Error::refused(format!("it is in {}, and the file asks for {}", record.location, wanted.region));
            return Diff::Refuse(error);
        }
        match P::change(wanted, record) {
            Diff::Same => self.0.tag_change(record),
            change => change,
        }
    }

    async fn create(&self, name: &str, wanted: &Wanted, progress: &Progress) -> Result<Record> {
        let (account, id) = (&self.0, self.0.id(P::TYPE, name));
        match account.claim(P::KIND, &id, progress).await? {
            Some(record) => Ok(record),
            None => P::make(account, &id, wanted, progress).await,
        }
    }

    async fn update(&self, wanted: &Wanted, record: &Record, progress: &Progress) -> Result<Record> {
        let account = &self.0;
        if record.life().is_passing() {
            return self.create(&record.name(), wanted, progress).await;
        }
        if record.life() == Life::Failed || !matches!(P::change(wanted, record), Diff::Same) {
            return P::mend(account, wanted, record, progress).await;
        }
        account.retag(record, progress).await
    }

    async fn delete(&self, record: &Record, progress: &Progress) -> Result<()> {
        // An interrupted run may have left its machine in mid-deletion.
        if let Some(machine) = Id::referred_by(&record.properties["virtualMachine"]) {
            self.0.arm.settled(&machine, progress).await?;
        }
        self.0.remove(record, progress).await
    }
}

/// An interrupted run can leave any resource in the middle of an operation.
pub fn unfinished(record: &Record) -> Option<Diff> {
    match record.life() {
        Life::Ready => None,
        Life::Failed => Some(Diff::Update("its last operation failed".to_owned())),
        _ => Some(Diff::Update(record.activity())),
    }
}

impl Account {
    /// What is marked with the cluster's name. Lists lag behind writes, so each name that they lack is asked for.
    pub async fn observe(&self, kind: &'static str, resource_type: &str, names: Vec<String>) -> Result<Vec<Record>> {
        let listed = self.arm.list::<Record>(&self.group.all(resource_type), &[]).await?;
        let Some(mut all) = listed else { return Ok(Vec::new()) };
        let listed: Vec<_> = all.iter().map(Record::name).collect();
        let unlisted = names.iter().filter(|name| !listed.contains(name)).map(|name| self.id(resource_type, name));
        all.extend(read_all(unlisted.map(|id| async move { self.arm.get(&id).await }).collect()).await?);
        let (marked, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|record| self.is_marked(record, Some(purpose::INFRASTRUCTURE)));
        self.saw_strangers(kind, others.iter().map(Record::name).collect());
        Ok(marked)
    }

    /// A PUT would overwrite a stranger's resource, so every create looks first. `None` means that the name is free.
    pub async fn claim(&self, kind: &str, id: &Id, progress: &Progress) -> Result<Option<Record>> {
        match self.arm.settled(id, progress).await? {
            Some(record) if !self.owns(&record) => Err(name_taken(kind, id.name())),
            record => Ok(record),
        }
    }

    /// Looks first, since the name may have passed to a stranger while the plan waited for its approval.
    pub async fn remove(&self, record: &Record, progress: &Progress) -> Result<()> {
        match self.arm.get(&record.id).await? {
            Some(now) if now.life() == Life::Deleting => self.arm.settled(&now.id, progress).await.map(drop),
            Some(now) if now.tags.owner() == record.tags.owner() => self.arm.delete(&now.id, progress).await,
            _ => Ok(()),
        }
    }

    pub fn tag_change(&self, record: &Record) -> Diff {
        if record.tags.include(&self.tags()) { Diff::Same } else { Diff::Update("tags".to_owned()) }
    }

    pub async fn retag(&self, record: &Record, progress: &Progress) -> Result<Record> {
        self.arm.tag(&record.id, "Merge", json!(self.tags()), progress).await?;
        self.reread(&record.id, progress).await
    }

    pub async fn reread(&self, id: &Id, progress: &Progress) -> Result<Record> {
        self.arm.settled(id, progress).await?.ok_or_else(vanished)
    }

    /// Revives a failed resource whose children others may have added, as a PUT without them would delete them.
    /// Azure ignores the read-only fields.
    pub async fn put_back(&self, id: &Id, progress: &Progress) -> Result<Record> {
        let whole: Value = self.arm.get_as(id, &[]).await?.ok_or_else(vanished)?;
        self.arm.put(id, &whole, progress).await
    }
}

pub fn vanished() -> Error {
    Error::transient("it has gone")
}
