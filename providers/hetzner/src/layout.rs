//! What Talos needs on Hetzner.

use std::net::{IpAddr, Ipv4Addr};

use serde_json::{Value, json};
use talos_cloud_core::spec::{Host, Pool, Role};
use talos_cloud_core::{ClusterSpec, Layout, Result, Secret};

use crate::addresses::{PUBLIC_GATEWAY, single};
use crate::controllers;
use crate::front::Front;
use crate::resources::DISK;
use crate::settings::{Settings, warnings};

const PUBLIC_LINK: &str = "eth0";
const PRIVATE_LINK: &str = "eth1";

pub fn layout(spec: &ClusterSpec) -> Result<Layout> {
    let settings = Settings::read_to_build(spec)?;
    controllers::autoscaler::check(spec, &settings)?;
    let addresses = &settings.addresses;
    let patches = spec.pools.iter().flat_map(|pool| {
        let mut patches: Vec<_> = way_out(&settings, pool).into_iter().collect();
        // The machine's own patches bring the token, so user data never holds it.
        if let (Role::ControlPlane, alias @ Some(_)) = (pool.role, addresses.alias) {
            patches.extend(moving_addresses(alias, None, &Secret::new("placeholder")));
        }
        pool.configured().iter().map(move |node| (node.name.clone(), patches.clone()))
    });
    let published = settings.dns.iter().flat_map(|dns| &dns.names).map(|(_, name)| Host::Name(name.clone()));
    let mut layout = Layout::new("hcloud");
    layout.install_disk = DISK.to_owned();
    layout.node_subnets = vec![addresses.subnet.into()];
    // Pods and services may share the rest of the network's range, since their routes are more specific.
    layout.reserved_subnets = vec![
        ("the gateway of the private network".to_owned(), single(addresses.gateway())),
        ("the gateway of Hetzner's public interfaces".to_owned(), single(PUBLIC_GATEWAY)),
    ];
    // Left alone, Flannel takes the public interface, where the firewall drops its traffic.
    layout.flannel_args = vec![format!("--iface-can-reach={}", addresses.gateway())];
    layout.no_ipv6_flannel =
        Some("Flannel needs both families on one link, and Hetzner's private networks have no IPv6");
    layout.external_cloud_provider = true;
    layout.endpoints = Some(Front::example(spec, &settings).endpoints(&settings));
    layout.front = settings.front();
    layout.published_names = published.collect();
    layout.link_mtu = Some(1450);
    layout.user_data_limit = 32 * 1024;
    layout.has_firewall = true;
    layout.patches = patches.filter(|(_, patches)| !patches.is_empty()).collect();
    layout.has_own_image = !settings.images.is_empty() && spec.has_plain_image();
    layout.can_autoscale = true;
    layout.warnings = warnings(spec, &settings);
    controllers::layout(spec, addresses.network, layout)
}

fn way_out(settings: &Settings, pool: &Pool) -> Option<Value> {
    // Hetzner's DHCP announces the network's own range, and none of its routes.
    let route = json!({"network": "0.0.0.0/0", "gateway": settings.addresses.gateway(), "metric": 512});
    let link = json!({"interface": PRIVATE_LINK, "dhcp": true, "routes": [route]});
    (!settings.placement(pool).has_ipv4).then(|| json!({"machine": {"network": {"interfaces": [link]}}}))
}

/// Has Talos move these addresses between the control planes, for which it needs the token.
pub fn moving_addresses(alias: Option<Ipv4Addr>, floating: Option<IpAddr>, token: &Secret) -> Vec<Value> {
    let on_links = [(alias.map(IpAddr::V4), PRIVATE_LINK), (floating, PUBLIC_LINK)];
    let document = |(address, link): (Option<IpAddr>, &str)| {
        Some(json!({
            "apiVersion": "v1alpha1", "kind": "HCloudVIPConfig", "name": address?, "link": link, "apiToken": token.expose(),
        }))
    };
    on_links.into_iter().filter_map(document).collect()
}
