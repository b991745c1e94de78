//! A talos-cloud provider for Acme, a made-up cloud with two kinds of resource.
//!
//! A *network* is a private range with a firewall for its servers' public addresses, and with a load balancer for port
//! 6443. A *server* boots an image from a URL, and never changes.

mod api;
pub mod emulator;
mod network;
mod provider;
mod server;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use talos_cloud_sdk::provider::{ClusterSpec, Layout, Owner, Plugin, Problems, Provider, async_trait};
use talos_cloud_sdk::{Environment, Error, Result};

use crate::api::Api;
use crate::provider::AcmeProvider;

/// The first is the default.
const SIZES: [&str; 2] = ["small", "large"];

/// The Acme cloud. It reads `ACME_ENDPOINT` and `ACME_TOKEN`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Acme;

/// The settings for Acme.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Acme")]
struct Block {
    /// Where the cluster runs. It is fixed once the cluster exists. Default: north.
    zone: Zone,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Zone {
    #[default]
    North,
    South,
}

impl Block {
    /// Reports every mistake at once, each with its place.
    fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        let block = spec.provider_block(&mut problems);
        for pool in &spec.pools {
            for size in pool.types.iter().filter(|size| !SIZES.contains(&size.as_str())) {
                let error = Error::input(format!("Acme has no size `{size}`")).at(&pool.type_place);
                problems.add(error.with_hint(format!("it has: {}", SIZES.join(", "))));
            }
        }
        problems.finish_with(block)
    }
}

#[async_trait]
impl Plugin for Acme {
    fn name(&self) -> &'static str {
        "acme"
    }

    fn template(&self) -> &'static str {
        "acme:                             # needs ACME_ENDPOINT and ACME_TOKEN\n  zone: north\n"
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Block>()
    }

    fn layout(&self, spec: &ClusterSpec) -> Result<Layout> {
        Block::read(spec)?;
        let mut layout = Layout::new("nocloud");
        layout.install_disk = "/dev/sda".to_owned();
        layout.node_subnets = vec![network::RANGE.into()];
        layout.node_endpoint = Some(network::BALANCER);
        // Left alone, Flannel takes the public link, where the firewall drops its traffic.
        layout.flannel_args = vec![format!("--iface-can-reach={}", network::GATEWAY)];
        layout.no_ipv6_flannel = Some("Acme has no IPv6");
        layout.user_data_limit = 64 * 1024;
        layout.has_firewall = true;
        Ok(layout)
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(AcmeProvider::new(spec, Block::read(spec)?.zone, Api::new(owner, environment)?)))
    }
}
