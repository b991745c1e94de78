//! Hetzner's cloud controller, which initialises the nodes and gives Services their load balancers.

use std::collections::BTreeMap;

use serde_json::json;
use talos_cloud_core::spec::{Cidr, Role};
use talos_cloud_core::{Addon, BuiltIn, KubeSecret, Secret};

use super::{Context, REPOSITORY, SECRET};

const CHART: &str = "hcloud-cloud-controller-manager";
const VERSION: &str = "1.35.0";

pub fn addon(&Context { spec, location, network, token, .. }: &Context<'_>) -> Addon {
    let pods = |ipv4| spec.network.pod_subnets.iter().find(|Cidr(range)| range.addr().is_ipv4() == ipv4);
    let mut values = json!({
        // Without the network it reports no private address, and the nodes stay tainted.
        "networking": {"enabled": true},
        "env": {
            // An overlay needs no routes.
            "HCLOUD_NETWORK_ROUTES_ENABLED": {"value": spec.addons.cilium.native_routing.to_string()},
            // The firewall would drop a Service's balancer at the public addresses.
            "HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": {"value": "true"},
            "HCLOUD_LOAD_BALANCERS_LOCATION": {"value": location},
        },
    });
    if let Some(Cidr(range)) = pods(true) {
        values["networking"]["clusterCIDR"] = json!(range);
    }
    if pods(false).is_some() {
        values["env"]["HCLOUD_INSTANCES_ADDRESS_FAMILY"] = json!({"value": "dualstack"});
    }
    // No node comes into service until the controller runs somewhere.
    let taints = spec.pools.iter().filter(|pool| pool.role == Role::ControlPlane).flat_map(|pool| &pool.taints);
    values["additionalTolerations"] =
        taints.map(|taint| json!({"key": taint.key, "operator": "Exists", "effect": taint.effect})).collect();

    let data = BTreeMap::from([("token".to_owned(), token.clone()), ("network".to_owned(), Secret::new(network))]);
    let mut addon = Addon::published(BuiltIn::CloudController, REPOSITORY, CHART, VERSION, values);
    addon.secrets = vec![KubeSecret::new(SECRET, data)];
    addon
}
