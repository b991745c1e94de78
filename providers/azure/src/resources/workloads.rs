//! What the cluster's controllers make for Services and volumes. It is never declared, only deleted with the cluster.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use crate::account::{Account, found};
use crate::arm::{Record, types};
use crate::tags::purpose;

pub trait Workload: Send + Sync + 'static {
    const KIND: &'static str;
    const TYPE: &'static str;
    const PURPOSE: Option<&'static str> = None;
    const LIFETIME: Lifetime = Lifetime::Machine;
}

pub struct ServiceBalancer;

impl Workload for ServiceBalancer {
    const KIND: &'static str = "Service load balancer";
    const TYPE: &'static str = types::BALANCER;
}

pub struct ServiceAddress;

impl Workload for ServiceAddress {
    const KIND: &'static str = "Service address";
    const TYPE: &'static str = types::PUBLIC_IP;
}

pub struct Volume;

impl Workload for Volume {
    const KIND: &'static str = "volume";
    const TYPE: &'static str = types::DISK;
    const PURPOSE: Option<&'static str> = Some(purpose::VOLUME);
    const LIFETIME: Lifetime = Lifetime::Data;
}

pub struct Workloads<W>(Arc<Account>, PhantomData<W>);

impl<W> Workloads<W> {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self(account.clone(), PhantomData))
    }
}

#[async_trait]
impl<W: Workload> Resource for Workloads<W> {
    const KIND: &'static str = W::KIND;
    const LIFETIME: Lifetime = W::LIFETIME;
    type Spec = ();
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        let all = self.0.arm.records(&self.0.group.all(W::TYPE)).await?;
        Ok(all.into_iter().filter(|record| self.0.is_marked(record, W::PURPOSE)).map(found).collect())
    }

    fn diff(&self, (): &(), _: &Record) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Record> {
        Err(Error::permanent("only the cluster's controllers make these"))
    }

    async fn update(&self, (): &(), record: &Record, _: &Progress) -> Result<Record> {
        Ok(record.clone())
    }

    /// The controllers say in tags what each is for.
    fn loss(&self, record: &Record) -> String {
        let user = record.tags.get("kubernetes.io-created-for-pvc-name").or(record.tags.get("k8s-azure-service"));
        user.map(|user| format!("of {user}")).unwrap_or_default()
    }

    async fn delete(&self, record: &Record, progress: &Progress) -> Result<()> {
        self.0.remove(record, progress).await
    }
}
