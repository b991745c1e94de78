//! A node keeps the address that it has or last had. A new one gets the lowest that is nobody's.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use talos_cloud_core::spec::NodeSpec;
use talos_cloud_core::{Error, Result};

use super::{Member, Planner};
use crate::marks::network_name;
use crate::resources::domain::Domains;
use crate::resources::network::{Network, Networks};

impl<'a> Planner<'a> {
    pub(super) fn members(&self, notes: &mut Vec<String>) -> Result<Vec<Member<'a>>> {
        let (lan, observed) = (&self.settings.lan, self.request.observed);
        let of_domains = observed.all::<Domains>().filter_map(|(name, domain)| Some((name, domain.record()?.ipv4)));
        let reservations = self.network().into_iter().flat_map(Network::reservations);
        let reserved = reservations.filter_map(|reservation| Some((reservation.name.as_str(), ipv4(reservation.ip)?)));
        let former = self.request.addresses.iter().filter_map(|(name, address)| Some((name.as_str(), ipv4(*address)?)));
        // Of two claims to one address, the first stands.
        let mut taken = BTreeSet::new();
        let claims = of_domains.chain(reserved).chain(former);
        let held: Vec<_> = claims.filter(|(_, address)| lan.is_for_nodes(*address) && taken.insert(*address)).collect();

        let mut free = lan.for_nodes().filter(|address| !taken.contains(address));
        let mut members = Vec::new();
        for (pool, NodeSpec { name, .. }) in self.spec.nodes() {
            let own = held.iter().find(|(holder, _)| *holder == name.as_str()).map(|(_, address)| *address);
            let full = || {
                Error::refused(format!("no address is left for {name}")).at(self.spec.place_in_block(lan.range_key()))
            };
            let address = own.or_else(|| free.next()).ok_or_else(full)?;
            if let Some(former) = self.request.addresses.get(name).filter(|former| **former != address) {
                notes.push(format!("{name} gets {address}, as {former} is taken or out of the range."));
            }
            let domain = observed.get::<Domains>(name.as_str());
            members.push(Member { pool, name, addresses: lan.addresses(address), domain });
        }
        if free.next().is_none() && members.iter().any(|member| self.difference(member).is_some()) {
            notes
                .push(format!("No address is left for a temporary extra node: widen `{}`.", lan.range_key().join(".")));
        }
        Ok(members)
    }

    pub(super) fn network(&self) -> Option<&'a Network> {
        self.request.observed.get::<Networks>(&network_name(&self.spec.name))
    }
}

fn ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    if let IpAddr::V4(address) = address { Some(address) } else { None }
}
