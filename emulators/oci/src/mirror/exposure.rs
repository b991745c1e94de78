//! What routes and gateways make of a VNIC's addresses. Only default routes lead to the Internet here.

use talos_cloud_emulator_world::{Exposure, Virtual};

use crate::network::{InternetGateway, NatGateway, RouteTable, Subnet, Vcn, Vnic};
use crate::store::Store;

pub fn port(store: &Store, vnic: &Vnic) -> Option<Virtual> {
    let subnet = store.get::<Subnet>(&vnic.subnet_id)?;
    let rules = &store.get::<RouteTable>(&subnet.route_table_id)?.route_rules;
    let default_route = |ipv4: bool| {
        let rule = rules.iter().find(|it| it.destination.prefix_len() == 0 && it.destination.addr().is_ipv4() == ipv4);
        rule.map_or("", |rule| &rule.network_entity_id)
    };
    let is_open = |id| store.get::<InternetGateway>(id).is_some_and(|gateway| gateway.is_enabled);

    // An internet gateway translates only public addresses, and replies to one are lost behind a NAT gateway.
    let nat = store.get::<NatGateway>(default_route(true)).filter(|nat| !nat.block_traffic).and_then(|nat| nat.nat_ip);
    let ipv4 = match (vnic.public_ip, nat) {
        (Some(address), _) if is_open(default_route(true)) => Exposure::Public(address.into()),
        (_, Some(address)) => Exposure::Outbound(address.into()),
        _ => Exposure::None,
    };
    let ipv6 = match vnic.ipv6_addresses.filter(|_| is_open(default_route(false))) {
        Some([address]) if subnet.is_private() => Exposure::Outbound(address.into()),
        Some([address]) => Exposure::Public(address.into()),
        None => Exposure::None,
    };
    Some(Virtual { network: store.get::<Vcn>(&subnet.vcn_id)?.network, ipv4, ipv6 })
}
