//! Services' load balancers and security groups, and how to tell whose they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde::Deserialize;
use talos_cloud_core::{ClusterId, Found, Result};

use super::Workload;
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service, is_forbidden};
use crate::resources::instance::Instance;
use crate::resources::load_balancer::LoadBalancer;
use crate::resources::network::{Subnet, Vcn};
use crate::resources::security_group::Group;
use crate::settings::Settings;
use crate::tags::{self, Tags};

/// The cloud controller's tag on a Service's security group, which gets none of the configured ones.
const SERVICE_UID: &str = "ServiceUid";
const UID_LENGTH: usize = 36;

/// Where the cluster's controllers may have left things.
pub struct Traces {
    pub(super) account: Arc<Account>,
    /// The existing subnet that Services' balancers go to, which other clusters may use too.
    shared_subnet: Option<Ocid>,
    is_blind_to_classic: AtomicBool,
}

impl Traces {
    pub fn new(account: &Arc<Account>, settings: &Settings) -> Self {
        let shared_subnet = settings.subnets.as_ref().map(|subnets| subnets.load_balancer.clone());
        Self { account: account.clone(), shared_subnet, is_blind_to_classic: AtomicBool::new(false) }
    }

    pub fn blind_spot(&self) -> Option<String> {
        let remark = "the user may not list classic load balancers, so those of Services stay and are billed";
        self.is_blind_to_classic.load(Ordering::Relaxed).then(|| remark.to_owned())
    }

    /// Everything of a kind in the compartment, whoever's it is.
    async fn everyones<T: Entity>(&self, wanted: impl Fn(&Tags) -> bool) -> Result<Vec<Record<T>>> {
        let list = self.account.client.get(T::SERVICE, &[T::COLLECTION]).compartment(&self.account.compartment);
        let mut all = match list.tagged::<T>(wanted).await {
            Err(error) if T::SERVICE == Service::ClassicBalancer && is_forbidden(&error) => {
                self.is_blind_to_classic.store(true, Ordering::Relaxed);
                Vec::new()
            }
            all => all?,
        };
        all.retain(|record| record.life() != Life::Gone);
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all.dedup_by(|a, b| a.id == b.id);
        Ok(all)
    }

    /// The ids of what `up` made of a kind.
    async fn own<T: Entity>(&self) -> Result<Vec<Ocid>> {
        let marked = self.account.list::<T>().await?.into_iter();
        Ok(marked.filter(|found| self.is_us(found.owner.as_ref())).map(|found| found.state.id).collect())
    }

    fn is_us(&self, owner: Option<&ClusterId>) -> bool {
        owner == Some(&self.account.owner.id)
    }

    /// Those of `all` that are the cluster's, or may be.
    async fn judge<T: Balancer>(&self, all: &[Record<T>]) -> Result<Vec<Found<Record<T>>>> {
        // A Service's own tags replace the cluster's.
        let is_untagged = |it: &Record<T>| it.tags.get(tags::CLUSTER).is_none() && service_uid(it).is_some();
        let (own_subnets, instances) = match all.iter().any(is_untagged) {
            true => futures::try_join!(self.own::<Subnet>(), self.everyones::<Instance>(|_| true))?,
            false => Default::default(),
        };
        // Any other instance may be a node of a cluster that borrows the subnet.
        let is_alone = instances.iter().all(|instance| self.is_us(instance.tags.owner().as_ref()));
        let judge = |record: &Record<T>| {
            let is_in = |subnets: &[Ocid]| record.subnets().iter().any(|subnet| subnets.contains(subnet));
            let owner = match is_untagged(record) {
                true if is_in(&own_subnets) => is_alone.then(|| self.account.owner.id.clone()),
                true if is_in(self.shared_subnet.as_slice()) => None,
                false if self.is_marked(&record.tags) => record.tags.owner(),
                _ => return None,
            };
            Some(Found::new(record.display_name.clone(), owner, record.clone()))
        };
        Ok(all.iter().filter_map(judge).collect())
    }

    fn is_marked(&self, marks: &Tags) -> bool {
        self.account.is_namesake(marks) && marks.get(tags::ROLE) == Some(tags::WORKLOAD)
    }

    /// The UID of each Service that has such a balancer, and whether that goes with the cluster.
    async fn services<T: Balancer>(&self) -> Result<Vec<(String, bool)>> {
        let all = self.everyones::<T>(|_| true).await?;
        let mut going = self.judge(&all).await?;
        going.retain(|found| self.is_us(found.owner.as_ref()) && !found.state.is_protected());
        let service = |record: &Record<T>| {
            Some((service_uid(record)?.to_owned(), going.iter().any(|found| found.state.id == record.id)))
        };
        Ok(all.iter().filter_map(service).collect())
    }
}

/// The controller ends a balancer's name with it.
fn service_uid<T>(balancer: &Record<T>) -> Option<&str> {
    let uid = balancer.display_name.get(balancer.display_name.len().checked_sub(UID_LENGTH)?..)?;
    let is_hex = uid.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    (is_hex && uid.split('-').map(str::len).eq([8, 4, 4, 4, 12])).then_some(uid)
}

trait Balancer: Workload {
    fn subnets(&self) -> &[Ocid];
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    subnet_id: Option<Ocid>,
}

impl Entity for Network {
    const SERVICE: Service = LoadBalancer::SERVICE;
    const COLLECTION: &'static str = LoadBalancer::COLLECTION;
}

impl Balancer for Network {
    fn subnets(&self) -> &[Ocid] {
        self.subnet_id.as_slice()
    }
}

#[async_trait]
impl Workload for Network {
    const KIND: &'static str = "service load balancer";

    async fn list(traces: &Traces) -> Result<Vec<Found<Record<Self>>>> {
        traces.judge(&traces.everyones(|_| true).await?).await
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Classic {
    subnet_ids: Vec<Ocid>,
    is_delete_protection_enabled: bool,
}

impl Entity for Classic {
    const SERVICE: Service = Service::ClassicBalancer;
    const COLLECTION: &'static str = "loadBalancers";
}

impl Balancer for Classic {
    fn subnets(&self) -> &[Ocid] {
        &self.subnet_ids
    }
}

#[async_trait]
impl Workload for Classic {
    const KIND: &'static str = "classic service load balancer";

    async fn list(traces: &Traces) -> Result<Vec<Found<Record<Self>>>> {
        traces.judge(&traces.everyones(|_| true).await?).await
    }

    fn is_protected(&self) -> bool {
        self.is_delete_protection_enabled
    }
}

pub type ServiceGroup = Group;

#[async_trait]
impl Workload for ServiceGroup {
    const KIND: &'static str = "service security group";

    async fn list(traces: &Traces) -> Result<Vec<Found<Record<Self>>>> {
        let groups = traces.everyones::<Self>(|marks| marks.get(SERVICE_UID).is_some()).await?;
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let (network, classic, own_vcns) =
            futures::try_join!(traces.services::<Network>(), traces.services::<Classic>(), traces.own::<Vcn>())?;
        let is_ours = |group: &Record<Self>| match network
            .iter()
            .chain(&classic)
            .find(|(uid, _)| group.tags.get(SERVICE_UID) == Some(uid))
        {
            Some((_, balancer_goes)) => *balancer_goes,
            None => traces.is_us(group.tags.owner().as_ref()) || own_vcns.contains(&group.vcn_id),
        };
        let owner = Some(&traces.account.owner.id);
        let found = |state: Record<Self>| Found::new(state.display_name.clone(), owner.cloned(), state);
        Ok(groups.into_iter().filter(is_ours).map(found).collect())
    }

    /// In an existing VCN only its balancer shows whose it is, and that must be deleted first.
    async fn claim(account: &Account, group: &Record<Self>) -> Result<()> {
        let marks = Tags::default().of_cluster(&account.owner).with(tags::ROLE, tags::WORKLOAD);
        if group.life() == Life::Ready && group.tags.lacking(&marks).is_some() {
            account.retag(group, &marks).await?;
        }
        Ok(())
    }
}
