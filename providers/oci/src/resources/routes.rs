//! Route tables, and the default routes in them. These are two kinds, so that no subnet waits for a gateway.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};

use super::part::Part;
use crate::account::Account;
use crate::client::{Entity, Ocid, Record};

pub const EVERYWHERE: [&str; 2] = ["0.0.0.0/0", "::/0"];

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteTable {
    #[serde(default)]
    route_rules: Vec<Route>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    destination: Option<String>,
    destination_type: Option<String>,
    network_entity_id: Ocid,
    description: Option<String>,
    #[serde(skip_serializing)]
    cidr_block: Option<String>,
}

impl Route {
    fn destination(&self) -> &str {
        self.destination.as_deref().or(self.cidr_block.as_deref()).unwrap_or_default()
    }
}

impl RouteTable {
    pub fn has_default_route(&self) -> bool {
        self.route_rules.iter().any(|route| route.destination() == EVERYWHERE[0])
    }
}

impl Entity for RouteTable {
    const COLLECTION: &'static str = "routeTables";
}

impl Part for RouteTable {
    const KIND: &'static str = "route table";
    /// Its VCN.
    type Spec = Ocid;

    fn request(name: &str, vcn: &Ocid) -> Value {
        json!({"displayName": name, "vcnId": vcn, "routeRules": []})
    }
}

pub struct Routes(pub Arc<Account>);

pub struct RoutesSpec {
    pub table: Ocid,
    pub gateway: Ocid,
    pub destinations: &'static [&'static str],
}

impl RoutesSpec {
    /// The table's new rules. Routes to other places are somebody's peering or VPN, and stay.
    fn over(&self, table: &RouteTable) -> Vec<Route> {
        let others = table.route_rules.iter().filter(|route| !self.destinations.contains(&route.destination()));
        let keep = |route: &Route| Route { destination: Some(route.destination().to_owned()), ..route.clone() };
        let ours = self.destinations.iter().map(|destination| Route {
            destination: Some((*destination).to_owned()),
            destination_type: Some("CIDR_BLOCK".to_owned()),
            network_entity_id: self.gateway.clone(),
            description: None,
            cidr_block: None,
        });
        others.map(keep).chain(ours).collect()
    }
}

#[async_trait]
impl Resource for Routes {
    const KIND: &'static str = "routes";
    type Spec = RoutesSpec;
    type State = Record<RouteTable>;

    async fn list(&self) -> Result<Vec<Found<Self::State>>> {
        let mut all = self.0.list::<RouteTable>().await?;
        all.retain(|Found { state, .. }| state.life().is_alive() && !state.route_rules.is_empty());
        Ok(all)
    }

    fn diff(&self, spec: &RoutesSpec, table: &Self::State) -> Diff {
        let is_routed = |destination: &&str| {
            table.route_rules.iter().any(|it| it.destination() == *destination && it.network_entity_id == spec.gateway)
        };
        if table.id == spec.table && spec.destinations.iter().all(is_routed) {
            return Diff::Same;
        }
        Diff::Update("restore the default routes".to_owned())
    }

    async fn create(&self, _: &str, spec: &RoutesSpec, progress: &Progress) -> Result<Self::State> {
        let change = |now: &Self::State| json!({"routeRules": spec.over(now)});
        self.0.client.settle(self.0.update(&spec.table, change).await?, progress).await
    }

    async fn update(&self, spec: &RoutesSpec, _: &Self::State, progress: &Progress) -> Result<Self::State> {
        self.create("", spec, progress).await
    }

    /// They go with their table.
    async fn delete(&self, _: &Self::State, _: &Progress) -> Result<()> {
        Ok(())
    }
}
