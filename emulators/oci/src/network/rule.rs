//! One rule of a security list or a security group.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use talos_cloud_emulator_world::Protocol;

use super::check_range;
use crate::error::{ApiError, Result, require};

const EVERY_PORT: RangeInclusive<u16> = 1..=u16::MAX;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// `all`, or an IP protocol number.
    protocol: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_type: Option<PeerType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_type: Option<PeerType>,
    #[serde(default)]
    pub is_stateless: bool,
    tcp_options: Option<PortOptions>,
    udp_options: Option<PortOptions>,
    icmp_options: Option<IcmpOptions>,
    description: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Direction {
    Ingress,
    Egress,
}

pub enum Peer<'a> {
    Range(IpNet),
    Group(&'a String),
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum PeerType {
    CidrBlock,
    NetworkSecurityGroup,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PortOptions {
    destination_port_range: Option<PortRange>,
    source_port_range: Option<PortRange>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct PortRange {
    min: u16,
    max: u16,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct IcmpOptions {
    r#type: u8,
    code: Option<u8>,
}

pub struct Ports {
    pub source: RangeInclusive<u16>,
    pub destination: RangeInclusive<u16>,
}

impl Rule {
    /// Checks the rule, and fills in the type of its peer.
    pub fn admit(&mut self, direction: Direction, vcn_has_ipv6: bool) -> Result<()> {
        let (name, peer, peer_type, other) = match direction {
            Direction::Ingress => ("source", &self.source, &mut self.source_type, &self.destination),
            Direction::Egress => ("destination", &self.destination, &mut self.destination_type, &self.source),
        };
        let peer = peer.as_ref().ok_or_else(|| ApiError::missing(name))?;
        require(other.is_none(), "A security rule has a source or a destination, not both")?;
        if let PeerType::CidrBlock = peer_type.get_or_insert(PeerType::CidrBlock) {
            let range: IpNet =
                peer.parse().map_err(|_| ApiError::invalid(format!("Invalid {name}: {peer} is no CIDR")))?;
            check_range(range)?;
            require(vcn_has_ipv6 || range.addr().is_ipv4(), "The VCN is not enabled for IPv6")?;
        }

        let protocol = self.protocol.as_str();
        require(protocol == "all" || protocol.parse::<u8>().is_ok(), format!("Invalid protocol: {protocol}"))?;
        require(self.tcp_options.is_none() || protocol == "6", "tcpOptions are only valid for protocol 6")?;
        require(self.udp_options.is_none() || protocol == "17", "udpOptions are only valid for protocol 17")?;
        require(self.icmp_options.is_none() || matches!(protocol, "1" | "58"), "icmpOptions need protocol 1 or 58")?;
        let options = self.tcp_options.or(self.udp_options).unwrap_or_default();
        let mut ranges = options.destination_port_range.iter().chain(&options.source_port_range);
        require(ranges.all(|range| (1..=range.max).contains(&range.min)), "Invalid port range")?;
        let described = self.description.as_ref().is_none_or(|text| (1..=255).contains(&text.chars().count()));
        require(described, "A description must have 1 to 255 characters")
    }

    /// A rule that was admitted has one.
    pub fn peer(&self) -> Option<Peer<'_>> {
        let source = self.source.as_ref().zip(self.source_type);
        match source.or(self.destination.as_ref().zip(self.destination_type))? {
            (range, PeerType::CidrBlock) => range.parse().ok().map(Peer::Range),
            (id, PeerType::NetworkSecurityGroup) => Some(Peer::Group(id)),
        }
    }

    /// `None` if the rule is not about this protocol.
    pub fn ports(&self, protocol: Protocol) -> Option<Ports> {
        let (number, options) = match protocol {
            Protocol::Tcp => ("6", self.tcp_options.unwrap_or_default()),
            Protocol::Udp => ("17", self.udp_options.unwrap_or_default()),
        };
        let ports = |range: Option<PortRange>| range.map_or(EVERY_PORT, |range| range.min..=range.max);
        let ports =
            Ports { source: ports(options.source_port_range), destination: ports(options.destination_port_range) };
        [number, "all"].contains(&self.protocol.as_str()).then_some(ports)
    }
}
