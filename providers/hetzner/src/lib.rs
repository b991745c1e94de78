//! The Hetzner Cloud provider of talos-cloud.

mod addresses;
mod api;
mod brought;
mod controllers;
mod front;
mod labels;
mod layout;
mod plan;
mod project;
mod provider;
mod recent;
mod resources;
mod scout;
mod settings;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};
use talos_cloud_core::{ClusterSpec, Environment, Layout, Owner, Plugin, Provider, Result, Scout};

use crate::provider::HetznerProvider;
use crate::settings::Block;

const NAME: &str = "hetzner";

/// Hetzner Cloud. It reads `HCLOUD_TOKEN` or `HCLOUD_TOKEN_FILE`, and `HCLOUD_ENDPOINT`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hetzner;

#[async_trait]
impl Plugin for Hetzner {
    fn name(&self) -> &'static str {
        NAME
    }

    fn template(&self) -> &'static str {
        include_str!("../template.yaml")
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Block>()
    }

    fn layout(&self, spec: &ClusterSpec) -> Result<Layout> {
        layout::layout(spec)
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(HetznerProvider::connect(spec, owner, environment).await?))
    }

    async fn scout(&self, spec: &ClusterSpec, environment: &Environment) -> Result<Option<Box<dyn Scout>>> {
        Ok(Some(Box::new(scout::Inventory::read(spec, environment).await?)))
    }
}
