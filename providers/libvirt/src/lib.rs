//! The libvirt provider of talos-cloud. It drives `virsh`, so it links no C library and takes remote URIs.

mod cidata;
mod host;
mod image_file;
mod marks;
mod patches;
mod plan;
mod provider;
mod resources;
mod serial_log;
mod settings;
mod virsh;
mod xml;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};
use talos_cloud_core::spec::Delivery;
use talos_cloud_core::{ClusterSpec, Environment, Layout, Owner, Plugin, Provider, Result};

use crate::provider::LibvirtProvider;
use crate::settings::{Block, Settings};

const NAME: &str = "libvirt";

/// QEMU guests on one libvirt host. It runs the program in `TALOS_CLOUD_VIRSH`, or else `virsh` from `PATH`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Libvirt;

#[async_trait]
impl Plugin for Libvirt {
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
        let settings = Settings::read(spec)?;
        let lan = &settings.lan;
        // The kubelet takes an address from each node subnet, so it gets the IPv6 one only if pods have IPv6.
        let has_ipv6_pods = spec.network.pod_subnets.iter().any(|range| range.0.addr().is_ipv6());
        let (node_subnets, others) = lan.subnets().partition::<Vec<_>, _>(|it| has_ipv6_pods || it.addr().is_ipv4());
        let mut layout = Layout::new("nocloud");
        layout.install_disk = "/dev/vda".to_owned();
        layout.node_subnets = node_subnets;
        layout.reserved_subnets = others.into_iter().map(|subnet| ("the node subnet".to_owned(), subnet)).collect();
        layout.no_ipv6_flannel = lan.ipv6.is_none().then_some("`libvirt.subnets` has no IPv6 range");
        layout.node_endpoint = Some(lan.vip.into());
        layout.endpoints = Some(provider::endpoints(lan.vip));
        layout.user_data_limit = cidata::USER_DATA_LIMIT;
        // No firewall stands before a node, so anyone on its network could claim one in maintenance mode.
        layout.only_delivery = Some(Delivery::UserData);
        layout.patches = spec.nodes().map(|(pool, node)| (node.name.clone(), patches::of(&settings, pool))).collect();
        layout.has_own_image = settings.image.is_some();
        layout.warnings = settings.doubts(spec);
        Ok(layout)
    }

    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>> {
        Ok(Box::new(LibvirtProvider::new(spec, owner, environment)?))
    }
}
