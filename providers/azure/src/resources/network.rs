//! Virtual networks with their subnets and peerings, public addresses and NAT gateways.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};
use tokio::sync::Mutex;

use super::part::{Part, Wanted};
use super::steps::unfinished;
use crate::account::Account;
use crate::arm::{Id, Life, Record, covers, items, overlay, text, types};
use crate::settings::{PoolSettings, RegionSettings, Settings};
use crate::tags::purpose;

/// What a person or a policy may have set on a subnet. A PUT without it would remove it.
const ATTACHMENTS: [&str; 7] = [
    "delegations",
    "networkSecurityGroup",
    "privateEndpointNetworkPolicies",
    "privateLinkServiceNetworkPolicies",
    "routeTable",
    "serviceEndpointPolicies",
    "serviceEndpoints",
];

pub struct Network;

#[async_trait]
impl Part for Network {
    const KIND: &'static str = "network";
    const TYPE: &'static str = types::NETWORK;

    fn names(settings: &Settings) -> Vec<String> {
        settings.regions.iter().filter_map(RegionSettings::network).collect()
    }

    fn change(wanted: &Wanted, network: &Record) -> Diff {
        let names: Vec<_> = outdated_subnets(wanted, network).map(|subnet| text(subnet, "/name")).collect();
        if names.is_empty() { Diff::Same } else { Diff::Update(format!("subnets: {}", names.join(", "))) }
    }

    async fn mend(account: &Account, wanted: &Wanted, network: &Record, progress: &Progress) -> Result<Record> {
        if network.life() == Life::Failed {
            return account.put_back(&network.id, progress).await;
        }
        for subnet in outdated_subnets(wanted, network) {
            let (id, mut properties) =
                (network.id.child("subnets", text(subnet, "/name")), subnet["properties"].clone());
            let present = network.children("/subnets").find(|present| present.id == id);
            for key in ATTACHMENTS {
                if let Some(attached) = present.as_ref().and_then(|present| present.properties.get(key)) {
                    properties[key] = attached.clone();
                }
            }
            account.arm.put(&id, &json!({"properties": properties}), progress).await?;
        }
        account.reread(&network.id, progress).await
    }
}

fn outdated_subnets<'a>(wanted: &'a Wanted, network: &'a Record) -> impl Iterator<Item = &'a Value> {
    items(wanted.properties(), "/subnets").iter().filter(|subnet| {
        let gateway = |subnet: &Value| Id::referred_by(&subnet["properties"]["natGateway"]);
        let is_current =
            |present: &Value| covers(&present["name"], &subnet["name"]) && gateway(present) == gateway(subnet);
        !network.items("/subnets").iter().any(is_current)
    })
}

pub struct PublicIp;

#[async_trait]
impl Part for PublicIp {
    const KIND: &'static str = "public IP";
    const TYPE: &'static str = types::PUBLIC_IP;

    fn names(settings: &Settings) -> Vec<String> {
        let of_region = |region: &RegionSettings| {
            let mut names = region.nodes(PoolSettings::has_public_addresses);
            names.extend(region.nat_gateway());
            names.extend(region.fronts().into_iter().flat_map(|front| region.front_addresses(front)));
            names
        };
        settings.regions.iter().flat_map(of_region).collect()
    }

    /// It has only failed, and its zones can never change.
    async fn mend(account: &Account, _: &Wanted, address: &Record, progress: &Progress) -> Result<Record> {
        account.put_back(&address.id, progress).await
    }
}

pub struct NatGateway;

impl Part for NatGateway {
    const KIND: &'static str = "NAT gateway";
    const TYPE: &'static str = types::NAT_GATEWAY;

    fn names(settings: &Settings) -> Vec<String> {
        settings.regions.iter().filter_map(RegionSettings::nat_gateway).collect()
    }

    fn change(wanted: &Wanted, gateway: &Record) -> Diff {
        if covers(&gateway.properties, wanted.properties()) {
            Diff::Same
        } else {
            Diff::Update("its address".to_owned())
        }
    }
}

/// One direction of the link between two regions. It has no tags, so it is known by its name and its network.
pub struct Peerings {
    account: Arc<Account>,
    /// A peering locks both of its networks.
    turn: Mutex<()>,
}

impl Peerings {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        Arc::new(Self { account: account.clone(), turn: Mutex::default() })
    }

    pub fn name(network: &str, remote: &str) -> String {
        format!("{network}/{PEERING_PREFIX}{remote}")
    }

    fn id(&self, name: &str) -> Id {
        self.account.id(types::NETWORK, &name.replace('/', "/virtualNetworkPeerings/"))
    }
}

const PEERING_PREFIX: &str = "talos-cloud-";
const DISCONNECTED: &str = "Disconnected";

fn remote(peering: &Record) -> Option<Id> {
    Id::deserialize(peering.properties.pointer("/remoteVirtualNetwork/id")?).ok()
}

#[async_trait]
impl Resource for Peerings {
    const KIND: &'static str = "peering";
    type Spec = Id;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        let account = &self.account;
        let mut all = Vec::new();
        for network in account.members(types::NETWORK).await? {
            let peerings = network.children("/virtualNetworkPeerings");
            let is_marked = account.is_marked(&network, Some(purpose::INFRASTRUCTURE));
            all.extend(peerings.filter(|peering| is_marked && peering.name().starts_with(PEERING_PREFIX)).map(
                |peering| Found::new(format!("{}/{}", network.name(), peering.name()), network.tags.owner(), peering),
            ));
        }
        // Azure says so only once the other half has gone.
        let going = all.iter().filter(|found| found.state.life() == Life::Deleting);
        let going: Vec<_> = going.map(|found| (remote(&found.state), Some(found.state.id.parent()))).collect();
        for Found { state, .. } in &mut all {
            if going.contains(&(Some(state.id.parent()), remote(state))) {
                overlay(&mut state.properties, &json!({"peeringState": DISCONNECTED}));
            }
        }
        Ok(all)
    }

    fn diff(&self, _: &Id, peering: &Record) -> Diff {
        match peering.text("/peeringState") {
            DISCONNECTED => Diff::Update("it is disconnected".to_owned()),
            _ => unfinished(peering).unwrap_or(Diff::Same),
        }
    }

    async fn create(&self, name: &str, remote: &Id, progress: &Progress) -> Result<Record> {
        let properties = json!({
            "remoteVirtualNetwork": remote.reference(),
            "allowVirtualNetworkAccess": true,
            "allowForwardedTraffic": true,
        });
        let _turn = self.turn.lock().await;
        self.account.arm.put(&self.id(name), &json!({"properties": properties}), progress).await
    }

    async fn update(&self, remote: &Id, peering: &Record, progress: &Progress) -> Result<Record> {
        let may_recover = peering.text("/peeringState") != DISCONNECTED;
        match self.account.arm.settled(&peering.id, progress).await? {
            Some(settled) if may_recover && matches!(self.diff(remote, &settled), Diff::Same) => return Ok(settled),
            // Nothing reconnects one whose other half was deleted.
            Some(broken) => self.delete(&broken, progress).await?,
            None => {}
        }
        self.create(&format!("{}/{}", peering.id.parent().name(), peering.name()), remote, progress).await
    }

    async fn delete(&self, peering: &Record, progress: &Progress) -> Result<()> {
        let _turn = self.turn.lock().await;
        self.account.arm.delete(&peering.id, progress).await
    }
}
