//! The addresses that security groups stand for.

use std::collections::BTreeMap;

use ipnet::IpNet;

use crate::network::{Subnet, Vnic};
use crate::store::{Ocid, Store};

/// By group. A group stands for its members' own addresses, and not for their public ones.
pub type Members = BTreeMap<Ocid, Vec<IpNet>>;

/// A subnet stands for its VNICs if all are members, so that one more machine changes no other's firewall.
pub fn members(store: &Store) -> Members {
    let mut subnets = BTreeMap::<_, Vec<_>>::new();
    store.live::<Vnic>().for_each(|vnic| subnets.entry(&vnic.subnet_id).or_default().push(vnic));
    let mut members = Members::new();
    for (id, vnics) in subnets {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for vnic in &vnics {
            vnic.nsg_ids.iter().for_each(|group| groups.entry(group).or_default().push(vnic));
        }
        for (group, inside) in groups {
            let ranges = members.entry(group.clone()).or_default();
            match store.get::<Subnet>(id).filter(|_| inside.len() == vnics.len()) {
                Some(subnet) => ranges.extend(subnet.ranges()),
                None => ranges.extend(inside.iter().flat_map(|vnic| vnic.own_addresses()).map(IpNet::from)),
            }
        }
    }
    members
}
