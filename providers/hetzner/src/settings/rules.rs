//! The user's firewall rules and routes.

use std::collections::BTreeSet;

use hcloud::models::rule::{Direction, Protocol};
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;
use talos_cloud_core::spec::{AdminRange, Cidr, overlap};
use talos_cloud_core::{Error, Result};

use super::block::RouteKeys;
use super::ipv4;
use crate::addresses::{Addresses, PUBLIC_GATEWAY, is_private};
use crate::api::Route;
use crate::resources::TALOS_PORT;
use crate::resources::permit::{MAX_RULE_RANGES, Permit, ports};

const MAX_DESCRIPTION: usize = 255;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HetznerFirewallRule")]
pub struct RuleKeys {
    /// Default: `in`. The first `out` rule closes all other outbound traffic.
    direction: Option<Way>,
    protocol: Traffic,
    /// For TCP and UDP: a port, a range such as 30000-32767, or `any`.
    #[schemars(extend("type" = ["string", "integer"]))]
    port: Option<String>,
    /// The sources of inbound traffic, or the destinations of outbound traffic.
    cidrs: Vec<AdminRange>,
    description: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Way {
    In,
    Out,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Traffic {
    Tcp,
    Udp,
    Icmp,
    Esp,
    Gre,
}

impl RuleKeys {
    pub fn check(self) -> Result<Permit> {
        let protocol = match self.protocol {
            Traffic::Tcp => Protocol::Tcp,
            Traffic::Udp => Protocol::Udp,
            Traffic::Icmp => Protocol::Icmp,
            Traffic::Esp => Protocol::Esp,
            Traffic::Gre => Protocol::Gre,
        };
        let ports = match (protocol, &self.port) {
            (Protocol::Tcp | Protocol::Udp, Some(text)) => Some(ports(text).ok_or_else(|| {
                Error::input(format!("`{text}` is not a port, a range such as 30000-32767, or `any`"))
            })?),
            (Protocol::Tcp | Protocol::Udp, None) => return Err(Error::input("a TCP or UDP rule needs a `port`")),
            (_, Some(_)) => return Err(Error::input("only TCP and UDP have ports")),
            (_, None) => None,
        };
        let fixed = |range: &AdminRange| match range {
            AdminRange::Fixed(range) => Ok(*range),
            AdminRange::Auto => Err(Error::input("`auto` belongs to the lists under `network`: write the range here")),
        };
        let ranges: BTreeSet<IpNet> = self.cidrs.iter().map(fixed).collect::<Result<_>>()?;
        if !(1..=MAX_RULE_RANGES).contains(&ranges.len()) {
            return Err(Error::input(format!("a rule takes 1 to {MAX_RULE_RANGES} `cidrs`, not {}", ranges.len())));
        }
        if self.description.as_ref().is_some_and(|text| text.chars().count() > MAX_DESCRIPTION) {
            return Err(Error::input(format!("a rule's description has at most {MAX_DESCRIPTION} characters")));
        }
        let direction = if self.direction == Some(Way::Out) { Direction::Out } else { Direction::In };
        let permit = Permit {
            direction,
            protocol,
            ports,
            ranges,
            description: self.description.filter(|text| !text.is_empty()),
        };
        if permit.covers(Direction::In, Protocol::Tcp, TALOS_PORT) {
            let error = Error::input(format!("this rule opens the Talos API on port {TALOS_PORT}"));
            return Err(error.with_hint("list who may reach that in `network.talosApiCidrs`"));
        }
        Ok(permit)
    }
}

impl RouteKeys {
    pub fn check(self, addresses: &Addresses, pods: &[Cidr], earlier: &[Route]) -> Result<Route> {
        let route = Route { destination: ipv4(self.destination)?, gateway: self.gateway };
        let (Route { destination, gateway }, network) = (route, addresses.network);
        let overlaps = |other: &ipnet::Ipv4Net| overlap(*other, destination);
        let clashes = |other: &&Route| other.is_default() == route.is_default() && overlaps(&other.destination);
        let mistake = if !route.is_default() && (!is_private(destination) || destination.contains(&PUBLIC_GATEWAY)) {
            format!("a destination is 0.0.0.0/0 or a private range without {PUBLIC_GATEWAY}, not {destination}")
        } else if !route.is_default() && overlaps(&addresses.subnet) {
            format!("the destination {destination} overlaps the node subnet {}", addresses.subnet)
        } else if !route.is_default() && pods.iter().any(|pods| matches!(pods.0, IpNet::V4(pods) if overlaps(&pods))) {
            format!("the destination {destination} overlaps the pod range")
        } else if let Some(other) = earlier.iter().find(clashes) {
            format!("the destination {destination} overlaps that of the route to {}", other.destination)
        } else if !network.contains(&gateway) || gateway == addresses.gateway() {
            format!("the gateway is a server's address in the network {network}, which {gateway} is not")
        } else if gateway == addresses.endpoint() {
            format!("{gateway} is kept for the Kubernetes API")
        } else {
            return Ok(route);
        };
        Err(Error::input(mistake))
    }
}
