//! What the cluster's controllers make for Services and volumes. It is never declared, only deleted with the cluster.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use super::read_all;
use crate::account::{Account, found};
use crate::arm::{Record, types};
use crate::tags::{self, purpose};

/// The cloud controller's tag on an address, with the cluster's name as the controller was told it.
const ADDRESS_OF: &str = "k8s-azure-cluster-name";
/// The disk driver's tag on its disks and snapshots, whichever cluster it serves.
const MADE_BY: (&str, &str) = ("k8s-azure-created-by", "kubernetes-azure-dd");

#[async_trait]
pub trait Workload: Send + Sync + 'static {
    const KIND: &'static str;
    const LIFETIME: Lifetime;

    async fn list(account: &Account) -> Result<Vec<Found<Record>>>;
}

pub struct ServiceBalancer;

#[async_trait]
impl Workload for ServiceBalancer {
    const KIND: &'static str = "Service load balancer";
    const LIFETIME: Lifetime = Lifetime::Spawned;

    async fn list(account: &Account) -> Result<Vec<Found<Record>>> {
        marked(account, types::BALANCER, None).await
    }
}

pub struct ServiceAddress;

#[async_trait]
impl Workload for ServiceAddress {
    const KIND: &'static str = "Service address";
    const LIFETIME: Lifetime = Lifetime::Unwatched;

    async fn list(account: &Account) -> Result<Vec<Found<Record>>> {
        let in_group = account.group.all(types::PUBLIC_IP);
        let (here, elsewhere) = futures::try_join!(account.arm.records(&in_group), addresses_elsewhere(account))?;
        let judge = |record: Record| {
            let was_made_by_us = record.tags.get(ADDRESS_OF).map(|cluster| cluster == account.settings.prefix);
            match (account.is_marked(&record, None), was_made_by_us) {
                // A controller tags another cluster's address as its own once a Service selects it.
                (true, Some(false)) | (false, Some(true)) => Some(unproven(record)),
                (true, _) => Some(found(record)),
                (false, _) => None,
            }
        };
        Ok(here.into_iter().chain(elsewhere).filter_map(judge).collect())
    }
}

/// An annotation puts a Service's address into another resource group.
async fn addresses_elsewhere(account: &Account) -> Result<Vec<Record>> {
    let (everything, filter) =
        (account.group.subscription().join("resources"), format!("resourceType eq '{}'", types::PUBLIC_IP));
    let mut all: Vec<Record> = account.arm.list(&everything, &[("$filter", &filter)]).await?.unwrap_or_default();
    all.retain(|it| account.owns(it) && it.tags.get(ADDRESS_OF).is_some() && !it.id.is_within(&account.group));
    // That list goes on showing what has been deleted.
    read_all(all.iter().map(|record| account.arm.get(&record.id)).collect()).await
}

pub struct Volume;

#[async_trait]
impl Workload for Volume {
    const KIND: &'static str = "volume";
    const LIFETIME: Lifetime = Lifetime::Data;

    async fn list(account: &Account) -> Result<Vec<Found<Record>>> {
        marked(account, types::DISK, Some(purpose::VOLUME)).await
    }
}

/// The disks of the user's own storage classes, and snapshots. Nothing on them says which cluster they were made for.
pub struct UnmarkedStorage;

#[async_trait]
impl Workload for UnmarkedStorage {
    const KIND: &'static str = "disk or snapshot";
    const LIFETIME: Lifetime = Lifetime::Unwatched;

    async fn list(account: &Account) -> Result<Vec<Found<Record>>> {
        let (mut all, disks) = (account.contents().await?, account.group.all(types::DISK));
        let is_volume = |it: &Record| it.id.is_within(&disks) && it.tags.get(tags::PURPOSE) == Some(purpose::VOLUME);
        all.retain(|record| record.tags.get(MADE_BY.0) == Some(MADE_BY.1) && !is_volume(record));
        Ok(all.into_iter().map(unproven).collect())
    }
}

async fn marked(account: &Account, resource_type: &str, purpose: Option<&str>) -> Result<Vec<Found<Record>>> {
    let all = account.members(resource_type).await?;
    Ok(all.into_iter().filter(|record| account.is_marked(record, purpose)).map(found).collect())
}

fn unproven(record: Record) -> Found<Record> {
    Found::new(record.name(), None, record)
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
        W::list(&self.0).await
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
