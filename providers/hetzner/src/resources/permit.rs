//! One rule of a firewall, in a form that can be compared.

use std::collections::BTreeSet;
use std::fmt;

use hcloud::models;
use hcloud::models::rule::{Direction, Protocol};
use ipnet::IpNet;

use crate::api::Rule;

pub const MAX_RULE_RANGES: usize = 100;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permit {
    pub direction: Direction,
    pub protocol: Protocol,
    /// The first and the last.
    pub ports: Option<(u16, u16)>,
    pub ranges: BTreeSet<IpNet>,
    pub description: Option<String>,
}

impl Permit {
    pub fn tcp(port: u16, sources: &[IpNet]) -> Self {
        Self { protocol: Protocol::Tcp, ports: Some((port, port)), ..Self::ping(sources) }
    }

    pub fn ping(sources: &[IpNet]) -> Self {
        let ranges = sources.iter().map(IpNet::trunc).collect();
        Self { direction: Direction::In, protocol: Protocol::Icmp, ports: None, ranges, description: None }
    }

    /// `None` for a rule of a kind that is newer than this program.
    pub fn of(rule: &Rule) -> Option<Self> {
        let ports = rule.port.as_deref().and_then(ports);
        Some(Self {
            direction: serde_json::from_value(rule.direction.as_str().into()).ok()?,
            protocol: serde_json::from_value(rule.protocol.as_str().into()).ok()?,
            ports,
            ranges: rule.source_ips.iter().chain(&rule.destination_ips).copied().collect(),
            description: rule.description.clone().filter(|text| !text.is_empty()),
        })
    }

    pub fn covers(&self, direction: Direction, protocol: Protocol, port: u16) -> bool {
        (self.direction, self.protocol) == (direction, protocol)
            && self.ports.is_some_and(|(first, last)| (first..=last).contains(&port))
    }

    pub fn port_text(&self) -> Option<String> {
        self.ports.map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
    }

    pub fn rule(&self) -> models::Rule {
        let ranges =
            |direction| (self.direction == direction).then(|| self.ranges.iter().map(IpNet::to_string).collect());
        models::Rule {
            description: self.description.clone().map(Some),
            direction: self.direction,
            protocol: self.protocol,
            port: self.port_text().map(Some),
            source_ips: ranges(Direction::In),
            destination_ips: ranges(Direction::Out),
        }
    }
}

impl fmt::Display for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.ranges.iter().map(IpNet::to_string).collect();
        let way = if self.direction == Direction::In { "from" } else { "to" };
        let port = self.port_text().map(|port| format!(" {port}")).unwrap_or_default();
        write!(f, "{}{port} {way} {}", format!("{:?}", self.protocol).to_uppercase(), ranges.join(", "))
    }
}

/// The first and last port of `80`, `30000-32767` or `any`.
pub fn ports(text: &str) -> Option<(u16, u16)> {
    if text.trim().eq_ignore_ascii_case("any") {
        return Some((1, u16::MAX));
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((first.trim().parse().ok()?, last.trim().parse().ok()?)).filter(|(first, last)| (1..=*last).contains(first))
}
