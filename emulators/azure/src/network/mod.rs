//! Microsoft.Network.

mod addresses;
mod balancer;
mod interface;
mod peering;
pub mod security;
mod vnet;

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

pub use self::addresses::{NAT_GATEWAY, PUBLIC_IP};
pub use self::balancer::BALANCER;
pub use self::interface::INTERFACE;
pub use self::peering::connected_peers;
pub use self::security::SECURITY_GROUP;
pub use self::vnet::{NETWORK, address_space};
use crate::json::Json;
use crate::kind::Kind;

const BASE: Kind =
    Kind { api_version: "2024-03-01", first_state: "Updating", write_time: 1, delete_time: 1, ..Kind::PLAIN };
const VERSIONS: [&str; 2] = ["IPv4", "IPv6"];

/// Of an interface's or a front end's configuration.
pub fn private_address(configuration: &Value) -> Option<IpAddr> {
    configuration.text("/properties/privateIPAddress").parse().ok()
}

/// Of a public address, once it has one.
pub fn public_address(body: &Value) -> Option<IpAddr> {
    body.text("/properties/ipAddress").parse().ok()
}

fn overlap(one: &IpNet, other: &IpNet) -> bool {
    one.contains(other) || other.contains(one)
}

fn any_overlap(ranges: &[IpNet]) -> bool {
    ranges.iter().enumerate().any(|(index, one)| ranges.iter().take(index).any(|other| overlap(one, other)))
}
