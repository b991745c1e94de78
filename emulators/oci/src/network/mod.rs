//! Virtual networking.

mod gateways;
mod route_table;
mod rule;
mod security_group;
mod security_list;
mod subnet;
mod vcn;
mod vnic;

use ipnet::IpNet;

pub use self::gateways::{InternetGateway, NatGateway};
pub use self::route_table::{RouteRule, RouteTable};
pub use self::rule::{Direction, Peer, Rule};
pub use self::security_group::{SecurityGroup, check_groups};
pub use self::security_list::SecurityList;
pub use self::subnet::Subnet;
pub use self::vcn::Vcn;
pub use self::vnic::{Vnic, VnicRequest};
use crate::error::{Result, require};
use crate::http::{Call, Routes};
use crate::store::Kind;
use crate::tenancy::Tenancy;

pub fn routes(routes: Routes) -> Routes {
    let routes = routes
        .managed::<InternetGateway>("/internetGateways")
        .managed::<NatGateway>("/natGateways")
        .managed::<RouteTable>("/routeTables")
        .managed::<SecurityList>("/securityLists");
    [vcn::routes, subnet::routes, security_group::routes, vnic::routes].iter().fold(routes, |routes, add| add(routes))
}

/// A kind that lies inside one VCN.
trait InVcn: Kind {
    fn vcn(&self) -> &str;

    /// Checks that a resource in `vcn` may use the one with this id.
    fn check_usable(tenancy: &Tenancy, call: &Call, id: &str, vcn: &str) -> Result<()> {
        require(tenancy.ready::<Self>(call, id)?.vcn() == vcn, format!("The {} {id} is in another VCN", Self::NAME))
    }
}

fn check_range(range: impl Into<IpNet>) -> Result<()> {
    let range = range.into();
    require(range == range.trunc(), format!("The requested CIDR {range} is invalid: it has host bits set"))
}

fn overlap(one: impl Into<IpNet>, other: impl Into<IpNet>) -> bool {
    let (one, other) = (one.into(), other.into());
    one.contains(&other) || other.contains(&one)
}

fn check_dns_label(label: Option<&str>) -> Result<()> {
    let valid = label.is_none_or(|label| {
        label.len() <= 15
            && label.starts_with(|first: char| first.is_ascii_alphabetic())
            && label.chars().all(|it| it.is_ascii_alphanumeric())
    });
    require(valid, "Invalid dnsLabel: it must be up to 15 letters and digits, and begin with a letter")
}
