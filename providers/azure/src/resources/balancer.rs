//! Public load balancers. An internal one would not do, as it drops a backend's call to itself.

use serde_json::{Value, json};
use talos_cloud_core::{Diff, Endpoints};

use super::part::{Part, Wanted};
use crate::arm::{Id, Record, covers, types};
use crate::settings::{Front, Settings};

/// The names of the front ends, of their pools, and of an interface's configurations.
pub const FAMILIES: [&str; 2] = ["ipv4", "ipv6"];

pub struct Balancer;

impl Balancer {
    /// `addresses` are the IPv4 one, and then the IPv6 one if the subnet has that family.
    pub fn body(id: &Id, front: Front, addresses: &[Id]) -> Value {
        let ports = if front == Front::Api { &[Endpoints::USUAL_PORT][..] } else { &[80, 443] };
        let own = |collection, name: &str| id.child(collection, name).reference();
        let named = |name: &str, properties: Value| json!({"name": name, "properties": properties});
        let (mut fronts, mut pools, mut rules) = (Vec::new(), Vec::new(), Vec::new());
        for (family, address) in FAMILIES.into_iter().zip(addresses) {
            let (front, pool) = (own("frontendIPConfigurations", family), Self::pool(id, family));
            fronts.push(named(family, json!({"publicIPAddress": address.reference()})));
            pools.push(json!({"name": family}));
            rules.extend(ports.iter().map(|port| {
                let properties = json!({
                    "protocol": "Tcp",
                    "frontendPort": port,
                    "backendPort": port,
                    "frontendIPConfiguration": front,
                    "backendAddressPool": pool,
                    "probe": own("probes", &format!("tcp-{port}")),
                    "idleTimeoutInMinutes": 30,
                    "enableTcpReset": true,
                    // IPv4 leaves by a NAT gateway or by the machine's own address. IPv6 leaves by this rule, as Azure
                    // lets no interface that has a public address join the pool of an outbound rule.
                    "disableOutboundSnat": family == "ipv4",
                });
                named(&format!("{family}-{port}"), properties)
            }));
        }
        // By TCP, since the API server admits no anonymous request, and only TLS 1.3.
        let probe =
            |port| named(&format!("tcp-{port}"), json!({"protocol": "Tcp", "port": port, "intervalInSeconds": 5}));
        json!({"sku": {"name": "Standard"}, "properties": {
            "frontendIPConfigurations": fronts,
            "backendAddressPools": pools,
            "probes": ports.iter().map(probe).collect::<Vec<_>>(),
            "loadBalancingRules": rules,
        }})
    }

    /// Interfaces join a pool by referring to it.
    pub fn pool(id: &Id, family: &str) -> Value {
        id.child("backendAddressPools", family).reference()
    }
}

impl Part for Balancer {
    const KIND: &'static str = "load balancer";
    const TYPE: &'static str = types::BALANCER;

    fn names(settings: &Settings) -> Vec<String> {
        settings.regions.iter().flat_map(|region| region.fronts().into_iter().map(|it| region.balancer(it))).collect()
    }

    fn change(wanted: &Wanted, balancer: &Record) -> Diff {
        match covers(&balancer.properties, wanted.properties()) {
            true => Diff::Same,
            false => Diff::Update("its front ends, rules or probes".to_owned()),
        }
    }
}
