//! How the Internet sees an interface. For calls out, a NAT gateway comes before the interface's own address, that
//! before an outbound rule, and that before a balancing rule.

use std::net::{IpAddr, Ipv4Addr};

use serde_json::Value;
use talos_cloud_emulator_world::Exposure;

use crate::json::Json;
use crate::network::{private_address, public_address};
use crate::store::{Resource, Store};

/// Stands for the address that Azure lends where nothing else gives egress, and which it may change.
const DEFAULT_OUTBOUND: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 19, 128, 0));
const PUBLIC: &str = "/properties/publicIPAddress";
pub const POOLS: &str = "/properties/loadBalancerBackendAddressPools";

/// Of one address family.
pub struct Outside<'a> {
    pub exposure: Exposure,
    /// What gets out: `All`, `Tcp` or `Udp`.
    pub protocol: &'a str,
}

impl<'a> Outside<'a> {
    pub fn of(store: &'a Store, interface: &'a Resource, is_ipv4: bool) -> Self {
        let is_of_family = |it: &&Value| private_address(it).is_some_and(|address| address.is_ipv4() == is_ipv4);
        let configuration = interface.configurations().iter().find(is_of_family).unwrap_or(&Value::Null);
        let subnet = store.follow(configuration, "/properties/subnet");
        let gateway = store.follow(subnet, "/properties/natGateway");
        let translated = public_address(store.follow(gateway, "/properties/publicIpAddresses/0")).filter(|_| is_ipv4);
        let exposure = match (public_address(store.follow(configuration, PUBLIC)), translated) {
            (Some(inbound), Some(outbound)) => Exposure::Split { inbound, outbound },
            (Some(own), None) => Exposure::Public(own),
            (None, Some(outbound)) => Exposure::Outbound(outbound),
            (None, None) => match through_balancer(store, configuration, is_ipv4) {
                Some((address, protocol)) => return Self { exposure: Exposure::Outbound(address), protocol },
                None if is_ipv4 && gateway.is_null() && has_default_access(subnet, configuration) => {
                    Exposure::Outbound(DEFAULT_OUTBOUND)
                }
                None => Exposure::None,
            },
        };
        Self { exposure, protocol: "All" }
    }
}

/// Any Standard load balancer ends it, even an internal one.
fn has_default_access(subnet: &Value, configuration: &Value) -> bool {
    subnet.at("/properties/defaultOutboundAccess") != false && configuration.items(POOLS).is_empty()
}

fn through_balancer<'a>(store: &'a Store, configuration: &Value, is_ipv4: bool) -> Option<(IpAddr, &'a str)> {
    configuration.targets(POOLS).find_map(|pool| {
        let balancer = store.get(&pool.owner())?;
        let outbound =
            balancer.list("outboundRules").iter().map(|rule| (rule, "/properties/frontendIPConfigurations/0"));
        let balancing =
            balancer.list("loadBalancingRules").iter().filter(|it| it.at("/properties/disableOutboundSnat") != true);
        let rules = outbound.chain(balancing.map(|rule| (rule, "/properties/frontendIPConfiguration")));
        let mut rules = rules.filter(|(rule, _)| rule.target("/properties/backendAddressPool").as_ref() == Some(&pool));
        rules.find_map(|(rule, front_end)| {
            let address = public_address(store.follow(store.follow(rule, front_end), PUBLIC))?;
            (address.is_ipv4() == is_ipv4).then_some((address, rule.text("/properties/protocol")))
        })
    })
}
