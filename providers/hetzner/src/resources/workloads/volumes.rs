//! The volumes that the CSI driver makes, and labels as the cluster's.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use talos_cloud_core::{Cost, CostItem, Diff, Error, ErrorClass, Found, Lifetime, Progress, Resource, Result};
use tokio::sync::OnceCell;

use super::{PROTECTED, Protection, is_node, never_declared};
use crate::api::{Entity, Id, Pricing, Server};
use crate::labels::{self, Labels};
use crate::project::{Project, describe};

#[derive(Clone, Deserialize)]
pub struct Volume {
    id: Id,
    name: String,
    labels: Labels,
    /// In GB.
    size: f64,
    server: Option<Id>,
    protection: Protection,
    /// The server that it is attached to, unless that goes with the cluster.
    #[serde(skip)]
    stranger: Option<String>,
}

impl Entity for Volume {
    const KEY: &'static str = "volume";
    const COLLECTION: &'static str = "volumes";
}

pub struct Volumes {
    project: Arc<Project>,
    pricing: OnceCell<Option<Pricing>>,
}

impl Volumes {
    pub fn new(project: &Arc<Project>) -> Self {
        Self { project: project.clone(), pricing: OnceCell::new() }
    }
}

#[async_trait]
impl Resource for Volumes {
    const KIND: &'static str = "volume";
    const LIFETIME: Lifetime = Lifetime::Data;
    type Spec = ();
    type State = Volume;

    async fn list(&self) -> Result<Vec<Found<Volume>>> {
        let project = &self.project;
        let selector = format!("{}={}", labels::CLUSTER, project.owner.name);
        let volumes = project.api.list::<Volume>(&[("label_selector", &selector)]).await?;
        let holders: Vec<_> = volumes.iter().filter_map(|volume| volume.server).collect();
        let mut strangers = project.existing::<Server>(&holders).await?;
        strangers.retain(|server| !is_node(project, server));
        // One with no id would count as a cluster of this name whose state is lost.
        let found = |mut volume: Volume| {
            volume.stranger = strangers.iter().find(|server| volume.server == Some(server.id)).map(describe);
            Some(Found::new(volume.name.clone(), Some(labels::owner(&volume.labels)?), volume))
        };
        Ok(volumes.into_iter().filter_map(found).collect())
    }

    fn diff(&self, (): &(), _: &Volume) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Volume> {
        Err(never_declared())
    }

    async fn update(&self, (): &(), _: &Volume, _: &Progress) -> Result<Volume> {
        Err(never_declared())
    }

    fn loss(&self, volume: &Volume) -> String {
        let claim = volume.labels.get("pvc-namespace").zip(volume.labels.get("pvc-name"));
        let claim = claim.map(|(namespace, name)| format!(" of {namespace}/{name}"));
        format!("{} GB{}", volume.size, claim.unwrap_or_default())
    }

    fn needed_by(&self, volume: &Volume) -> Option<String> {
        let attached = volume.stranger.as_ref().map(|server| format!("it is attached to the {server}"));
        attached.or_else(|| volume.protection.delete.then(|| PROTECTED.to_owned()))
    }

    async fn cost(&self, volume: &Volume) -> Option<Cost> {
        let pricing = self.pricing.get_or_init(|| async { self.project.api.pricing().await.ok() }).await.as_ref()?;
        let monthly_each = volume.size * pricing.volume.price_per_gb_month.before_tax()?;
        let item = CostItem::new(format!("volume {}", volume.name), 1, monthly_each);
        Some(Cost::new(pricing.currency.clone(), vec![item]))
    }

    async fn delete(&self, volume: &Volume, _: &Progress) -> Result<()> {
        let api = &self.project.api;
        // A deleted server lets go of its volumes by itself, though perhaps not at once.
        match api.get::<Volume>(volume.id).await?.map(|now| now.server) {
            Some(Some(server)) => Err(Error::new(ErrorClass::Conflict, format!("server {server} still holds it"))),
            Some(None) => Ok(api.delete::<Volume>(volume.id).await?),
            None => Ok(()),
        }
    }
}
