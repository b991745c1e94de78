//! What the cluster's controllers made, as the tags in their configuration prove. It is only ever deleted.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use super::instance::Instance;
use super::load_balancer::LoadBalancer;
use crate::account::Account;
use crate::client::{Entity, Record};
use crate::tags;

pub trait Workload: Entity {
    const KIND: &'static str;
    const LIFETIME: Lifetime;
}

impl Workload for LoadBalancer {
    const KIND: &'static str = "service load balancer";
    const LIFETIME: Lifetime = Lifetime::Machine;
}

#[derive(Clone, Deserialize)]
pub struct Volume {}

impl Entity for Volume {
    const COLLECTION: &'static str = "volumes";
}

impl Workload for Volume {
    const KIND: &'static str = "volume";
    const LIFETIME: Lifetime = Lifetime::Data;
}

pub struct Workloads<T>(Arc<Account>, PhantomData<T>);

impl<T> Workloads<T> {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self(account.clone(), PhantomData))
    }
}

#[async_trait]
impl<T: Workload> Resource for Workloads<T> {
    const KIND: &'static str = T::KIND;
    const LIFETIME: Lifetime = T::LIFETIME;
    type Spec = ();
    type State = Record<T>;

    async fn list(&self) -> Result<Vec<Found<Record<T>>>> {
        let account = &self.0;
        let made = account.all::<T>().await?.into_iter();
        let made = made.filter(|record| record.tags.get(tags::ROLE) == Some(tags::WORKLOAD));
        let mut made: Vec<_> =
            made.map(|state| Found { name: state.display_name.clone(), owner: state.tags.owner(), state }).collect();
        // Volumes pass to the next cluster of the name, but not from one that still runs.
        let is_ours = |found: &Found<Record<T>>| found.owner.as_ref() == Some(&account.owner.id);
        if T::LIFETIME == Lifetime::Data && !made.iter().all(is_ours) {
            let running = account.list::<Instance>().await?;
            made.retain(|found| is_ours(found) || running.iter().all(|instance| instance.owner != found.owner));
        }
        Ok(made)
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

    async fn delete(&self, record: &Record<T>, progress: &Progress) -> Result<()> {
        self.0.delete(record, progress).await
    }
}
