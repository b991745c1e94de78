//! The driver for networks, which can be changed in place.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};
use talos_cloud_sdk::provider::{Diff, Found, Progress, Resource, async_trait};
use talos_cloud_sdk::{Error, Result};

use crate::Zone;
use crate::api::{Api, Record};

/// Every network has the same private addresses.
pub const RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16);
pub const GATEWAY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));
pub const BALANCER: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2));

pub struct Networks(pub Arc<Api>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    pub zone: Zone,
    pub rules: Vec<Rule>,
}

/// Admits callers to a port of the servers' public addresses.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub port: u16,
    pub from: Vec<IpNet>,
}

#[async_trait]
impl Resource for Networks {
    const KIND: &'static str = "network";
    type Spec = Network;
    type State = Record<Network>;

    async fn list(&self) -> Result<Vec<Found<Self::State>>> {
        self.0.list("networks").await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Self::State>>> {
        self.0.find("networks", name).await
    }

    fn diff(&self, spec: &Network, state: &Self::State) -> Diff {
        if spec.zone != state.fields.zone {
            Diff::Refuse(Error::refused("it cannot move to another zone").with_hint("put `acme.zone` back"))
        } else if spec.rules != state.fields.rules {
            Diff::Update("its firewall admits other callers".to_owned())
        } else {
            Diff::Same
        }
    }

    async fn create(&self, name: &str, spec: &Network, _: &Progress) -> Result<Self::State> {
        self.0.create("networks", name, spec).await
    }

    async fn update(&self, spec: &Network, state: &Self::State, _: &Progress) -> Result<Self::State> {
        self.0.put(&format!("networks/{}/rules", state.id), &spec.rules).await
    }

    async fn delete(&self, state: &Self::State, _: &Progress) -> Result<()> {
        self.0.delete(&format!("networks/{}", state.id)).await
    }
}
