//! Network security groups, and what their rules mean.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{BASE, any_overlap};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::json::Json;
use crate::kind::Kind;
use crate::store::Resource;

const RULES: &str = "securityRules";
const DEFAULT_RULES: &str = "defaultSecurityRules";
/// Name, priority, source and destination. The name says the rest.
const DEFAULTS: [(&str, u32, &str, &str); 6] = [
    ("AllowVnetInBound", 65000, "VirtualNetwork", "VirtualNetwork"),
    ("AllowAzureLoadBalancerInBound", 65001, "AzureLoadBalancer", "*"),
    ("DenyAllInBound", 65500, "*", "*"),
    ("AllowVnetOutBound", 65000, "VirtualNetwork", "VirtualNetwork"),
    ("AllowInternetOutBound", 65001, "*", "Internet"),
    ("DenyAllOutBound", 65500, "*", "*"),
];

pub static SECURITY_GROUP: Kind = Kind {
    name: "network_security_group",
    resource_type: "Microsoft.Network/networkSecurityGroups",
    children: &[RULES],
    admit,
    ..BASE
};

pub struct SecurityRule {
    pub priority: u64,
    pub is_inbound: bool,
    pub allows: bool,
    pub protocol: String,
    pub source: Side,
    pub destination: Side,
}

pub struct Side {
    pub addresses: Addresses,
    pub ports: Vec<RangeInclusive<u16>>,
}

pub enum Addresses {
    Any,
    Internet,
    VirtualNetwork,
    LoadBalancer,
    Ranges(Vec<IpNet>),
}

/// A group's rules and the built-in ones, in the order in which they are tried.
pub fn rules(group: &Value) -> Vec<SecurityRule> {
    let defaults = default_rules(group.text("/id"));
    let all = group.items("/properties/securityRules").iter().chain(&defaults);
    let mut rules: Vec<_> = all.filter_map(|rule| SecurityRule::parse(rule).ok()).collect();
    rules.sort_by_key(|rule| rule.priority);
    rules
}

fn admit(_: &mut Arm, draft: &mut Resource, _: Option<&Resource>) -> Result<()> {
    let mut taken = BTreeSet::new();
    for rule in draft.list_mut(RULES) {
        rule.choose("/properties/direction", &["Inbound", "Outbound"])?;
        rule.choose("/properties/access", &["Allow", "Deny"])?;
        rule.choose("/properties/protocol", &["Tcp", "Udp", "Icmp", "Esp", "Ah", "*"])?;
        let (name, parsed) = (rule.text("/name").to_owned(), SecurityRule::parse(rule)?);
        require!(
            (100..=4096).contains(&parsed.priority),
            400,
            "SecurityRuleInvalidPriority",
            "Security rule {name} has an invalid priority. It must be from 100 to 4096."
        );
        require!(
            taken.insert((parsed.priority, parsed.is_inbound)),
            400,
            "SecurityRuleConflict",
            "Security rule {name} conflicts with another. Rules cannot have the same Priority and Direction."
        );
        let is_short = rule.text("/properties/description").chars().count() <= 140;
        require!(is_short, 400, "SecurityRuleDescriptionTooLong", "The description of {name} is over 140 characters.");
        for list in ["sourcePortRanges", "destinationPortRanges", "sourceAddressPrefixes", "destinationAddressPrefixes"]
        {
            rule.default_to(&format!("/properties/{list}"), json!([]));
        }
    }
    draft.body.set(&format!("/properties/{DEFAULT_RULES}"), default_rules(&draft.id.to_string()));
    Ok(())
}

fn default_rules(group: &str) -> Vec<Value> {
    let rule = |(name, priority, source, destination): (&str, u32, &str, &str)| {
        let properties = json!({
            "provisioningState": "Succeeded",
            "priority": priority,
            "direction": if name.ends_with("InBound") { "Inbound" } else { "Outbound" },
            "access": if name.starts_with("Allow") { "Allow" } else { "Deny" },
            "protocol": "*",
            "sourceAddressPrefix": source,
            "sourcePortRange": "*",
            "destinationAddressPrefix": destination,
            "destinationPortRange": "*",
        });
        json!({"name": name, "id": format!("{group}/{DEFAULT_RULES}/{name}"), "properties": properties})
    };
    DEFAULTS.map(rule).into()
}

impl SecurityRule {
    fn parse(rule: &Value) -> Result<Self> {
        let (source, destination) = (Side::parse(rule, "source")?, Side::parse(rule, "destination")?);
        let families: BTreeSet<_> =
            source.ranges().iter().chain(destination.ranges()).map(IpNet::max_prefix_len).collect();
        require!(
            families.len() <= 1,
            400,
            "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
            "Security rule {} contains IP addresses or prefixes that belong to different address families.",
            rule.text("/name")
        );
        Ok(Self {
            priority: rule.at("/properties/priority").as_u64().unwrap_or_default(),
            is_inbound: rule.is("/properties/direction", "Inbound"),
            allows: rule.is("/properties/access", "Allow"),
            protocol: rule.text("/properties/protocol").to_owned(),
            source,
            destination,
        })
    }
}

impl Side {
    fn parse(rule: &Value, side: &str) -> Result<Self> {
        let name = rule.text("/name");
        let refuse =
            |code, text: &str| ApiError::new(400, code, format!("Security rule {name} has the invalid '{text}'."));
        let (prefix, prefixes) = either(rule, &format!("{side}AddressPrefix"), "es")?;
        let addresses = match prefix.to_ascii_lowercase().as_str() {
            "*" => Addresses::Any,
            "internet" => Addresses::Internet,
            "virtualnetwork" => Addresses::VirtualNetwork,
            "azureloadbalancer" => Addresses::LoadBalancer,
            _ => {
                let parse = |text| range(text).ok_or_else(|| refuse("SecurityRuleInvalidAddressPrefix", text));
                Addresses::Ranges(prefixes.into_iter().map(parse).collect::<Result<_>>()?)
            }
        };
        let ports = match either(rule, &format!("{side}PortRange"), "s")? {
            ("*", _) => vec![0..=u16::MAX],
            (_, all) => {
                let parse = |text| ports(text).ok_or_else(|| refuse("SecurityRuleInvalidPortRange", text));
                all.into_iter().map(parse).collect::<Result<_>>()?
            }
        };
        let side = Self { addresses, ports };
        let code = "OverlappingSubnetsNotPermittedInSecurityRule";
        require!(!any_overlap(side.ranges()), 400, code, "Security rule {name} contains overlapping address prefixes.");
        Ok(side)
    }

    fn ranges(&self) -> &[IpNet] {
        if let Addresses::Ranges(ranges) = &self.addresses { ranges } else { &[] }
    }
}

/// The singular's text, which alone may be a star or a tag, and the texts of whichever form was given.
fn either<'a>(rule: &'a Value, field: &str, plural_ending: &str) -> Result<(&'a str, Vec<&'a str>)> {
    let (singular, plural) = (format!("/properties/{field}"), format!("/properties/{field}{plural_ending}"));
    require!(
        rule.text(&singular).is_empty() != rule.items(&plural).is_empty(),
        400,
        "SecurityRuleParametersMissing",
        "Security rule {} must have either {field} or {field}{plural_ending}, and not both.",
        rule.text("/name")
    );
    Ok((rule.text(&singular), rule.one_or_many(&singular, &plural)))
}

fn range(text: &str) -> Option<IpNet> {
    let range = text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    range.filter(|range| *range == range.trunc())
}

fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|ports| !ports.is_empty())
}
