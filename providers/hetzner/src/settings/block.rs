//! The keys of the `hetzner` block. Their doc comments are what editors show.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use talos_cloud_core::spec::{Cidr, Host};
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Place};

use super::rules::RuleKeys;
use crate::api::Id;

/// Settings for Hetzner Cloud.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Hetzner")]
pub struct Block {
    /// Where servers run, unless their pool says otherwise: fsn1 (the default), nbg1, hel1, ash, hil or sin.
    pub location: Option<Written>,
    /// `false` leaves out the load balancer in front of the Kubernetes API. It cannot change later.
    pub load_balancer: Option<bool>,
    /// Default: lb11.
    pub load_balancer_type: Option<Written>,
    /// A public address that Talos moves between the control planes: `true`, or an existing one's name or id.
    pub floating_ip: Switch,
    /// A private address that Talos moves between the control planes: `true`, or an address in the node subnet.
    pub alias_ip: Switch,
    /// The name or id of an existing network, which `networkRange` and `nodeSubnet` then describe.
    pub network: Option<Written>,
    /// The range of the private network, which cannot change later. Default: 10.0.0.0/16.
    pub network_range: Option<Cidr>,
    /// The part of the network that holds the nodes, which cannot change later. Default: its second /24.
    pub node_subnet: Option<Cidr>,
    /// Routes of the network, such as 0.0.0.0/0 through a NAT gateway of yours.
    pub routes: Vec<RouteKeys>,
    /// The name or id of an existing firewall, in place of the one that `network.adminCidrs` makes.
    pub firewall: Option<Written>,
    /// Further rules for the servers' public addresses.
    pub firewall_rules: Vec<RuleKeys>,
    /// `false` gives servers only a public IPv6 address. They then need a route for 0.0.0.0/0.
    pub public_ipv4: Option<bool>,
    /// Settings for single pools, by name. The control planes are `cp`.
    pub pools: BTreeMap<String, PoolKeys>,
    /// Keeps records for the names under `endpoint` in a zone of Hetzner DNS.
    pub dns: Option<DnsKeys>,
    /// The ids of existing Talos snapshots, in place of those that are built.
    pub images: ImageKeys,
    /// How a cluster that something else has built differs from ours. `adopt` works it out.
    pub adopted: Option<Adopted>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "HetznerAdopted")]
pub struct Adopted {
    /// The private address of the load balancer, or else of the first control plane, in place of the subnet's last.
    pub endpoint_address: Option<Ipv4Addr>,
    /// The servers have no firewall, and new ones get none.
    pub no_firewall: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "HetznerPool")]
pub struct PoolKeys {
    /// A location in the cluster's network zone, or a list that the nodes take in turn.
    #[schemars(schema_with = "locations")]
    pub location: Option<Node>,
    pub public_ipv4: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HetznerRoute")]
pub struct RouteKeys {
    /// A private range, or 0.0.0.0/0.
    pub destination: Cidr,
    /// The address of a member of the network.
    pub gateway: Ipv4Addr,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HetznerDns")]
pub struct DnsKeys {
    /// An existing primary zone of the project, such as example.com.
    pub zone: Host,
    /// In seconds, at least 60. Default: 300.
    pub ttl: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "HetznerImages")]
pub struct ImageKeys {
    pub amd64: Option<Id>,
    pub arm64: Option<Id>,
}

/// A name or id of something in the cloud, and where the file gives it.
#[derive(Clone)]
pub struct Written {
    pub name: String,
    pub place: Place,
}

impl Written {
    fn from_node(node: &Node) -> Result<Self, Error> {
        let name = node.text().map(str::trim).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Error::input("expected a name"))?;
        Ok(Self { name: name.to_owned(), place: node.place.clone() })
    }
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, Self::from_node)
    }
}

impl JsonSchema for Written {
    fn schema_name() -> Cow<'static, str> {
        "HetznerName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}

/// `false`, `true`, or which one.
#[derive(Clone, Default)]
pub enum Switch {
    #[default]
    Off,
    On,
    Chosen(Written),
}

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, |node| match node.read() {
            Ok(true) => Ok(Self::On),
            Ok(false) => Ok(Self::Off),
            Err(_) => Written::from_node(node).map(Self::Chosen),
        })
    }
}

impl JsonSchema for Switch {
    fn schema_name() -> Cow<'static, str> {
        "HetznerSwitch".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["boolean", "string", "integer"]})
    }
}

fn locations(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
}
