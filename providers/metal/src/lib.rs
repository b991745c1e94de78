//! The bare-metal provider of talos-cloud.

mod admission;
mod block;
mod disk;
mod machines;
mod patches;
mod probe;
mod provider;
mod scout;
mod settings;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};
use talos_cloud_core::spec::{Delivery, ListedNode};
use talos_cloud_core::yaml::Node;
use talos_cloud_core::{ClusterSpec, Environment, Layout, Owner, Plugin, Problems, Provider, Result, Scout};

use crate::provider::MetalProvider;
use crate::settings::{Endpoint, Settings};

const NAME: &str = "metal";

/// Machines that exist already, and wait in Talos's maintenance mode. It needs no credentials.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metal;

#[async_trait]
impl Plugin for Metal {
    fn name(&self) -> &'static str {
        NAME
    }

    fn template(&self) -> &'static str {
        include_str!("../template.yaml")
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<block::Block>()
    }

    fn listed_nodes(&self, file: &Node, problems: &mut Problems) -> Option<Vec<ListedNode>> {
        Some(settings::listed_nodes(file, problems))
    }

    fn layout(&self, spec: &ClusterSpec) -> Result<Layout> {
        let settings = Settings::read(spec)?;
        let is_fragile = matches!(settings.endpoint, Endpoint::BootstrapNode(_)) && spec.control_planes().count() > 1;
        let mut layout = Layout::new("metal");
        layout.reserved_subnets = settings.addresses().map(|(what, address)| (what, address.into())).collect();
        layout.endpoints = Some(settings.endpoint.endpoints());
        layout.only_delivery = Some(Delivery::Api);
        layout.patches = settings
            .members
            .iter()
            .map(|member| (member.name().clone(), patches::of_file(&settings, member)))
            .collect();
        layout.checks_install = true;
        layout.lists_machines = true;
        layout.has_own_image = settings.installer.is_some();
        layout.installer = settings.installer;
        layout.warnings = is_fragile.then(|| NO_SHARED_ENDPOINT.to_owned()).into_iter().collect();
        Ok(layout)
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(MetalProvider::new(Settings::read(spec)?, owner, environment)?))
    }

    async fn scout(&self, spec: &ClusterSpec, _: &Environment) -> Result<Option<Box<dyn Scout>>> {
        Ok(Some(Box::new(Settings::read(spec)?)))
    }
}

const NO_SHARED_ENDPOINT: &str = "with no `vip` or `endpoint`, the Kubernetes API is known by the bootstrap node's own \
                                  address, which fails with that machine and cannot be changed later";
