//! Makes the existing things that a cluster file names. What is malformed is left for the product to refuse.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::Value;
use talos_cloud_emulator_world::Arch;

use crate::compute::Image;
use crate::identity::{self, TENANCY};
use crate::network::{InternetGateway, NatGateway, RouteRule, RouteTable, Subnet, Vcn};
use crate::store::{Entry, Head, Kind, Ocid, new_ocid};
use crate::tenancy::Tenancy;

const DEFAULT_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 16);
const PRIVATE: &str = "private";
const DEFAULT_VERSION: &str = "v1.14.0";
/// The Image Factory's id for a schematic with no customisation.
const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

pub fn seed(tenancy: &mut Tenancy, file: &Value) {
    let block = &file["oci"];
    let compartment = block["compartment"].as_str().unwrap_or(TENANCY);
    if tenancy.store.head(compartment).is_none() {
        identity::add_compartment(tenancy, compartment, &format!("compartment{}", tenancy.store.next_number()));
    }
    tenancy.trusts_instances |= block["identity"] == false;

    for (namespace, tags) in block["definedTags"].as_object().into_iter().flatten() {
        tags.as_object().into_iter().flatten().for_each(|(key, _)| identity::define(tenancy, namespace, key));
    }
    let version = format!("v{}", file["talos"]["version"].as_str().unwrap_or(DEFAULT_VERSION).trim_start_matches('v'));
    for arch in [Arch::Amd64, Arch::Arm64] {
        if let Some(id) = block["images"][arch.as_str()].as_str().filter(|id| tenancy.store.head(id).is_none()) {
            let image = Image::proven_talos(&version, PLAIN_SCHEMATIC, &[arch]);
            tenancy.store.insert(Head::existing::<Image>(id, compartment, &format!("talos-{}", arch.as_str())), image);
        }
    }
    let range = block["networkRange"].as_str().and_then(|range| range.parse().ok()).unwrap_or(DEFAULT_RANGE);
    seed_subnets(tenancy, compartment, range, &block["subnets"]);
}

/// All go into one dual-stack VCN, with default routes and its default security list.
fn seed_subnets(tenancy: &mut Tenancy, compartment: &str, range: Ipv4Net, subnets: &Value) -> Option<()> {
    let ids = |key: &str| subnets[key].as_array().map_or(std::slice::from_ref(&subnets[key]), Vec::as_slice).iter();
    let wanted =
        ["public", "loadBalancer", PRIVATE].map(|key| ids(key).filter_map(move |id| Some((id.as_str()?, key))));
    let wanted: Vec<_> = wanted.into_iter().flatten().collect();
    let known = wanted.iter().find_map(|(id, _)| tenancy.store.get::<Subnet>(id)).map(|subnet| subnet.vcn_id.clone());
    let vcn_id = known.or_else(|| wanted.first().and_then(|_| add_vcn(tenancy, compartment, range)))?;

    for (id, key) in wanted {
        if tenancy.store.head(id).is_some() {
            continue;
        }
        let (vcn, private) = (tenancy.store.get::<Vcn>(&vcn_id)?, key == PRIVATE);
        let index = tenancy.store.live::<Subnet>().filter(|subnet| subnet.vcn_id == vcn_id).count();
        let range = vcn.cidr_blocks.first()?;
        let ipv4 = range.subnets((range.prefix_len() + 3).max(24)).ok()?.nth(index)?;
        let ipv6 = vcn.ipv6_cidr_blocks.and_then(|[range]| range.subnets(64).ok()?.nth(index));
        let is_table =
            |table: &&Entry<RouteTable>| table.uses().contains(&&vcn_id) && (table.head.name == PRIVATE) == private;
        let table = tenancy.store.live::<RouteTable>().find(is_table)?.head.id.clone();
        let subnet = Subnet::new(vcn, (ipv4, ipv6), table, private);
        tenancy.store.insert(Head::existing::<Subnet>(id, compartment, key), subnet);
    }
    Some(())
}

fn add_vcn(tenancy: &mut Tenancy, compartment: &str, range: Ipv4Net) -> Option<Ocid> {
    let vcn_id = Vcn::add(tenancy, existing::<Vcn>(compartment, "existing"), vec![range.trunc()], true, None).ok()?;
    let nat = NatGateway { vcn_id: vcn_id.clone(), block_traffic: false, nat_ip: Some(tenancy.next_public_address()) };
    let nat = tenancy.store.insert(existing::<NatGateway>(compartment, "nat"), nat);
    let internet = InternetGateway { vcn_id: vcn_id.clone(), is_enabled: true };
    let internet = tenancy.store.insert(existing::<InternetGateway>(compartment, "internet"), internet);

    let everywhere = [IpNet::V4(Ipv4Net::default()), IpNet::V6(Ipv6Net::default())];
    let default_table = tenancy.store.get::<Vcn>(&vcn_id)?.default_route_table_id.clone();
    let public = everywhere.map(|range| RouteRule::new(range, &internet)).into();
    tenancy.store.edit::<RouteTable, _>(&default_table, |table| table.route_rules = public);
    let private = RouteTable::new(&vcn_id, vec![RouteRule::new(everywhere[0], &nat)]);
    tenancy.store.insert(existing::<RouteTable>(compartment, PRIVATE), private);
    Some(vcn_id)
}

fn existing<K: Kind>(compartment: &str, name: &str) -> Head {
    Head::existing::<K>(&new_ocid(K::NAME, None), compartment, name)
}
