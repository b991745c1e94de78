//! What the cluster's controllers made. It is only ever deleted.

mod services;

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

pub use self::services::{Classic, Network, ServiceGroup, Traces};
use super::instance::Instance;
use crate::account::Account;
use crate::client::{Entity, Record};
use crate::tags;

#[async_trait]
pub trait Workload: Entity {
    const KIND: &'static str;
    const LIFETIME: Lifetime = Lifetime::Unwatched;

    async fn list(traces: &Traces) -> Result<Vec<Found<Record<Self>>>>;

    fn is_protected(&self) -> bool {
        false
    }

    async fn claim(_account: &Account, _record: &Record<Self>) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Deserialize)]
pub struct Volume {}

impl Entity for Volume {
    const COLLECTION: &'static str = "volumes";
}

#[async_trait]
impl Workload for Volume {
    const KIND: &'static str = "volume";
    const LIFETIME: Lifetime = Lifetime::Data;

    async fn list(Traces { account, .. }: &Traces) -> Result<Vec<Found<Record<Self>>>> {
        let made = account.all::<Self>().await?.into_iter();
        let made = made.filter(|record| record.tags.get(tags::ROLE) == Some(tags::WORKLOAD));
        let mut made: Vec<_> =
            made.map(|state| Found::new(state.display_name.clone(), state.tags.owner(), state)).collect();
        // Volumes pass to the next cluster of the name, but not from one that still runs.
        let is_ours = |found: &Found<Record<Self>>| found.owner.as_ref() == Some(&account.owner.id);
        if !made.iter().all(is_ours) {
            let running = account.list::<Instance>().await?;
            made.retain(|found| is_ours(found) || running.iter().all(|instance| instance.owner != found.owner));
        }
        Ok(made)
    }
}

pub struct Workloads<T>(Arc<Traces>, PhantomData<T>);

impl<T> Workloads<T> {
    pub fn new(traces: &Arc<Traces>) -> Arc<Self> {
        Arc::new(Self(traces.clone(), PhantomData))
    }
}

#[async_trait]
impl<T: Workload> Resource for Workloads<T> {
    const KIND: &'static str = T::KIND;
    const LIFETIME: Lifetime = T::LIFETIME;
    type Spec = ();
    type State = Record<T>;

    async fn list(&self) -> Result<Vec<Found<Record<T>>>> {
        T::list(&self.0).await
    }

    fn diff(&self, (): &(), _: &Record<T>) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Record<T>> {
        Err(Error::permanent("only Kubernetes makes these"))
    }

    async fn update(&self, (): &(), record: &Record<T>, _: &Progress) -> Result<Record<T>> {
        Ok(record.clone())
    }

    fn needed_by(&self, record: &Record<T>) -> Option<String> {
        record.is_protected().then(|| "it is protected from deletion".to_owned())
    }

    async fn claim(&self, record: &Record<T>) -> Result<()> {
        T::claim(&self.0.account, record).await
    }

    async fn delete(&self, record: &Record<T>, progress: &Progress) -> Result<()> {
        self.0.account.delete(record, progress).await
    }
}
