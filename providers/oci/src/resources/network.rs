//! The VCN, and what lies between it and a subnet.

use std::net::Ipv4Addr;

use async_trait::async_trait;
use ipnet::{Ipv4Net, Ipv6Net};
use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{Place, Result};

use super::fixed_for_good;
use super::part::{Mend, Part};
use super::rule::Rule;
use crate::account::Account;
use crate::client::{Entity, Ocid, Service};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vcn {
    cidr_blocks: Vec<Ipv4Net>,
    #[serde(default)]
    pub ipv6_cidr_blocks: Vec<Ipv6Net>,
}

impl Entity for Vcn {
    const COLLECTION: &'static str = "vcns";
}

impl Part for Vcn {
    const KIND: &'static str = "vcn";
    type Spec = (Ipv4Net, Place);

    fn request(name: &str, (range, _): &Self::Spec) -> Value {
        json!({"displayName": name, "cidrBlocks": [range], "isIpv6Enabled": true})
    }

    fn drift(&self, (range, place): &Self::Spec) -> Result<Option<Mend>> {
        match self.cidr_blocks.first() {
            Some(actual) if !self.cidr_blocks.contains(range) => {
                Err(fixed_for_good(place, format!("its range is {actual}, not {range}")))
            }
            _ => Ok(None),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InternetGateway {
    is_enabled: Option<bool>,
}

impl Entity for InternetGateway {
    const COLLECTION: &'static str = "internetGateways";
}

impl Part for InternetGateway {
    const KIND: &'static str = "internet gateway";
    /// Its VCN.
    type Spec = Ocid;

    fn request(name: &str, vcn: &Ocid) -> Value {
        json!({"displayName": name, "vcnId": vcn, "isEnabled": true})
    }

    fn drift(&self, _: &Ocid) -> Result<Option<Mend>> {
        Ok((self.is_enabled == Some(false)).then(|| Mend { what: "enable it", request: json!({"isEnabled": true}) }))
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NatGateway {
    #[serde(default)]
    block_traffic: bool,
}

impl Entity for NatGateway {
    const COLLECTION: &'static str = "natGateways";
}

impl Part for NatGateway {
    const KIND: &'static str = "nat gateway";
    /// Its VCN.
    type Spec = Ocid;

    fn request(name: &str, vcn: &Ocid) -> Value {
        json!({"displayName": name, "vcnId": vcn})
    }

    fn drift(&self, _: &Ocid) -> Result<Option<Mend>> {
        Ok(self.block_traffic.then(|| Mend { what: "let traffic through", request: json!({"blockTraffic": false}) }))
    }
}

/// A subnet with no list of its own gets the VCN's, which admits SSH from anywhere. Its rules are never compared:
/// security groups do the cluster's filtering, and the cloud controller writes Services' rules here.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityList {
    #[serde(default)]
    ingress_security_rules: Vec<Rule>,
}

impl SecurityList {
    pub fn admits_the_world(&self, port: u16) -> bool {
        self.ingress_security_rules.iter().any(|rule| rule.admits_the_world(port))
    }
}

pub struct SecurityListSpec {
    pub vcn: Ocid,
    pub egress: Option<Ipv4Net>,
}

impl Entity for SecurityList {
    const COLLECTION: &'static str = "securityLists";
}

impl Part for SecurityList {
    const KIND: &'static str = "security list";
    type Spec = SecurityListSpec;

    fn request(name: &str, spec: &SecurityListSpec) -> Value {
        let egress = spec.egress.iter().map(|range| json!({"destination": range, "protocol": "all"}));
        let egress: Vec<_> = egress.collect();
        json!({"displayName": name, "vcnId": spec.vcn, "ingressSecurityRules": [], "egressSecurityRules": egress})
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub compartment_id: Ocid,
    pub vcn_id: Ocid,
    pub route_table_id: Ocid,
    #[serde(default)]
    pub security_list_ids: Vec<Ocid>,
    #[serde(default)]
    cidr_block: String,
    pub ipv6_cidr_block: Option<Ipv6Net>,
    pub availability_domain: Option<String>,
    #[serde(default)]
    pub prohibit_public_ip_on_vnic: bool,
}

impl Subnet {
    /// One that has only IPv6 gives the text `<null>` in its place.
    pub fn ipv4_range(&self) -> Option<Ipv4Net> {
        self.cidr_block.parse().ok()
    }
}

pub struct SubnetSpec {
    pub vcn: Ocid,
    pub range: Ipv4Net,
    pub ipv6_range: Ipv6Net,
    /// None makes it regional.
    pub domain: Option<String>,
    pub private: bool,
    pub route_table: Ocid,
    pub security_list: Ocid,
}

impl Entity for Subnet {
    const COLLECTION: &'static str = "subnets";
}

#[async_trait]
impl Part for Subnet {
    const KIND: &'static str = "subnet";
    type Spec = SubnetSpec;

    fn request(name: &str, spec: &SubnetSpec) -> Value {
        json!({
            "displayName": name,
            "vcnId": spec.vcn,
            "cidrBlock": spec.range,
            "ipv6CidrBlock": spec.ipv6_range,
            "availabilityDomain": spec.domain,
            "prohibitPublicIpOnVnic": spec.private,
            "routeTableId": spec.route_table,
            "securityListIds": [spec.security_list],
        })
    }

    fn drift(&self, spec: &SubnetSpec) -> Result<Option<Mend>> {
        let mend = || Mend { what: "restore its route table", request: json!({"routeTableId": spec.route_table}) };
        Ok((self.route_table_id != spec.route_table).then(mend))
    }

    async fn occupants(account: &Account, id: &Ocid) -> Vec<String> {
        let all = addresses_in(account, id).await.unwrap_or_default();
        all.iter().filter_map(|each| Some(format!("{} ({})", each.display_name, each.ip_address?))).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PrivateIp {
    pub ip_address: Option<Ipv4Addr>,
    /// That of its VNIC.
    #[serde(default)]
    pub display_name: String,
}

pub async fn addresses_in(account: &Account, subnet: &Ocid) -> Result<Vec<PrivateIp>> {
    account.client.get(Service::Core, &["privateIps"]).query("subnetId", subnet).all().await
}
