//! One resource group, as a person or a controller would read and change it.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Client, Method};
use serde_json::{Value, json};
use talos_cloud_sandbox::Sandbox;

/// A type's path within a group, and its API version.
pub type Kind = (&'static str, &'static str);

pub const GROUP: Kind = ("", "2022-09-01");
pub const ADDRESS: Kind = ("/providers/Microsoft.Network/publicIPAddresses/", "2024-03-01");
pub const BALANCER: Kind = ("/providers/Microsoft.Network/loadBalancers/", "2024-03-01");
pub const INTERFACE: Kind = ("/providers/Microsoft.Network/networkInterfaces/", "2024-03-01");
pub const NETWORK: Kind = ("/providers/Microsoft.Network/virtualNetworks/", "2024-03-01");
pub const SECURITY_GROUP: Kind = ("/providers/Microsoft.Network/networkSecurityGroups/", "2024-03-01");
pub const DISK: Kind = ("/providers/Microsoft.Compute/disks/", "2024-03-02");
pub const GALLERY: Kind = ("/providers/Microsoft.Compute/galleries/", "2023-07-03");
pub const MACHINE: Kind = ("/providers/Microsoft.Compute/virtualMachines/", "2024-07-01");
pub const SCALE_SET: Kind = ("/providers/Microsoft.Compute/virtualMachineScaleSets/", "2024-07-01");

pub struct Portal {
    client: Client,
    url: String,
    token: String,
}

impl Portal {
    pub fn of(sandbox: &Sandbox, group: &str) -> Result<Self> {
        let azure = sandbox.azure();
        let url = format!("{}/subscriptions/{}/resourceGroups/{group}", azure.endpoint(), azure.subscription());
        Ok(Self { client: Client::builder().no_proxy().build()?, url, token: azure.token() })
    }

    pub async fn new_group(sandbox: &Sandbox, name: &str) -> Result<Self> {
        let portal = Self::of(sandbox, name)?;
        portal.write(Method::PUT, GROUP, "", json!({"location": "uksouth"})).await?;
        Ok(portal)
    }

    pub async fn add_network(&self, name: &str, tags: Value) -> Result<()> {
        let properties = json!({"addressSpace": {"addressPrefixes": ["172.16.0.0/16"]}});
        self.write(Method::PUT, NETWORK, name, json!({"location": "uksouth", "tags": tags, "properties": properties}))
            .await
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.send(Method::GET, kind, name, None).await
    }

    /// Returns once the operation has ended.
    pub async fn write(&self, method: Method, kind: Kind, name: &str, body: Value) -> Result<()> {
        self.send(method, kind, name, Some(body)).await?;
        while self.get(kind, name).await?["properties"]["provisioningState"]
            .as_str()
            .is_some_and(|it| it.ends_with("ing"))
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    pub async fn begin_delete(&self, kind: Kind, name: &str) -> Result<()> {
        self.send(Method::DELETE, kind, name, None).await.map(drop)
    }

    /// Returns once it has gone.
    pub async fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        self.begin_delete(kind, name).await?;
        while self.get(kind, name).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    async fn send(&self, method: Method, (path, version): Kind, name: &str, body: Option<Value>) -> Result<Value> {
        let url = format!("{}{path}{name}?api-version={version}", self.url);
        let request = self.client.request(method, &url).bearer_auth(&self.token);
        let reply = body.iter().fold(request, |request, body| request.json(body)).send().await?;
        let (status, text) = (reply.status(), reply.text().await?);
        ensure!(status.is_success(), "{url}: {status} {text}");
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}
