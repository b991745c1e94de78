//! What follows from the servers' addresses: DNS records, and the rule that admits the nodes to a public endpoint.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use talos_cloud_core::spec::{Host, Role, Side};
use talos_cloud_core::{Endpoints, Graph, Handle};

use super::blueprint::{Blueprint, Machines};
use crate::resources::KUBERNETES_PORT;
use crate::resources::dns::{RecordSpec, relative_name};
use crate::resources::firewall::{FirewallSpec, Firewalls};
use crate::resources::permit::Permit;
use crate::resources::server::Servers;

impl Blueprint<'_> {
    /// It is a firewall of its own because the servers cannot be made before the main one.
    pub(super) fn admit_nodes(&self, machines: &Machines, graph: &mut Graph) {
        let (spec, project) = (&self.provider.spec, &self.provider.project);
        let name = format!("{}-nodes", spec.name.prefix());
        if !self.provider.settings.nodes_need_admission(spec) || self.can_do_without::<Firewalls<false>>(&name) {
            return;
        }
        let leaving =
            self.request.observed.all::<Servers>().filter(|(name, _)| machines.keys().all(|it| it.as_str() != *name));
        let leaving: Vec<_> = leaving.flat_map(|(_, server)| server.public_addresses()).collect();
        let rule = Handle::all(machines.values().cloned()).map(move |machines| {
            let addresses = machines.iter().flat_map(|machine| &machine.public).chain(&leaving);
            let sources: Vec<_> = addresses.filter(|address| address.is_ipv4()).map(|it| IpNet::from(*it)).collect();
            FirewallSpec { is_for_control_planes: true, ..FirewallSpec::new([Permit::tcp(KUBERNETES_PORT, &sources)]) }
        });
        graph.declare(&Arc::new(Firewalls::<false>(project.clone())), name, rule);
    }

    pub(super) fn publish(&self, endpoints: &Handle<Endpoints>, graph: &mut Graph) {
        let Some((dns, zone)) = self.provider.settings.dns.as_ref().zip(self.ground.zone) else { return };
        for (side, name) in &dns.names {
            let (side, ttl) = (*side, dns.ttl);
            for (kind, is_ipv4) in
                [("A", true), ("AAAA", false)].into_iter().filter(|(_, is_ipv4)| self.has_family(side, *is_ipv4))
            {
                let relative_name = relative_name(name, &dns.zone).unwrap_or(name).to_owned();
                let spec = endpoints.map(move |endpoints| {
                    let address = |host| if let Host::Address(address) = host { Some(address) } else { None };
                    let addresses = endpoints.on(side).into_iter().filter_map(address);
                    let addresses: BTreeSet<IpAddr> =
                        addresses.filter(|address| address.is_ipv4() == is_ipv4).collect();
                    RecordSpec { zone, relative_name: relative_name.clone(), kind, ttl, addresses }
                });
                graph.declare(&self.provider.dns, format!("{name}/{kind}"), spec);
            }
        }
    }

    fn has_family(&self, side: Side, is_ipv4: bool) -> bool {
        let (spec, settings) = (&self.provider.spec, &self.provider.settings);
        if side == Side::Private || settings.has_floating_ip() {
            return is_ipv4;
        }
        let mut control_planes = spec.pools.iter().filter(|pool| pool.role == Role::ControlPlane);
        !is_ipv4 || settings.load_balancer.is_some() || control_planes.any(|pool| settings.placement(pool).has_ipv4)
    }
}
