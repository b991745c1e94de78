//! The server, key and firewall that exist while a snapshot is built.

use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::enable_rescue_mode_for_server_request::Type;
use hcloud::models::{CreateServerRequest, EnableRescueModeForServerRequest};
use talos_cloud_core::{Architecture, ClusterName, Diff, Error, Found, Lifetime, Progress, Resource, Result};
use tokio::time::Instant;

use super::firewall::{FirewallSpec, Firewalls};
use super::permit::Permit;
use super::rescue::{Rescue, SSH_PORT};
use super::server::{Offer, base_request, create_first_in_stock};
use super::snapshot::SnapshotSpec;
use super::ssh_key::{SshKeys, generate_key};
use crate::api::{Firewall, Id, Image, Server, ServerStatus, SshKey, architecture_name};
use crate::project::Project;

/// One attempt's builder. It remembers what it made, because a list may not show that yet.
pub struct Builder {
    project: Arc<Project>,
    name: String,
    key: Option<SshKey>,
    firewall: Option<Firewall>,
    server: Option<Server>,
}

/// It does not end in a number, so no node has it, and it is short enough for a hostname.
pub fn builder_name(cluster: &ClusterName, architecture: Architecture) -> String {
    format!("{:.49}-builder-{architecture}", cluster.prefix())
}

impl Builder {
    pub fn new(project: &Arc<Project>, architecture: Architecture) -> Self {
        let name = builder_name(&project.owner.name, architecture);
        Self { project: project.clone(), name, key: None, firewall: None, server: None }
    }

    /// Makes a server that is switched off and has Talos on its disk. The leftovers of another attempt are a conflict.
    pub async fn prepare_disk(&mut self, spec: &SnapshotSpec, progress: &Progress) -> Result<Id> {
        let (project, name) = (&self.project, &self.name);
        let api = &project.api;

        progress.note("preparing a builder");
        // Every server needs an image, although this one never boots it.
        let filters =
            [("type", "system"), ("status", "available"), ("architecture", architecture_name(spec.architecture))];
        let systems = api.list::<Image>(&filters).await?;
        let system = systems.iter().min_by_key(|image| (image.disk_size as u64, -image.id));
        let system = system.ok_or_else(|| Error::permanent("Hetzner lists no system image for the builder"))?;

        let private_key = generate_key()?;
        let key =
            self.key.insert(SshKeys::<true>(project.clone()).create(name, private_key.public_key(), progress).await?);
        let rules = FirewallSpec::new([Permit::tcp(SSH_PORT, &spec.admin_cidrs), Permit::ping(&spec.admin_cidrs)]);
        let firewall = self.firewall.insert(Firewalls::<true>(project.clone()).create(name, &rules, progress).await?);
        let order = (base_request(name, system.id, project.labels(true), firewall.id, name), spec.builders.clone());
        let server = self.server.insert(BuilderServers(project.clone()).create(name, &order, progress).await?);

        progress.note("booting the builder's rescue system");
        let request = EnableRescueModeForServerRequest { ssh_keys: Some(vec![key.id]), r#type: Some(Type::Linux64) };
        api.act::<Server>(server.id, "enable_rescue", &request).await?;
        api.switch::<Server>(server.id, "poweron").await?;

        let mut addresses = server.public_addresses();
        addresses.retain(|address| spec.admin_cidrs.iter().any(|range| range.addr().is_ipv4() == address.is_ipv4()));
        let rescue = Rescue::log_in(project, &addresses, private_key, progress).await?;
        progress.note("writing Talos to the builder's disk");
        rescue.write_disk(&spec.source.url(&format!("hcloud-{}.raw.xz", spec.architecture))).await?;

        // The disk is synced and was never mounted, and unlike `shutdown` this needs no help from the rescue system.
        progress.note("switching the builder off");
        api.switch::<Server>(server.id, "poweroff").await?;
        let mut pauses = api.pauses();
        while api.refresh::<Server>(server.id).await?.status != ServerStatus::Off {
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
        Ok(server.id)
    }

    /// Deletes the builder's parts, including any whose creation was never confirmed.
    pub async fn remove(self, progress: &Progress) -> Result<()> {
        if self.server.is_some() {
            progress.note("deleting the builder");
        }
        let (project, start) = (&self.project, Instant::now());
        let mut pauses = project.api.pauses();
        loop {
            let pass = async {
                self.remove_part(BuilderServers(project.clone()), self.server.as_ref(), progress).await?;
                self.remove_part(SshKeys::<true>(project.clone()), self.key.as_ref(), progress).await?;
                self.remove_part(Firewalls::<true>(project.clone()), self.firewall.as_ref(), progress).await
            };
            match pass.await {
                Err(error) if error.class().may_pass() && start.elapsed() < project.api.pace.deadline / 5 => {
                    tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                }
                outcome => return outcome.map_err(|error| error.context(format_args!("deleting {}", self.name))),
            }
        }
    }

    async fn remove_part<R: Resource>(&self, driver: R, made: Option<&R::State>, progress: &Progress) -> Result<()> {
        if let Some(state) = made {
            return driver.delete(state, progress).await;
        }
        match driver.find(&self.name).await? {
            Some(Found { owner: Some(owner), state, .. }) if owner == self.project.owner.id => {
                driver.delete(&state, progress).await
            }
            _ => Ok(()),
        }
    }
}

pub struct BuilderServers(pub Arc<Project>);

#[async_trait]
impl Resource for BuilderServers {
    const KIND: &'static str = "builder";
    const LIFETIME: Lifetime = Lifetime::Scratch;
    type Spec = (CreateServerRequest, Vec<Offer>);
    type State = Server;

    async fn list(&self) -> Result<Vec<Found<Server>>> {
        self.0.list(true).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Server>>> {
        self.0.find(name).await
    }

    fn diff(&self, _: &Self::Spec, _: &Server) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (request, offers): &Self::Spec, progress: &Progress) -> Result<Server> {
        create_first_in_stock(&self.0.api, request.clone(), &[], offers, progress).await
    }

    async fn update(&self, _: &Self::Spec, server: &Server, _: &Progress) -> Result<Server> {
        Ok(server.clone())
    }

    async fn delete(&self, server: &Server, _: &Progress) -> Result<()> {
        // A snapshot that is still being taken is worth having.
        self.0.api.settle::<Server>(server.id).await?;
        Ok(self.0.api.delete::<Server>(server.id).await?)
    }
}
