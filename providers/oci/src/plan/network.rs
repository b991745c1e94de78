//! Declares the network: the VCN and its subnets unless the file names others, the security groups and the balancer.

use std::collections::BTreeMap;
use std::sync::Arc;

use talos_cloud_core::{Error, Graph, Handle, Result};

use super::Planner;
use super::orders::Orders;
use super::rules::Rules;
use super::sites::{Origin, Site};
use crate::client::{Ocid, Record};
use crate::pools::SubnetKind;
use crate::resources::load_balancer::{LoadBalancer, LoadBalancerSpec, LoadBalancers};
use crate::resources::network::{InternetGateway, NatGateway, SecurityList, SecurityListSpec, Subnet, SubnetSpec, Vcn};
use crate::resources::part::{Part, Parts};
use crate::resources::routes::{EVERYWHERE, RouteTable, Routes, RoutesSpec};
use crate::resources::rule::Permit;
use crate::resources::security_group::{SecurityGroupSpec, SecurityGroups};

pub struct Network {
    pub vcn: Handle<Ocid>,
    subnets: Subnets,
    pub worker_groups: Handle<Vec<Ocid>>,
    pub control_plane_groups: Handle<Vec<Ocid>>,
    pub balancer: Option<Handle<Record<LoadBalancer>>>,
}

/// Those that the cluster makes, by name.
type Subnets = BTreeMap<String, Handle<Ocid>>;

impl Network {
    pub fn subnet(&self, site: &Site) -> Result<Handle<Ocid>> {
        subnet(&self.subnets, site)
    }
}

fn subnet(subnets: &Subnets, site: &Site) -> Result<Handle<Ocid>> {
    match &site.origin {
        Origin::Existing(id) => Ok(Handle::known(id.clone())),
        Origin::Ours(_) => {
            subnets.get(&site.name).cloned().ok_or_else(|| Error::permanent(format!("the plan lacks {}", site.name)))
        }
    }
}

impl Planner<'_> {
    pub(super) fn network(&self, orders: &Orders<'_>, graph: &mut Graph) -> Result<Network> {
        let (prefix, sites) = (self.spec.name.prefix(), self.sites);
        let (vcn, subnets) = match &sites.existing {
            Some(subnet) => (Handle::known(subnet.vcn_id.clone()), Subnets::new()),
            None => self.vcn(orders, graph),
        };
        let rules = Rules {
            admins: self.request.admins.clone(),
            network: self.settings.range,
            balancer: self.settings.load_balancer.then_some(sites.balancer.range),
            services: sites.services.range,
            has_ipv6: sites.nodes.iter().any(|site| site.has_ipv6),
        };
        let driver = Arc::new(SecurityGroups(self.account.clone()));
        let mut group = |name: &str, permits: Handle<Vec<Permit>>| {
            let spec = vcn.zip(&permits).map(|(vcn, permits)| SecurityGroupSpec { vcn, permits });
            graph.declare(&driver, format!("{prefix}-{name}"), spec).map(|group| group.record.id)
        };
        let (talos, cni) = (group("talos", Handle::known(rules.talos())), group("cni", Handle::known(rules.cni())));
        let of_balancer =
            self.settings.load_balancer.then(|| group("load-balancer", Handle::known(rules.load_balancer())));
        let control_plane = group("control-plane", talos.map(move |nodes| rules.control_plane(nodes)));

        let mut balancer = None;
        if let Some(group) = of_balancer {
            let address = orders.endpoint;
            let spec = (subnet(&subnets, &sites.balancer)?.zip(&group))
                .map(move |(subnet, security_group)| LoadBalancerSpec { subnet, address, security_group });
            balancer = Some(graph.declare(&Arc::new(LoadBalancers(self.account.clone())), &prefix, spec));
        }
        let control_plane_groups = Handle::all([talos.clone(), cni.clone(), control_plane]);
        Ok(Network { vcn, subnets, worker_groups: Handle::all([talos, cni]), control_plane_groups, balancer })
    }

    fn vcn(&self, orders: &Orders<'_>, graph: &mut Graph) -> (Handle<Ocid>, Subnets) {
        let (prefix, range, sites) = (self.spec.name.prefix(), self.settings.range, self.sites);
        let spec = Handle::known((range, self.spec.place_in_block(&["networkRange"]).clone()));
        let vcn = graph.declare(&Parts::<Vcn>::new(self.account), &prefix, spec);
        let id = vcn.map(|vcn| vcn.id);

        let routes = |graph: &mut Graph, name: &str, gateway: Handle<Ocid>, destinations| {
            let name = format!("{prefix}-{name}");
            let table = self.part::<RouteTable>(graph, name.clone(), id.clone());
            let spec = table.zip(&gateway).map(move |(table, gateway)| RoutesSpec { table, gateway, destinations });
            graph.declare(&Arc::new(Routes(self.account.clone())), name, spec);
            table
        };
        let gateway = self.part::<InternetGateway>(graph, prefix.clone(), id.clone());
        let public_routes = routes(graph, "public", gateway, &EVERYWHERE[..]);
        // Free tenancies may have no NAT gateway, so there is one only when a pool needs it.
        let private_routes = orders.sites.values().any(|site| site.kind == SubnetKind::Private).then(|| {
            let gateway = self.part::<NatGateway>(graph, prefix.clone(), id.clone());
            routes(graph, "private", gateway, &EVERYWHERE[..1])
        });
        let mut list = |name: String, egress| {
            self.part::<SecurityList>(graph, name, id.map(move |vcn| SecurityListSpec { vcn, egress }))
        };
        let (closed, of_services) = (list(prefix.clone(), None), list(sites.services.name.clone(), Some(range)));

        let balancer = self.settings.load_balancer.then_some(&sites.balancer);
        let mut subnets = Subnets::new();
        for site in balancer.into_iter().chain([&sites.services]).chain(orders.sites.values().copied()) {
            let Origin::Ours(ipv6_index) = site.origin else { continue };
            let (range, private) = (site.range, site.kind == SubnetKind::Private);
            let domain = site.domain.and_then(|number| Some(self.catalogue.domains.get(&number)?.name.clone()));
            let routes = private_routes.as_ref().filter(|_| private).unwrap_or(&public_routes);
            let list = if site.name == sites.services.name { &of_services } else { &closed };
            let spec = vcn.zip(&routes.zip(list)).try_map(move |(vcn, (route_table, security_list))| {
                let ipv6_range =
                    vcn.ipv6_cidr_blocks.first().and_then(|all| all.subnets(64).ok()?.nth(ipv6_index.into()));
                let ipv6_range = ipv6_range.ok_or_else(|| Error::permanent("OCI gave the VCN no IPv6 range"))?;
                let domain = domain.clone();
                Ok(SubnetSpec { vcn: vcn.id, range, ipv6_range, domain, private, route_table, security_list })
            });
            subnets.insert(site.name.clone(), self.part::<Subnet>(graph, site.name.clone(), spec));
        }
        (id, subnets)
    }

    fn part<T: Part>(&self, graph: &mut Graph, name: String, spec: Handle<T::Spec>) -> Handle<Ocid> {
        graph.declare(&Parts::<T>::new(self.account), name, spec).map(|record| record.id)
    }
}
