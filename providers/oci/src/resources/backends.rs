//! The control planes behind the load balancer. Each set changes in one request, however many they are.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use talos_cloud_core::{Diff, Found, NodeName, Progress, Resource, Result};

use super::load_balancer::{Backend, LoadBalancer, PORTS, backend_set};
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};

const WITHDRAWAL_ATTEMPTS: usize = 6;

pub struct Backends(pub Arc<Account>);

pub struct BackendsSpec {
    pub balancer: Ocid,
    pub control_planes: BTreeMap<NodeName, IpAddr>,
}

impl BackendsSpec {
    fn is_met_in(&self, (set, port): (&str, u16), balancer: &LoadBalancer) -> bool {
        balancer.backend_sets.get(set).is_some_and(|set| {
            let actual: BTreeSet<_> = set.backends.iter().filter_map(|backend| backend.ip_address).collect();
            let serves = |backend: &Backend| backend.port == port && !backend.is_drain && !backend.is_offline;
            let is_checked = set.health_checker.protocol == "TCP" && set.health_checker.port == port;
            !set.is_preserve_source
                && is_checked
                && set.backends.iter().all(serves)
                && actual == self.control_planes.values().copied().collect()
        })
    }
}

impl Backends {
    /// Takes one node out of every set, and leaves the others as they are. OCI may name a backend by itself, so it is
    /// known by its address too, while its instance tells that.
    pub async fn withdraw(
        &self,
        balancer: &Ocid,
        node: (&NodeName, Option<IpAddr>),
        progress: &Progress,
    ) -> Result<()> {
        let mut pauses = self.0.client.pauses();
        for _ in 1..WITHDRAWAL_ATTEMPTS {
            match self.withdraw_once(balancer, node, progress).await {
                Err(error) if error.class().may_pass() => progress.note(format!("trying again: {}", error.message())),
                outcome => return outcome,
            }
            pauses.next().await;
        }
        self.withdraw_once(balancer, node, progress).await
    }

    async fn withdraw_once(
        &self,
        id: &Ocid,
        (node, address): (&NodeName, Option<IpAddr>),
        progress: &Progress,
    ) -> Result<()> {
        let balancer = self.0.idle_balancer(id, progress).await?;
        let is_own = |it: &&Backend| it.name == node.as_str() || address.is_some() && it.ip_address == address;
        for (set, port) in PORTS {
            let backends = balancer.backend_sets.get(set).into_iter().flat_map(|set| &set.backends);
            let (own, others): (Vec<_>, Vec<_>) = backends.partition(is_own);
            if !own.is_empty() {
                let others = others.into_iter().filter_map(|other| Some((other.name.as_str(), other.ip_address?)));
                self.fill(id, (set, port), others.collect(), progress).await?;
            }
        }
        Ok(())
    }

    async fn fill(
        &self,
        balancer: &Ocid,
        (set, port): (&str, u16),
        backends: Vec<(&str, IpAddr)>,
        progress: &Progress,
    ) -> Result<Record<LoadBalancer>> {
        progress.note(format!("setting the backends of port {port}"));
        let mut body = backend_set(port);
        let backend = |(name, address)| json!({"name": name, "ipAddress": address, "port": port});
        body["backends"] = backends.into_iter().map(backend).collect();
        let path = [LoadBalancer::COLLECTION, balancer.as_str(), "backendSets", set];
        let change = self.0.client.put(Service::LoadBalancer, &path).json(body);
        self.0.change_balancer(balancer, change, progress).await
    }
}

#[async_trait]
impl Resource for Backends {
    const KIND: &'static str = "backends";
    type Spec = BackendsSpec;
    type State = Record<LoadBalancer>;

    async fn list(&self) -> Result<Vec<Found<Self::State>>> {
        let mut all = self.0.list::<LoadBalancer>().await?;
        all.retain(|Found { state, .. }| {
            state.life().is_alive() && state.backend_sets.values().any(|set| !set.backends.is_empty())
        });
        Ok(all)
    }

    fn diff(&self, spec: &BackendsSpec, balancer: &Self::State) -> Diff {
        let is_met = PORTS.into_iter().all(|set| spec.is_met_in(set, balancer));
        if is_met && balancer.id == spec.balancer && balancer.life() == Life::Ready {
            return Diff::Same;
        }
        let nodes: Vec<_> = spec.control_planes.keys().map(NodeName::as_str).collect();
        Diff::Update(format!("forward to {}", nodes.join(", ")))
    }

    async fn create(&self, _: &str, spec: &BackendsSpec, progress: &Progress) -> Result<Self::State> {
        let mut balancer = self.0.idle_balancer(&spec.balancer, progress).await?;
        for set in PORTS {
            if !spec.is_met_in(set, &balancer) {
                let backends = spec.control_planes.iter().map(|(name, address)| (name.as_str(), *address)).collect();
                balancer = self.fill(&spec.balancer, set, backends, progress).await?;
            }
        }
        Ok(balancer)
    }

    async fn update(&self, spec: &BackendsSpec, _: &Self::State, progress: &Progress) -> Result<Self::State> {
        self.create("", spec, progress).await
    }

    /// They go with their balancer, which is always deleted next.
    async fn delete(&self, _: &Self::State, _: &Progress) -> Result<()> {
        Ok(())
    }
}
