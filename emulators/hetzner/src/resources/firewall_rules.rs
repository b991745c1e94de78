use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};

use crate::error::{Result, require};

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    description: Option<String>,
    pub direction: Direction,
    pub protocol: Protocol,
    port: Option<String>,
    #[serde(default)]
    source_ips: Vec<IpNet>,
    #[serde(default)]
    destination_ips: Vec<IpNet>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
    Icmp,
    Esp,
    Gre,
}

impl Rule {
    pub fn open_to_all(tcp_port: u16) -> Self {
        Self {
            description: None,
            direction: Direction::In,
            protocol: Protocol::Tcp,
            port: Some(tcp_port.to_string()),
            source_ips: vec![Ipv4Net::default().into(), Ipv6Net::default().into()],
            destination_ips: Vec::new(),
        }
    }

    /// The other end of the traffic that the rule admits.
    pub fn peers(&self) -> &[IpNet] {
        match self.direction {
            Direction::In => &self.source_ips,
            Direction::Out => &self.destination_ips,
        }
    }

    pub fn ports(&self) -> Option<RangeInclusive<u16>> {
        let text = self.port.as_deref()?;
        if text == "any" {
            return Some(1..=u16::MAX);
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?).filter(|ports| *ports.start() > 0 && !ports.is_empty())
    }

    fn check(&self, path: &str) -> Result<()> {
        let field = |name| format!("{path}.{name}");
        let (peers, unused) = match self.direction {
            Direction::In => (field("source_ips"), field("destination_ips")),
            Direction::Out => (field("destination_ips"), field("source_ips")),
        };
        require((1..=100).contains(&self.peers().len()), &peers, "must hold between 1 and 100 blocks")?;
        require(self.peers().iter().all(|block| *block == block.trunc()), &peers, "has host bits set")?;
        require(self.source_ips.is_empty() || self.destination_ips.is_empty(), &unused, "does not fit the direction")?;
        if matches!(self.protocol, Protocol::Tcp | Protocol::Udp) {
            require(self.ports().is_some(), &field("port"), "must be a port or a range of ports")?;
        } else {
            require(self.port.is_none(), &field("port"), "is only allowed for tcp and udp")?;
        }
        let brief = self.description.as_ref().is_none_or(|text| text.chars().count() <= 255);
        require(brief, &field("description"), "is too long")
    }
}

pub fn check(rules: &[Rule]) -> Result<()> {
    require(rules.len() <= 50, "rules", "at most 50 rules are allowed")?;
    let effective: usize = rules.iter().map(|rule| rule.peers().len()).sum();
    require(effective <= 500, "rules", "at most 500 effective rules are allowed")?;
    for (index, rule) in rules.iter().enumerate() {
        rule.check(&format!("rules[{index}]"))?;
    }
    Ok(())
}
