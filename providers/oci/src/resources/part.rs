//! One driver for every kind that is made by one request and mended by another.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, ErrorClass, Found, Progress, Resource, Result};

use super::{gone, steps};
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record};
use crate::tags::Tags;

#[async_trait]
pub trait Part: Entity {
    const KIND: &'static str;
    type Spec: Send + Sync + 'static;

    /// The request that creates it, less the compartment and the tags.
    fn request(name: &str, spec: &Self::Spec) -> Value;

    /// What to change, or why that cannot be done.
    fn drift(&self, _spec: &Self::Spec) -> Result<Option<Mend>> {
        Ok(None)
    }

    async fn list(account: &Account) -> Result<Vec<Found<Record<Self>>>> {
        account.list().await
    }

    async fn prepare(_account: &Account, _progress: &Progress) -> Result<()> {
        Ok(())
    }

    /// What keeps it from being deleted.
    async fn occupants(_account: &Account, _id: &Ocid) -> Vec<String> {
        Vec::new()
    }
}

pub struct Mend {
    pub what: &'static str,
    pub request: Value,
}

pub struct Parts<T>(Arc<Account>, PhantomData<T>);

impl<T> Parts<T> {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self(account.clone(), PhantomData))
    }
}

#[async_trait]
impl<T: Part> Resource for Parts<T> {
    const KIND: &'static str = T::KIND;
    type Spec = T::Spec;
    type State = Record<T>;

    async fn list(&self) -> Result<Vec<Found<Record<T>>>> {
        T::list(&self.0).await
    }

    fn diff(&self, spec: &T::Spec, record: &Record<T>) -> Diff {
        match record.drift(spec) {
            Ok(mend) => steps([upkeep(record, &self.0.tags), mend.map(|mend| mend.what.to_owned())]),
            Err(error) => Diff::Refuse(error),
        }
    }

    async fn create(&self, name: &str, spec: &T::Spec, progress: &Progress) -> Result<Record<T>> {
        T::prepare(&self.0, progress).await?;
        let record = self.0.create(&self.0.tags_for(name), T::request(name, spec)).await?;
        self.0.client.settle(record, progress).await
    }

    async fn update(&self, spec: &T::Spec, record: &Record<T>, progress: &Progress) -> Result<Record<T>> {
        let record = self.0.ready(record, progress).await?;
        if matches!(self.diff(spec, &record), Diff::Same) {
            return Ok(record);
        }
        let change = |now: &Record<T>| {
            let request = now.drift(spec).ok().flatten().map_or_else(|| json!({}), |mend| mend.request);
            now.tags.lacking(&self.0.tags).into_iter().fold(request, |request, tags| tags.on(request))
        };
        self.0.client.settle(self.0.update(&record.id, change).await?, progress).await
    }

    async fn delete(&self, record: &Record<T>, progress: &Progress) -> Result<()> {
        match self.0.delete(record, progress).await {
            Err(error) if error.class() == ErrorClass::Refused => match T::occupants(&self.0, &record.id).await {
                occupants if occupants.is_empty() => Err(error),
                occupants => Err(error.followed_by(format_args!("it holds {}", occupants.join(", ")))),
            },
            outcome => outcome,
        }
    }
}

/// What any resource may need: a wait, or tags.
pub fn upkeep<T>(record: &Record<T>, tags: &Tags) -> Option<String> {
    match record.life() {
        Life::Changing => Some(format!("wait while {}", record.status())),
        Life::Failed | Life::Going | Life::Gone => Some(format!("make it again, as {}", record.status())),
        Life::Ready | Life::Stopped => record.tags.lacking(tags).map(|_| "set its tags".to_owned()),
    }
}

impl Account {
    /// Waits until it can be changed. One that never will be is deleted, to be made again.
    pub async fn ready<T: Entity>(&self, record: &Record<T>, progress: &Progress) -> Result<Record<T>> {
        let record = self.client.settle(record.clone(), progress).await?;
        if record.life() == Life::Ready {
            return Ok(record);
        }
        self.delete(&record, progress).await?;
        Err(gone())
    }
}
