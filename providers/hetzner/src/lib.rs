//! The Hetzner Cloud provider of talos-cloud.

mod addresses;
mod api;
mod controller;
mod labels;
mod plan;
mod project;
mod provider;
mod recent;
mod resources;
mod settings;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};
use talos_cloud_core::{ClusterSpec, Environment, Layout, Owner, Plugin, Provider, Result};

use crate::addresses::PUBLIC_GATEWAY;
use crate::provider::HetznerProvider;
use crate::settings::{Block, Settings};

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
        let addresses = Settings::read(spec)?.addresses;
        Ok(Layout {
            platform: "hcloud",
            install_disk: resources::DISK.to_owned(),
            node_subnets: vec![addresses.subnet.into()],
            // Pods and services may share the rest of the network's range, since their routes are more specific.
            reserved_subnets: vec![
                ("the gateway of the private network".to_owned(), addresses::single(addresses.gateway())),
                ("the gateway of Hetzner's public interfaces".to_owned(), addresses::single(PUBLIC_GATEWAY)),
            ],
            // Left alone, Flannel takes the public interface, where the firewall drops its traffic.
            flannel_args: vec![format!("--iface-can-reach={}", addresses.gateway())],
            no_ipv6_flannel: Some(
                "Flannel needs both families on one link, and Hetzner's private networks have no IPv6",
            ),
            external_cloud_provider: true,
            node_endpoint: Some(addresses.load_balancer().into()),
            user_data_limit: 32 * 1024,
            has_firewall: true,
            warnings: settings::lockout_warning(spec).into_iter().collect(),
            ..Layout::default()
        })
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(HetznerProvider::connect(spec, owner, environment).await?))
    }
}
