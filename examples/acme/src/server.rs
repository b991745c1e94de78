//! The driver for servers, which are only ever made and deleted.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use talos_cloud_sdk::provider::{Diff, Found, Lifetime, Machine, Progress, Resource, async_trait};
use talos_cloud_sdk::{Result, Secret};

use crate::api::{Api, Record};

pub struct Servers(pub Arc<Api>);

/// What a new server is made from.
pub struct Order {
    pub size: String,
    pub image: String,
    pub network: u64,
    pub private: IpAddr,
    /// Whether the network's load balancer forwards to it.
    pub balanced: bool,
    pub user_data: Option<Secret>,
}

/// What we read of one that exists.
#[derive(Clone, Deserialize)]
pub struct Server {
    pub size: String,
    pub private: IpAddr,
}

pub fn machine(server: &Record<Server>) -> Machine {
    Machine::new(server.id.to_string(), vec![server.public], Some(server.fields.private))
}

#[async_trait]
impl Resource for Servers {
    const KIND: &'static str = "server";
    /// One that is no longer declared stays until its node has been drained and has left etcd.
    const LIFETIME: Lifetime = Lifetime::Machine;
    type Spec = Order;
    type State = Record<Server>;

    async fn list(&self) -> Result<Vec<Found<Self::State>>> {
        self.0.list("servers").await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Self::State>>> {
        self.0.find("servers", name).await
    }

    /// Talos changes the version and the config in place, and a server of the wrong size is declared outdated.
    fn diff(&self, _: &Order, _: &Self::State) -> Diff {
        Diff::Same
    }

    async fn create(&self, name: &str, order: &Order, _: &Progress) -> Result<Self::State> {
        let fields = json!({
            "size": order.size,
            "image": order.image,
            "network": order.network,
            "private": order.private,
            "balanced": order.balanced,
            "user_data": order.user_data.as_ref().map(Secret::expose),
        });
        self.0.create("servers", name, fields).await
    }

    async fn update(&self, _: &Order, state: &Self::State, _: &Progress) -> Result<Self::State> {
        Ok(state.clone())
    }

    async fn delete(&self, state: &Self::State, _: &Progress) -> Result<()> {
        self.0.delete(&format!("servers/{}", state.id)).await
    }
}
