//! The Oracle Cloud Infrastructure provider of talos-cloud.

mod account;
mod client;
mod controllers;
mod image;
mod layout;
mod plan;
mod pools;
mod provider;
mod resources;
mod settings;
mod tags;
mod user_tags;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};
use talos_cloud_core::{ClusterSpec, Environment, Layout, Owner, Plugin, Provider, Result};

// For the check against Oracle's signing vectors. It is no part of the API.
#[doc(hidden)]
pub use crate::client::signing;
use crate::provider::OciProvider;
use crate::settings::{Block, Settings};

const NAME: &str = "oci";

/// Oracle Cloud Infrastructure. It reads `~/.oci/config`, the OCI CLI's variables and `TALOS_CLOUD_OCI_ENDPOINT`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Oci;

#[async_trait]
impl Plugin for Oci {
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
        Ok(layout::layout(spec, &Settings::read(spec)?))
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(OciProvider::connect(spec, owner, environment).await?))
    }
}
