//! The network load balancer in front of the control planes. It takes one change at a time, and each is waited for.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use super::part::upkeep;
use super::{KUBERNETES_PORT, TALOS_PORT, gone, steps};
use crate::account::Account;
use crate::client::{Call, Entity, Life, Ocid, Record, Service};

/// Each names a listener and its backend set.
pub const PORTS: [(&str, u16); 2] = [("kubernetes", KUBERNETES_PORT), ("talos", TALOS_PORT)];

pub struct LoadBalancers(pub Arc<Account>);

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancer {
    pub backend_sets: BTreeMap<String, BackendSet>,
    ip_addresses: Vec<Address>,
    listeners: BTreeMap<String, Listener>,
    network_security_group_ids: Vec<Ocid>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    ip_address: IpAddr,
    #[serde(default)]
    is_public: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendSet {
    pub is_preserve_source: bool,
    pub backends: Vec<Backend>,
    pub health_checker: HealthChecker,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct HealthChecker {
    pub protocol: String,
    pub port: u16,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backend {
    pub name: String,
    pub ip_address: Option<IpAddr>,
    pub port: u16,
    pub is_drain: bool,
    pub is_offline: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listener {
    default_backend_set_name: String,
    port: u16,
    is_ppv2_enabled: bool,
}

impl Entity for LoadBalancer {
    const SERVICE: Service = Service::LoadBalancer;
    const COLLECTION: &'static str = "networkLoadBalancers";
}

impl LoadBalancer {
    pub fn addresses(&self, public: bool) -> impl Iterator<Item = IpAddr> {
        self.ip_addresses.iter().filter(move |address| address.is_public == public).map(|address| address.ip_address)
    }
}

pub struct LoadBalancerSpec {
    pub subnet: Ocid,
    pub address: Ipv4Addr,
    pub security_group: Ocid,
}

enum Repair {
    AddSet(&'static str, u16),
    RemoveListener(&'static str),
    AddListener(&'static str, u16),
    JoinGroup,
}

impl Repair {
    fn all(spec: &LoadBalancerSpec, balancer: &LoadBalancer) -> impl Iterator<Item = Self> {
        let is_outside = !balancer.network_security_group_ids.contains(&spec.security_group);
        let of_ports = PORTS.into_iter().flat_map(|(name, port)| {
            let is_edited =
                |it: &Listener| it.port != port || it.default_backend_set_name != name || it.is_ppv2_enabled;
            [
                (!balancer.backend_sets.contains_key(name)).then_some(Self::AddSet(name, port)),
                balancer.listeners.get(name).is_some_and(is_edited).then_some(Self::RemoveListener(name)),
                (!balancer.listeners.contains_key(name)).then_some(Self::AddListener(name, port)),
            ]
        });
        is_outside.then_some(Self::JoinGroup).into_iter().chain(of_ports.flatten())
    }

    fn describe(&self) -> String {
        match self {
            Self::AddSet(name, _) => format!("add the backend set {name}"),
            Self::RemoveListener(name) => format!("undo changes to the listener {name}"),
            Self::AddListener(_, port) => format!("listen on port {port}"),
            Self::JoinGroup => "join its security group".to_owned(),
        }
    }
}

#[async_trait]
impl Resource for LoadBalancers {
    const KIND: &'static str = "load balancer";
    type Spec = LoadBalancerSpec;
    type State = Record<LoadBalancer>;

    async fn list(&self) -> Result<Vec<Found<Self::State>>> {
        self.0.list().await
    }

    fn diff(&self, spec: &LoadBalancerSpec, balancer: &Self::State) -> Diff {
        match upkeep(balancer, &self.0.tags) {
            Some(step) => Diff::Update(step),
            None => steps(Repair::all(spec, balancer).map(|repair| Some(repair.describe()))),
        }
    }

    async fn create(&self, name: &str, spec: &LoadBalancerSpec, progress: &Progress) -> Result<Self::State> {
        let (account, client) = (&self.0, &self.0.client);
        let by_name = |make: fn(&str, u16) -> Value| BTreeMap::from(PORTS.map(|(name, port)| (name, make(name, port))));
        let body = json!({
            "displayName": name,
            "subnetId": spec.subnet,
            "assignedPrivateIpv4": spec.address,
            "isPrivate": false,
            "isPreserveSourceDestination": false,
            "networkSecurityGroupIds": [spec.security_group],
            "backendSets": by_name(|_, port| backend_set(port)),
            "listeners": by_name(listener),
        });
        let body = account.body::<LoadBalancer>(&account.tags_for(name), body);
        let (balancer, accepted) =
            client.post(Service::LoadBalancer, &[LoadBalancer::COLLECTION]).json(body).create::<LoadBalancer>().await?;
        progress.note(balancer.status());
        client.await_work(&accepted).await?;
        client.settle(balancer, progress).await
    }

    async fn update(&self, spec: &LoadBalancerSpec, old: &Self::State, progress: &Progress) -> Result<Self::State> {
        let (account, client) = (&self.0, &self.0.client);
        let balancer = account.ready(&client.look_for_new(&old.id).await?.ok_or_else(gone)?, progress).await?;
        let path = |last| [LoadBalancer::COLLECTION, old.id.as_str(), last];
        let repair = Repair::all(spec, &balancer).next();
        let request = match (balancer.tags.lacking(&account.tags), repair) {
            (_, Some(Repair::AddSet(name, port))) => {
                let mut body = backend_set(port);
                body["name"] = json!(name);
                client.post(Service::LoadBalancer, &path("backendSets")).json(body)
            }
            (_, Some(Repair::RemoveListener(name))) => {
                client.delete(Service::LoadBalancer, &[&path("listeners")[..], &[name]].concat())
            }
            (_, Some(Repair::AddListener(name, port))) => {
                client.post(Service::LoadBalancer, &path("listeners")).json(listener(name, port))
            }
            (_, Some(Repair::JoinGroup)) => {
                let groups: Vec<_> = balancer.network_security_group_ids.iter().chain([&spec.security_group]).collect();
                let body = json!({"networkSecurityGroupIds": groups});
                client.put(Service::LoadBalancer, &path("networkSecurityGroups")).json(body)
            }
            (Some(tags), None) => client.put(Service::LoadBalancer, &path("")[..2]).json(tags.on(json!({}))),
            (None, None) => return Ok(balancer),
        };
        account.change_balancer(&old.id, request, progress).await
    }

    async fn delete(&self, balancer: &Self::State, progress: &Progress) -> Result<()> {
        self.0.delete(balancer, progress).await
    }
}

impl Account {
    /// The balancer as it is once no change is under way. A new one has a new address, so one that has failed is left
    /// for the next plan to show.
    pub async fn idle_balancer(&self, id: &Ocid, progress: &Progress) -> Result<Record<LoadBalancer>> {
        let balancer = self.client.look_for_new::<LoadBalancer>(id).await?.ok_or_else(gone)?;
        let balancer = self.client.settle(balancer, progress).await?;
        if balancer.life() != Life::Ready {
            let error = Error::permanent(balancer.status()).context("the load balancer cannot be changed");
            return Err(error.with_hint("run `up` again, which replaces it"));
        }
        Ok(balancer)
    }

    pub async fn change_balancer(
        &self,
        id: &Ocid,
        change: Call<'_>,
        progress: &Progress,
    ) -> Result<Record<LoadBalancer>> {
        self.client.await_work(&change.send().await?).await?;
        self.idle_balancer(id, progress).await
    }
}

pub fn backend_set(port: u16) -> Value {
    json!({
        "policy": "FIVE_TUPLE",
        // With its own address as the source, a control plane that dials the balancer would get no answer.
        "isPreserveSource": false,
        // Not HTTPS: the API server of Talos 1.14 takes only TLS 1.3.
        "healthChecker": {"protocol": "TCP", "port": port, "intervalInMillis": 10_000, "timeoutInMillis": 3_000, "retries": 3},
    })
}

fn listener(name: &str, port: u16) -> Value {
    json!({"name": name, "defaultBackendSetName": name, "port": port, "protocol": "TCP"})
}
