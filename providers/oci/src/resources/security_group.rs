//! Network security groups. Our rules are known by their description, and anybody else's stay.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};

use super::part::upkeep;
use super::steps;
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};

const MARK: &str = "talos-cloud: ";
const RULES_PER_REQUEST: usize = 25;

pub struct SecurityGroups(pub Arc<Account>);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub vcn_id: Ocid,
}

impl Entity for Group {
    const COLLECTION: &'static str = "networkSecurityGroups";
}

#[derive(Clone)]
pub struct SecurityGroup {
    pub record: Record<Group>,
    rules: Vec<Listed>,
}

pub struct SecurityGroupSpec {
    pub vcn: Ocid,
    pub permits: Vec<Permit>,
}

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

#[derive(Clone, Deserialize)]
struct Listed {
    id: String,
    #[serde(flatten)]
    rule: Rule,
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
    fn rule(&self, group: &Ocid) -> Rule {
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
    pub fn admits_the_world(&self, port: u16) -> bool {
        let source = self.source.as_ref().and_then(|text| text.parse().ok());
        let ports = self.tcp_options.as_ref().and_then(|options| options.destination_port_range.as_ref());
        source.as_ref().is_some_and(is_the_world)
            && matches!(self.protocol.as_str(), "all" | "6")
            && ports.is_none_or(|ports| (ports.min..=ports.max).contains(&port))
    }

    /// Without what OCI may add or spell in its own way.
    fn normalised(&self) -> Self {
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

impl SecurityGroup {
    /// The rules to add, and the ids of those to remove, repeats among them.
    fn changes(&self, spec: &SecurityGroupSpec) -> (Vec<Rule>, Vec<&str>) {
        let mut missing: BTreeSet<_> = spec.permits.iter().map(|permit| permit.rule(&self.record.id)).collect();
        let ours = self.rules.iter().filter(|listed| listed.rule.description.starts_with(MARK));
        let surplus = ours.filter(|listed| !missing.remove(&listed.rule.normalised()));
        let surplus = surplus.map(|listed| listed.id.as_str()).collect();
        (missing.into_iter().collect(), surplus)
    }
}

impl SecurityGroups {
    async fn with_rules(&self, record: Record<Group>) -> Result<SecurityGroup> {
        let path = [Group::COLLECTION, record.id.as_str(), "securityRules"];
        let rules = match record.life() {
            Life::Ready => self.0.client.get(Service::Core, &path).settling(true).all().await?,
            _ => Vec::new(),
        };
        Ok(SecurityGroup { record, rules })
    }
}

#[async_trait]
impl Resource for SecurityGroups {
    const KIND: &'static str = "security group";
    type Spec = SecurityGroupSpec;
    type State = SecurityGroup;

    async fn list(&self) -> Result<Vec<Found<SecurityGroup>>> {
        let complete = |Found { name, owner, state, .. }| async move {
            Ok(Found::new(name, owner, self.with_rules(state).await?))
        };
        try_join_all(self.0.list().await?.into_iter().map(complete)).await
    }

    fn diff(&self, spec: &SecurityGroupSpec, group: &SecurityGroup) -> Diff {
        let (missing, surplus) = group.changes(spec);
        let count = |verb, count| (count > 0).then(|| format!("{verb} {count} of its rules"));
        steps([upkeep(&group.record, &self.0.tags), count("add", missing.len()), count("remove", surplus.len())])
    }

    async fn create(&self, name: &str, spec: &SecurityGroupSpec, _: &Progress) -> Result<SecurityGroup> {
        let record = self.0.create(&self.0.tags_for(name), json!({"displayName": name, "vcnId": spec.vcn})).await?;
        Ok(SecurityGroup { record, rules: Vec::new() })
    }

    async fn update(&self, spec: &Self::Spec, group: &SecurityGroup, progress: &Progress) -> Result<SecurityGroup> {
        let account = &self.0;
        let mut record = account.ready(&group.record, progress).await?;
        if record.tags.lacking(&account.tags).is_some() {
            record = account.retag(&record, &account.tags).await?;
        }
        // Adding takes no retry token, so only what is missing now is added.
        let group = self.with_rules(record).await?;
        let (missing, surplus) = group.changes(spec);
        let action =
            |name| account.client.post(Service::Core, &[Group::COLLECTION, group.record.id.as_str(), "actions", name]);
        // Removing comes first, or a changed list of admins could pass the limit of 120 rules.
        for ids in surplus.chunks(RULES_PER_REQUEST) {
            action("removeSecurityRules").json(json!({"securityRuleIds": ids})).send().await?;
        }
        for rules in missing.chunks(RULES_PER_REQUEST) {
            action("addSecurityRules").json(json!({"securityRules": rules})).send().await?;
        }
        self.with_rules(group.record.clone()).await
    }

    async fn delete(&self, group: &SecurityGroup, progress: &Progress) -> Result<()> {
        self.0.delete(&group.record, progress).await
    }
}
