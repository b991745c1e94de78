//! Route tables. Traffic within a VCN needs no rule.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{InVcn, InternetGateway, NatGateway, Vcn, check_range};
use crate::error::{Result, require};
use crate::http::Call;
use crate::store::{Create, Head, Kind, Ocid, Update};
use crate::tenancy::Tenancy;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RouteTable {
    vcn_id: Ocid,
    pub route_rules: Vec<RouteRule>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RouteRule {
    pub destination: IpNet,
    pub network_entity_id: Ocid,
    #[serde(default)]
    destination_type: DestinationType,
    #[serde(default)]
    route_type: RouteType,
    description: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum DestinationType {
    #[default]
    CidrBlock,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum RouteType {
    #[default]
    Static,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    route_rules: Option<Vec<RouteRule>>,
}

impl Kind for RouteTable {
    const NAME: &str = "route_table";

    fn uses(&self) -> Vec<&Ocid> {
        self.route_rules.iter().map(|rule| &rule.network_entity_id).chain([&self.vcn_id]).collect()
    }
}

impl InVcn for RouteTable {
    fn vcn(&self) -> &str {
        &self.vcn_id
    }
}

impl Create for RouteTable {
    fn admit(&mut self, _: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()> {
        self.check(tenancy, call)
    }
}

impl Update for RouteTable {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, tenancy: &Tenancy, call: &Call) -> Result<()> {
        self.route_rules = changes.route_rules.unwrap_or(self.route_rules.clone());
        self.check(tenancy, call)
    }
}

impl RouteTable {
    pub fn new(vcn: &str, route_rules: Vec<RouteRule>) -> Self {
        Self { vcn_id: vcn.to_owned(), route_rules }
    }

    fn check(&self, tenancy: &Tenancy, call: &Call) -> Result<()> {
        let vcn = tenancy.ready::<Vcn>(call, &self.vcn_id)?;
        for (index, RouteRule { destination, network_entity_id: target, .. }) in self.route_rules.iter().enumerate() {
            check_range(*destination)?;
            let is_new = self.route_rules[..index].iter().all(|earlier| earlier.destination != *destination);
            require(is_new, format!("Duplicate route rule for {destination}"))?;
            let is_ipv4 = destination.addr().is_ipv4();
            require(is_ipv4 || vcn.ipv6_cidr_blocks.is_some(), "The VCN is not enabled for IPv6")?;
            if tenancy.store.get::<NatGateway>(target).is_some() {
                require(is_ipv4, "A NAT gateway cannot be the target of an IPv6 route rule")?;
                NatGateway::check_usable(tenancy, call, target, &self.vcn_id)?;
            } else {
                InternetGateway::check_usable(tenancy, call, target, &self.vcn_id)?;
            }
        }
        Ok(())
    }
}

impl RouteRule {
    pub fn new(destination: IpNet, target: &str) -> Self {
        let (destination_type, route_type, description) = Default::default();
        Self { destination, network_entity_id: target.to_owned(), destination_type, route_type, description }
    }
}
