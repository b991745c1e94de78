//! One driver for every tagged resource that a single PUT makes.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use super::steps::unfinished;
use crate::account::{Account, found};
use crate::arm::{Id, Life, Record};
use crate::settings::{RegionName, Settings};
use crate::tags::Tags;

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
        account.amend(&record.id, &wanted.body, progress).await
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
        self.0.remove(record, progress).await
    }
}
