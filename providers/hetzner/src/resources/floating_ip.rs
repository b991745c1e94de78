use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::{CreateFloatingIpRequest, IpType};
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use crate::api::{FloatingIp, Server};
use crate::project::Project;

/// The public address that Talos moves between the control planes. Which one has it is Talos's business.
pub struct FloatingIps(pub Arc<Project>);

#[async_trait]
impl Resource for FloatingIps {
    const KIND: &'static str = "floating-ip";
    /// Its home location.
    type Spec = String;
    type State = FloatingIp;

    async fn list(&self) -> Result<Vec<Found<FloatingIp>>> {
        self.0.list(false).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<FloatingIp>>> {
        self.0.find(name).await
    }

    fn diff(&self, _: &String, _: &FloatingIp) -> Diff {
        Diff::Same
    }

    async fn create(&self, name: &str, location: &String, _: &Progress) -> Result<FloatingIp> {
        let request = CreateFloatingIpRequest {
            name: Some(name.to_owned()),
            home_location: Some(location.clone()),
            labels: Some(self.0.labels(false)),
            ..CreateFloatingIpRequest::new(IpType::Ipv4)
        };
        self.0.api.create(&request).await
    }

    async fn update(&self, _: &String, address: &FloatingIp, _: &Progress) -> Result<FloatingIp> {
        Ok(address.clone())
    }

    fn loss(&self, address: &FloatingIp) -> String {
        address.ipv4().map(|address| format!("{address} is given back")).unwrap_or_default()
    }

    async fn delete(&self, address: &FloatingIp, _: &Progress) -> Result<()> {
        let api = &self.0.api;
        let Some(FloatingIp { id, server, .. }) = api.get(address.id).await? else { return Ok(()) };
        if let Some(server) = server {
            if let Some(stranger) = self.0.strangers::<Server>(&[server]).await?.first() {
                let error = Error::refused(format!("it is kept, because someone assigned it to {stranger}"));
                return Err(error.with_hint("unassign it, then run the same command"));
            }
            api.switch::<FloatingIp>(id, "unassign").await?;
        }
        Ok(api.delete::<FloatingIp>(id).await?)
    }
}
