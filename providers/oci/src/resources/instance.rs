//! The nodes' instances.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use super::launch::{Launches, Order, Size};
use super::part::upkeep;
use super::roster::{Entries, Roster};
use super::vnic::Vnic;
use super::{gone, steps};
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};
use crate::pools::{PoolSettings, SubnetKind};
use crate::tags::{self, Tags};

pub struct Instances {
    pub(super) account: Arc<Account>,
    pub(super) launches: Launches,
    roster: Roster<Record<Instance>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub availability_domain: String,
    pub shape: String,
    pub shape_config: Option<Size>,
    #[serde(default)]
    pub metadata: Birth,
}

/// What was decided for good when the instance was launched. Its metadata keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Birth {
    /// Where the node reaches the Kubernetes API.
    #[serde(rename = "talos-cloud-endpoint")]
    pub endpoint: Option<Ipv4Addr>,
    #[serde(rename = "talos-cloud-endpoint-kind")]
    pub endpoint_kind: EndpointKind,
    #[serde(rename = "talos-cloud-subnet-kind")]
    pub subnet_kind: SubnetKind,
    /// OCI does not show it on the instance. Metadata holds only text.
    #[serde(rename = "talos-cloud-boot-volume-gb")]
    pub boot_volume_gb: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndpointKind {
    #[default]
    LoadBalancer,
    ControlPlane,
}

impl Entity for Instance {
    const COLLECTION: &'static str = "instances";
}

#[derive(Clone)]
pub struct Node {
    pub instance: Record<Instance>,
    /// Its primary one, once that is attached.
    pub vnic: Option<Record<Vnic>>,
}

impl Node {
    pub fn is_control_plane(&self) -> bool {
        self.instance.tags.get(tags::ROLE) == Some(&Role::ControlPlane.to_string())
    }

    pub fn private_address(&self) -> Option<Ipv4Addr> {
        self.vnic.as_ref()?.private_ip
    }

    pub fn public_addresses(&self) -> Vec<IpAddr> {
        let vnic = self.vnic.as_ref().filter(|_| self.instance.metadata.subnet_kind == SubnetKind::Public);
        let ipv6 = vnic.into_iter().flat_map(|vnic| vnic.ipv6_addresses.iter().min()).map(|address| (*address).into());
        vnic.and_then(|vnic| vnic.public_ip).map(IpAddr::from).into_iter().chain(ipv6).collect()
    }

    fn missing_groups<'a>(&self, spec: &'a InstanceSpec) -> Vec<&'a Ocid> {
        let is_missing = |group: &&Ocid| self.vnic.as_ref().is_some_and(|vnic| !vnic.nsg_ids.contains(group));
        spec.security_groups.iter().filter(is_missing).collect()
    }
}

#[derive(Clone)]
pub struct InstanceSpec {
    pub pool: PoolSettings,
    pub tags: Tags,
    pub security_groups: Vec<Ocid>,
    /// Only for an instance that is missing, so that one that exists depends on no image.
    pub order: Option<Order>,
}

impl Instances {
    pub fn new(account: &Arc<Account>) -> Self {
        Self { account: account.clone(), launches: Launches::new(), roster: Roster::new() }
    }

    /// Waits until it has stopped changing and has its addresses. `None` means that it is gone.
    pub(super) async fn settle(&self, mut instance: Record<Instance>, progress: &Progress) -> Result<Option<Node>> {
        let needs_public_ip = instance.life() == Life::Changing && instance.metadata.subnet_kind == SubnetKind::Public;
        // A new one is often missing from the first list. After that, it is asked for by its id.
        let mut may_be_unlisted = true;
        while matches!(instance.life(), Life::Changing | Life::Going) {
            progress.note(instance.status());
            let is_first = std::mem::take(&mut may_be_unlisted);
            instance = match self.listed(|all| all.get(&instance.id).cloned()).await? {
                Some(now) => now,
                None if is_first => instance,
                None => {
                    let look = self.account.client.get(Service::Core, &[Instance::COLLECTION, instance.id.as_str()]);
                    let look = look.settling(instance.life() == Life::Changing);
                    let Some(now) = look.optional().await? else { return Ok(None) };
                    now
                }
            };
        }
        let mut pauses = self.account.client.pauses();
        while instance.life().is_alive() {
            let node = self.with_vnic(instance).await?;
            if node.vnic.as_ref().is_some_and(|vnic| vnic.public_ip.is_some() || !needs_public_ip) {
                return Ok(Some(node));
            }
            progress.note("waiting for its addresses");
            pauses.next().await;
            let Some(now) = self.account.client.look_for_new(&node.instance.id).await? else { break };
            instance = now;
        }
        Ok(None)
    }

    /// What `pick` finds in the next list, which has the terminated ones too.
    async fn listed<R>(&self, pick: impl FnOnce(&Entries<Record<Instance>>) -> R) -> Result<R> {
        let read = async { Ok(self.account.namesakes().await?.into_iter().map(|it| (it.id.clone(), it)).collect()) };
        self.roster.next(self.account.client.pace, read, pick).await
    }

    async fn with_vnic(&self, instance: Record<Instance>) -> Result<Node> {
        Ok(Node { vnic: self.account.vnics.of(&self.account, &instance).await?, instance })
    }

    async fn complete(&self, found: Found<Record<Instance>>) -> Result<Found<Node>> {
        Ok(Found::new(found.name, found.owner, self.with_vnic(found.state).await?))
    }
}

#[async_trait]
impl Resource for Instances {
    const KIND: &'static str = "instance";
    const LIFETIME: Lifetime = Lifetime::Machine;
    /// Throttling can keep the last of a hundred waiting for minutes.
    const PATIENCE: u32 = 2;
    type Spec = InstanceSpec;
    type State = Node;

    async fn list(&self) -> Result<Vec<Found<Node>>> {
        try_join_all(self.account.list().await?.into_iter().map(|found| self.complete(found))).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Node>>> {
        let is_it = |it: &&Record<Instance>| it.tags.get(tags::NAME) == Some(name) && it.life() != Life::Gone;
        let marked = self.listed(|all| self.account.marked(all.values().filter(is_it).cloned())).await?;
        let Some(found) = marked.into_iter().next() else { return Ok(None) };
        self.complete(found).await.map(Some)
    }

    fn diff(&self, spec: &InstanceSpec, node: &Node) -> Diff {
        let life = node.instance.life();
        steps([
            upkeep(&node.instance, &spec.tags),
            (life == Life::Ready && node.vnic.is_none()).then(|| "wait for its addresses".to_owned()),
            (!node.missing_groups(spec).is_empty()).then(|| "join its security groups".to_owned()),
            (life == Life::Stopped).then(|| "start it".to_owned()),
        ])
    }

    async fn create(&self, name: &str, spec: &InstanceSpec, progress: &Progress) -> Result<Node> {
        let vanished = || Error::permanent("it was terminated during this run").with_hint("run `up` again");
        self.launch(name, spec, spec.order.as_ref().ok_or_else(vanished)?, progress).await
    }

    async fn update(&self, spec: &InstanceSpec, node: &Node, progress: &Progress) -> Result<Node> {
        let account = &self.account;
        let mut node = self.settle(node.instance.clone(), progress).await?.ok_or_else(gone)?;
        if node.instance.tags.lacking(&spec.tags).is_some() {
            node.instance = account.retag(&node.instance, &spec.tags).await?;
        }
        let missing = node.missing_groups(spec);
        if let Some(vnic) = node.vnic.as_mut().filter(|_| !missing.is_empty()) {
            let join = |now: &Record<Vnic>| json!({"nsgIds": now.nsg_ids.iter().chain(missing).collect::<Vec<_>>()});
            *vnic = account.update(&vnic.id, join).await?;
            account.vnics.remember(&node.instance, vnic).await;
        }
        if node.instance.life() == Life::Stopped {
            let start = account.client.post(Service::Core, &[Instance::COLLECTION, node.instance.id.as_str()]);
            node.instance = start.query("action", "START").read().await?;
        }
        Ok(node)
    }

    async fn delete(&self, node: &Node, progress: &Progress) -> Result<()> {
        let id = &node.instance.id;
        if node.instance.life().is_alive() {
            let terminate = self.account.client.delete(Service::Core, &[Instance::COLLECTION, id.as_str()]);
            terminate.query("preserveBootVolume", false).ensure_going::<Instance>(id).await?;
        }
        // A list that lags may lack an instance that is still there.
        loop {
            let listed = self.listed(|all| all.get(id).cloned()).await?;
            let now = if listed.is_some() { listed } else { self.account.client.look(id).await? };
            match now.filter(|now| now.life() != Life::Gone) {
                Some(now) => progress.note(now.status()),
                None => return Ok(()),
            }
        }
    }
}
