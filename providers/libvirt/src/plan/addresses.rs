//! A node keeps the address that it has. A new one gets the lowest that is free.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use talos_cloud_core::{Error, NodeName, Result};

use super::{Member, Planner};
use crate::marks::network_name;
use crate::resources::Refit;
use crate::resources::domain::{Domain, Domains};
use crate::resources::network::{Network, Networks};

impl<'a> Planner<'a> {
    pub(super) fn members(&self) -> Result<Vec<Member<'a>>> {
        let (lan, observed) = (&self.settings.lan, self.request.observed);
        let of_domains = observed.all::<Domains>().filter_map(|(name, domain)| Some((name, domain.record()?.ipv4)));
        let reservations = self.network().into_iter().flat_map(Network::reservations);
        let reserved = reservations.filter_map(|reservation| match reservation.ip {
            IpAddr::V4(address) => Some((reservation.name.as_str(), address)),
            IpAddr::V6(_) => None,
        });
        let held: Vec<(&str, Ipv4Addr)> = of_domains.chain(reserved).filter(|(_, it)| lan.is_for_nodes(*it)).collect();
        let held_by = |node: &NodeName| held.iter().find(|(name, _)| *name == node.as_str()).map(|(_, it)| *it);

        let taken: BTreeSet<_> = held.iter().map(|(_, address)| *address).collect();
        let mut free = lan.for_nodes().filter(|address| !taken.contains(address));
        let is_any_off = observed.all::<Domains>().any(|(_, domain)| domain.is_shut_off());
        let mut members = Vec::new();
        for (pool, node) in self.spec.nodes() {
            let name = &node.name;
            let full = || Error::refused(format!("no address is left for {name}")).at(self.place(lan.range_key()));
            let addresses = lan.addresses(held_by(name).or_else(|| free.next()).ok_or_else(full)?);
            let domain = observed.get::<Domains>(name.as_str());
            let refit = match (domain.is_none_or(Domain::is_shut_off), is_any_off) {
                (true, _) => Refit::Now,
                (false, true) => Refit::Later,
                (false, false) => Refit::Refused,
            };
            members.push(Member { pool, name, addresses, domain, refit });
        }
        Ok(members)
    }

    pub(super) fn network(&self) -> Option<&'a Network> {
        self.request.observed.get::<Networks>(&network_name(&self.spec.name))
    }
}
