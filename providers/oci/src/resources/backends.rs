//! The control planes behind the load balancer. Each set changes in one request, however many they are.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use talos_cloud_core::{Diff, Found, NodeName, Progress, Resource, Result};

use super::load_balancer::{LoadBalancer, PORTS, backend_set};
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};

pub struct Backends(pub Arc<Account>);

pub struct BackendsSpec {
    pub balancer: Ocid,
    pub control_planes: BTreeMap<NodeName, IpAddr>,
}

impl BackendsSpec {
    fn is_met_in(&self, set: &str, balancer: &LoadBalancer) -> bool {
        balancer.backend_sets.get(set).is_some_and(|set| {
            let actual: BTreeSet<_> = set.backends.iter().filter_map(|backend| backend.ip_address).collect();
            !set.is_preserve_source && actual == self.control_planes.values().copied().collect()
        })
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
        let is_met = PORTS.iter().all(|(set, _)| spec.is_met_in(set, balancer));
        if is_met && balancer.id == spec.balancer && balancer.life() == Life::Ready {
            return Diff::Same;
        }
        let nodes: Vec<_> = spec.control_planes.keys().map(NodeName::as_str).collect();
        Diff::Update(format!("forward to {}", nodes.join(", ")))
    }

    async fn create(&self, _: &str, spec: &BackendsSpec, progress: &Progress) -> Result<Self::State> {
        let account = &self.0;
        let mut balancer = account.idle_balancer(&spec.balancer, progress).await?;
        for (set, port) in PORTS {
            if spec.is_met_in(set, &balancer) {
                continue;
            }
            progress.note(format!("forwarding port {port}"));
            let mut body = backend_set(port);
            let backend = |(name, address)| json!({"name": name, "ipAddress": address, "port": port});
            body["backends"] = spec.control_planes.iter().map(backend).collect();
            let path = [LoadBalancer::COLLECTION, spec.balancer.as_str(), "backendSets", set];
            let change = account.client.put(Service::LoadBalancer, &path).json(body);
            balancer = account.change_balancer(&spec.balancer, change, progress).await?;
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
