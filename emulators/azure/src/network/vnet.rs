//! Virtual networks and their subnets.

use ipnet::IpNet;
use serde_json::Value;

use super::{BASE, any_overlap, peering};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::json::Json;
use crate::kind::Kind;
use crate::store::Resource;

const SPACE: &str = "/properties/addressSpace/addressPrefixes";

pub static NETWORK: Kind = Kind {
    name: "virtual_network",
    resource_type: "Microsoft.Network/virtualNetworks",
    longest_name: 64,
    children: &["subnets", peering::PEERINGS],
    admit,
    settle: |arm, _| {
        peering::reconnect(arm);
        Ok(())
    },
    vanish: |arm, _| peering::reconnect(arm),
    ..BASE
};

pub fn address_space(network: &Value) -> Vec<IpNet> {
    network.items(SPACE).iter().filter_map(|prefix| prefix.text("").parse().ok()).collect()
}

pub fn subnet_ranges(subnet: &Value) -> Vec<IpNet> {
    prefixes(subnet).into_iter().filter_map(|prefix| prefix.parse().ok()).collect()
}

fn prefixes(subnet: &Value) -> Vec<&str> {
    subnet.one_or_many("/properties/addressPrefix", "/properties/addressPrefixes")
}

fn admit(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let space = draft.body.items(SPACE).iter().map(|prefix| range(prefix.text(""))).collect::<Result<Vec<_>>>()?;
    let has_ipv4 = space.iter().any(|range| range.addr().is_ipv4());
    require!(has_ipv4, 400, "VirtualNetworkMustHaveIPv4AddressSpace", "The address space must have an IPv4 prefix.");
    require!(!any_overlap(&space), 400, "OverlappingAddressPrefixes", "The address space's prefixes overlap.");

    for subnet in draft.list("subnets") {
        check_subnet(arm, draft, subnet, &space)?;
    }
    let all: Vec<_> = draft.list("subnets").iter().flat_map(subnet_ranges).collect();
    require!(!any_overlap(&all), 400, "NetcfgSubnetRangesOverlap", "The address ranges of two subnets overlap.");
    peering::admit(arm, draft, old)
}

fn check_subnet(arm: &Arm, network: &Resource, subnet: &Value, space: &[IpNet]) -> Result<()> {
    let name = subnet.text("/name");
    let has_both = subnet.has("/properties/addressPrefix") && !subnet.items("/properties/addressPrefixes").is_empty();
    require!(!has_both, 400, "InvalidRequestFormat", "Subnet {name} has both addressPrefix and addressPrefixes.");
    let ranges = prefixes(subnet).into_iter().map(range).collect::<Result<Vec<_>>>()?;
    require!(!ranges.is_empty(), 400, "NoAddressPrefixOrPoolProvided", "Subnet {name} has no address prefix.");
    for range in &ranges {
        require!(
            space.iter().any(|outer| outer.contains(range)),
            400,
            "NetcfgSubnetRangeOutsideVnet",
            "Subnet '{name}' is not valid because its range {range} is outside the range of its virtual network."
        );
        require!(
            if range.addr().is_ipv4() { range.prefix_len() <= 29 } else { range.prefix_len() == 64 },
            400,
            "NetcfgInvalidSubnet",
            "Subnet '{name}' is not valid: {range} must be /29 or larger for IPv4, and exactly /64 for IPv6."
        );
    }
    if let Some(id) = subnet.target("")
        && let Some((_, before)) = arm.store.find(&id)
    {
        require!(
            subnet_ranges(before).iter().all(|range| ranges.contains(range)) || arm.store.users(&id).next().is_none(),
            400,
            "InUseSubnetCannotBeUpdated",
            "Subnet {name} is in use and cannot be updated."
        );
    }
    if let Some(gateway) = subnet.target("/properties/natGateway") {
        require!(
            arm.store.users(&gateway).all(|(user, _)| user.id == network.id),
            400,
            "NatGatewayCannotBeAttachedToSubnetsOfMultipleVirtualNetworks",
            "NAT gateway {gateway} serves another virtual network."
        );
    }
    Ok(())
}

fn range(text: &str) -> Result<IpNet> {
    let invalid = |_| ApiError::new(400, "InvalidAddressPrefixFormat", format!("Address prefix {text} is malformed."));
    let range: IpNet = text.parse().map_err(invalid)?;
    require!(
        range == range.trunc(),
        400,
        "InvalidCIDRNotation",
        "The address prefix {text} should be {}.",
        range.trunc()
    );
    Ok(range)
}
