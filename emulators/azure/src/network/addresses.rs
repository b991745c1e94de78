//! Public addresses, NAT gateways, and the handing out of private addresses.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use serde_json::Value;

use super::vnet::subnet_ranges;
use super::{BASE, VERSIONS, private_address};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::resources::keep_fixed;
use crate::store::{Resource, Store};

pub const PUBLIC_VERSION: &str = "/properties/publicIPAddressVersion";
pub const SUBNET: &str = "/properties/subnet";
const ADDRESS: &str = "/properties/ipAddress";
const PRIVATE: &str = "/properties/privateIPAddress";
/// The upper half of a range that is reserved for benchmarks. OCI's emulator has the lower.
const PUBLIC_POOL: Ipv4Addr = Ipv4Addr::new(198, 19, 128, 0);
/// Azure keeps these at the start of a subnet, and the last one.
const RESERVED: usize = 4;

pub static PUBLIC_IP: Kind = Kind {
    name: "public_ip_address",
    resource_type: "Microsoft.Network/publicIPAddresses",
    admit: admit_public,
    settle: assign_public,
    ..BASE
};

pub static NAT_GATEWAY: Kind =
    Kind { name: "nat_gateway", resource_type: "Microsoft.Network/natGateways", admit: admit_gateway, ..BASE };

/// Basic is retired, and is still the default.
pub fn require_standard(body: &mut Value, code: &str) -> Result<()> {
    let is_standard = body.choose_or_first("/sku/name", &["Basic", "Standard"])? == "Standard";
    require!(is_standard, 400, code, "The Basic SKU is retired, and cannot be created in this subscription.");
    Ok(())
}

pub fn check_idle_timeout(body: &mut Value, longest: u64) -> Result<()> {
    body.default_to("/properties/idleTimeoutInMinutes", 4);
    body.number("/properties/idleTimeoutInMinutes", 4..=longest).map(drop)
}

fn admit_public(_: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let body = &mut draft.body;
    require_standard(body, "IPv4BasicSkuPublicIpCountLimitReached")?;
    require!(
        body.choose_or_first("/properties/publicIPAllocationMethod", &["Dynamic", "Static"])? == "Static",
        400,
        "StandardAndStandardV2SkuPublicIPAddressesMustBeStatic",
        "A public IP address of the Standard SKU must have the Static allocation method."
    );
    body.choose_or_first(PUBLIC_VERSION, &VERSIONS)?;
    body.default_to("/sku/tier", "Regional");
    body.set(ADDRESS, old.map(|old| old.body.at(ADDRESS).clone()));
    check_idle_timeout(body, 30)?;
    keep_fixed(draft, old, &[PUBLIC_VERSION, "/zones"])
}

fn assign_public(arm: &mut Arm, id: &Id) -> Result<()> {
    arm.public_addresses = arm.public_addresses % (u16::MAX / 2) + 1;
    let (number, body) = (arm.public_addresses, &mut arm.store.require_mut(id)?.body);
    let address = match body.is(PUBLIC_VERSION, "IPv4") {
        true => IpAddr::V4(Ipv4Addr::from_bits(PUBLIC_POOL.to_bits() + u32::from(number))),
        false => IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xa2, 0, 0, 0, 0, number)),
    };
    body.default_to(ADDRESS, address.to_string());
    Ok(())
}

fn admit_gateway(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let body = &mut draft.body;
    body.choose("/sku/name", &["Standard"])?;
    check_idle_timeout(body, 120)?;
    require!(
        body.items("/zones").len() <= 1,
        400,
        "ResourceCannotHaveMultipleZonesSpecified",
        "A NAT gateway has one zone."
    );
    for reference in body.items("/properties/publicIpAddresses") {
        let address = arm.store.follow(reference, "");
        require!(
            address.is(PUBLIC_VERSION, "IPv4"),
            400,
            "NatGatewayCannotReferenceIPv6PublicIpAddress",
            "A NAT gateway of the Standard SKU takes only IPv4 addresses."
        );
        require!(
            body.items("/zones").iter().all(|zone| address.items("/zones").contains(zone)),
            400,
            "NatGatewayAndPublicIpHaveDifferentZones",
            "The NAT gateway is in a zone that its public IP address is not in."
        );
    }
    keep_fixed(draft, old, &["/zones"])
}

/// Gives each of a draft's configurations that has a subnet its address. A dynamic one keeps what it had.
pub fn assign_private(store: &Store, draft: &mut Resource, old: Option<&Resource>, collection: &str) -> Result<()> {
    let (owner, mut own) = (draft.id.clone(), BTreeSet::new());
    for configuration in draft.list_mut(collection) {
        let is_static =
            configuration.choose_or_first("/properties/privateIPAllocationMethod", &["Dynamic", "Static"])?;
        let Some(subnet) = configuration.target(SUBNET) else { continue };
        let version = configuration.choose_or_first("/properties/privateIPAddressVersion", &VERSIONS)?;
        let mut ranges = subnet_ranges(store.follow(configuration, SUBNET)).into_iter();
        let range = ranges.find(|range| range.addr().is_ipv4() == (version == "IPv4")).ok_or_else(|| {
            let message = format!("Subnet {subnet} has no {version} address prefix.");
            ApiError::new(400, "SubnetDoesNotHaveAddressPrefixOfIpVersion", message)
        })?;
        let others = store.referrers(&subnet).filter(|user| user.id != owner);
        let mut taken: BTreeSet<_> = others.flat_map(Resource::children).filter_map(private_address).collect();
        taken.extend(&own);

        let address = if is_static == "Static" {
            check_static(configuration, range, &taken)?
        } else {
            let before = old.zip(configuration.target("")).and_then(|(old, id)| private_address(old.part(&id)?));
            let mut free = before.filter(|before| range.contains(before)).into_iter().chain(usable(range));
            let message = format!("Subnet {subnet} with address prefix {range} does not have enough capacity.");
            free.find(|address| !taken.contains(address)).ok_or_else(|| ApiError::new(400, "SubnetIsFull", message))?
        };
        own.insert(address);
        configuration.set(PRIVATE, address.to_string());
    }
    Ok(())
}

fn check_static(configuration: &Value, range: IpNet, taken: &BTreeSet<IpAddr>) -> Result<IpAddr> {
    let address = private_address(configuration).ok_or_else(|| configuration.invalid(PRIVATE, "an address"))?;
    require!(range.contains(&address), 400, "PrivateIPAddressNotInSubnet", "{address} is not in the subnet {range}.");
    require!(
        usable(range).next() <= Some(address) && address != range.broadcast(),
        400,
        "PrivateIPAddressInReservedRange",
        "Private static IP address {address} falls within the reserved IP range of subnet prefix {range}."
    );
    require!(!taken.contains(&address), 400, "PrivateIPAddressInUse", "The private IP address {address} is in use.");
    Ok(address)
}

fn usable(range: IpNet) -> impl Iterator<Item = IpAddr> {
    let all: IpAddrRange = match range {
        IpNet::V4(range) => Ipv4AddrRange::new(range.network(), range.broadcast()).into(),
        IpNet::V6(range) => Ipv6AddrRange::new(range.network(), range.broadcast()).into(),
    };
    all.skip(RESERVED).take_while(move |address| *address != range.broadcast())
}
