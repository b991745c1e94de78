//! Security rules: as the plan states them, and as OCI spells them.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::client::Ocid;

const MARK: &str = "talos-cloud: ";

#[derive(Clone)]
pub struct Permit {
    pub purpose: &'static str,
    pub peer: Peer,
    pub traffic: Traffic,
}

#[derive(Clone)]
pub enum Peer {
    From(IpNet),
    To(IpNet),
    FromMembers,
    FromGroup(Ocid),
}

#[derive(Clone, Copy)]
pub enum Traffic {
    All,
    Tcp(u16, u16),
    Udp(u16, u16),
    /// With a type and a code, or all of it.
    Icmp(Option<(u8, u8)>),
    IcmpV6(Option<(u8, u8)>),
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    description: String,
    direction: String,
    protocol: String,
    is_stateless: bool,
    source: Option<String>,
    source_type: Option<String>,
    destination: Option<String>,
    destination_type: Option<String>,
    tcp_options: Option<Ports>,
    udp_options: Option<Ports>,
    icmp_options: Option<Icmp>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ports {
    destination_port_range: Option<PortRange>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct PortRange {
    min: u16,
    max: u16,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Icmp {
    r#type: u8,
    code: Option<u8>,
}

impl Permit {
    pub(super) fn rule(&self, group: &Ocid) -> Rule {
        let ports = |min, max| Some(Ports { destination_port_range: Some(PortRange { min, max }) });
        let icmp = |only: Option<(u8, u8)>| only.map(|(r#type, code)| Icmp { r#type, code: Some(code) });
        let mut rule = Rule { description: format!("{MARK}{}", self.purpose), ..Rule::default() };
        let protocol;
        match self.traffic {
            Traffic::All => protocol = "all",
            Traffic::Tcp(min, max) => (protocol, rule.tcp_options) = ("6", ports(min, max)),
            Traffic::Udp(min, max) => (protocol, rule.udp_options) = ("17", ports(min, max)),
            Traffic::Icmp(only) => (protocol, rule.icmp_options) = ("1", icmp(only)),
            Traffic::IcmpV6(only) => (protocol, rule.icmp_options) = ("58", icmp(only)),
        }
        let (peer, kind) = match &self.peer {
            Peer::From(range) | Peer::To(range) => (range.to_string(), "CIDR_BLOCK"),
            Peer::FromMembers => (group.to_string(), "NETWORK_SECURITY_GROUP"),
            Peer::FromGroup(other) => (other.to_string(), "NETWORK_SECURITY_GROUP"),
        };
        let (protocol, peer, kind) = (protocol.to_owned(), Some(peer), Some(kind.to_owned()));
        match self.peer {
            Peer::To(_) => {
                Rule { direction: "EGRESS".into(), protocol, destination: peer, destination_type: kind, ..rule }
            }
            _ => Rule { direction: "INGRESS".into(), protocol, source: peer, source_type: kind, ..rule },
        }
    }
}

impl Rule {
    pub(super) fn is_ours(&self) -> bool {
        self.description.starts_with(MARK)
    }

    pub fn admits_the_world(&self, port: u16) -> bool {
        let source = self.source.as_ref().and_then(|text| text.parse().ok());
        let ports = self.tcp_options.as_ref().and_then(|options| options.destination_port_range.as_ref());
        source.as_ref().is_some_and(is_the_world)
            && matches!(self.protocol.as_str(), "all" | "6")
            && ports.is_none_or(|ports| (ports.min..=ports.max).contains(&port))
    }

    /// Without what OCI may add or spell in its own way.
    pub(super) fn normalised(&self) -> Self {
        let respell = |peer: &Option<String>| {
            peer.as_ref().map(|text| text.parse::<IpNet>().map_or_else(|_| text.clone(), |range| range.to_string()))
        };
        let (source, destination) = (respell(&self.source), respell(&self.destination));
        let source_type = source.as_ref().and(self.source_type.clone());
        let destination_type = destination.as_ref().and(self.destination_type.clone());
        Self { source, source_type, destination, destination_type, ..self.clone() }
    }
}

/// Wide enough to catch the world written in halves, or as 2000::/3.
pub fn is_the_world(range: &IpNet) -> bool {
    range.prefix_len() < 7
}
