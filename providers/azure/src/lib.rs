//! The Microsoft Azure provider of talos-cloud.

mod account;
mod addons;
mod arm;
mod image;
mod layout;
mod plan;
mod provider;
mod resources;
mod settings;
mod tags;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};
use talos_cloud_core::spec::Region;
use talos_cloud_core::yaml::Node;
use talos_cloud_core::{ClusterSpec, Environment, Layout, Owner, Plugin, Problems, Provider, Result};

use crate::provider::AzureProvider;
use crate::settings::{Block, Settings};

const NAME: &str = "azure";

/// Microsoft Azure. It logs in as the `AZURE_*` variables say, or else through the `az` CLI.
#[derive(Clone, Copy, Debug, Default)]
pub struct Azure;

#[async_trait]
impl Plugin for Azure {
    fn name(&self) -> &'static str {
        NAME
    }

    fn template(&self) -> &'static str {
        include_str!("../template.yaml")
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Block>()
    }

    fn regions(&self, file: &Node, problems: &mut Problems) -> Vec<Region> {
        let block: Block = file.get(NAME).and_then(|block| block.salvage(problems)).unwrap_or_default();
        let regions = block.regions.into_iter().map(|(name, block)| {
            let mut region = Region::new(name.to_string(), file.place_of(&[NAME, "regions", name.as_str()]).clone());
            (region.control_plane, region.workers) = (block.control_plane, block.workers);
            region
        });
        regions.collect()
    }

    fn layout(&self, spec: &ClusterSpec) -> Result<Layout> {
        Ok(layout::layout(spec, &Settings::read(spec)?))
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(AzureProvider::connect(spec, owner, environment).await?))
    }
}
