//! The cluster's resources and the edges between them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use talos_cloud_core::spec::{NodeSpec, Pool};
use talos_cloud_core::{
    Addon, Declared, Endpoints, Error, Graph, Handle, Machine, NodeName, Request, Resource, Result, Secret,
};

use super::catalogue::{Catalogue, offer};
use super::foundation::Foundation;
use super::{Ground, Purchase, server_of};
use crate::controllers::autoscaler;
use crate::front::Front;
use crate::labels;
use crate::provider::HetznerProvider;
use crate::resources::placement_group::group_name;
use crate::resources::primary_ip::PrimaryIps;
use crate::resources::server::{Order, ServerSpec, Servers};
use crate::resources::snapshot::SnapshotSpec;
use crate::resources::ssh_key::{SshKeys, generate_key};

/// Everything that has been decided.
pub struct Blueprint<'a> {
    pub provider: &'a HetznerProvider,
    pub request: &'a Request<'a>,
    pub ground: &'a Ground,
    pub catalogue: &'a Catalogue,
    pub purchases: &'a [Purchase<'a>],
    pub addresses: BTreeMap<NodeName, Ipv4Addr>,
}

pub type Machines = BTreeMap<NodeName, Handle<Machine>>;

impl Blueprint<'_> {
    /// Gives the machines, the endpoints and the autoscaler.
    pub fn declare(&self, graph: &mut Graph) -> Result<Declared> {
        let HetznerProvider { project, spec, .. } = self.provider;
        let foundation = self.foundation(graph)?;
        let servers = Arc::new(Servers(project.clone()));
        let mut machines = Machines::new();
        for (pool, node) in spec.nodes() {
            let address = *self.addresses.get(&node.name).ok_or_else(|| undecided(node))?;
            let order = match server_of(self.request.observed, &node.name) {
                None => self.order(pool, node, &foundation).ok_or_else(|| undecided(node))?.map(Some),
                Some(_) => Handle::known(None),
            };
            let (owner, own_pool, endpoint) = (project.owner.clone(), pool.clone(), self.provider.endpoint_label());
            let spec =
                foundation.network.zip(&foundation.firewall).zip(&order).map(move |((network, firewall), order)| {
                    let labels = labels::of_node(&owner, &own_pool, &endpoint, firewall);
                    ServerSpec { labels, network, address, firewall, order }
                });
            let server = graph.declare(&servers, node.name.as_str(), spec).zip(&foundation.network);
            let machine = self.provider.machine(Some(pool.role));
            let machine = server
                .zip(&foundation.floating)
                .map(move |((server, network), floating)| machine(&server, Some(network), floating));
            machines.insert(node.name.clone(), machine);
        }
        let endpoints = self.endpoints(&foundation, &machines);
        self.admit_nodes(&machines, graph);
        // An adopted node's address goes once neither the file nor the project has that node.
        let observed = self.request.observed;
        for node in machines.keys().map(NodeName::as_str).chain(observed.all::<Servers>().map(|(name, _)| name)) {
            PrimaryIps::of(observed, node).for_each(|(name, _)| graph.spare(PrimaryIps::KIND, name));
        }
        self.publish(&endpoints, graph);
        let mut declared = Declared::new(machines, endpoints);
        declared.addons = self.autoscaler(&foundation, graph)?.into_iter().collect();
        Ok(declared)
    }

    /// The images that the missing servers need.
    pub fn snapshots(&self) -> Vec<SnapshotSpec> {
        let mut smallest_disks = BTreeMap::new();
        for Purchase { choice, .. } in self.purchases.iter().filter(|purchase| purchase.missing > 0) {
            let smallest = smallest_disks.entry(choice.architecture).or_insert(f64::MAX);
            *smallest = choice.types().map(|server_type| server_type.disk).fold(*smallest, f64::min);
        }
        smallest_disks.retain(|architecture, _| !self.provider.settings.images.contains_key(architecture));
        let snapshot = |(architecture, disk)| SnapshotSpec {
            source: self.request.image.clone(),
            architecture,
            disk,
            builders: self.catalogue.builders(architecture, disk),
            admin_cidrs: self.request.admins.helpers.clone(),
        };
        smallest_disks.into_iter().map(snapshot).collect()
    }

    /// With no load balancer, the certificates hold the addresses of every control plane.
    fn endpoints(&self, foundation: &Foundation, machines: &Machines) -> Handle<Endpoints> {
        let (spec, settings) = (&self.provider.spec, self.provider.settings.clone());
        let awaited = spec.control_planes().filter(|_| settings.load_balancer.is_none());
        let control_planes = Handle::all(awaited.filter_map(|name| machines.get(name).cloned()));
        (foundation.balancer.zip(&foundation.floating).zip(&control_planes)).map(
            move |((balancer, floating), control_planes)| {
                Front { balancer, floating, control_planes }.endpoints(&settings)
            },
        )
    }

    fn purchase(&self, pool: &Pool, node: &NodeSpec) -> Option<&Purchase<'_>> {
        let location = &self.provider.settings.location_of(pool, node).name;
        self.purchases.iter().find(|purchase| purchase.pool.name == pool.name && purchase.location.name == *location)
    }

    fn order(&self, pool: &Pool, node: &NodeSpec, foundation: &Foundation) -> Option<Handle<Order>> {
        let purchase = self.purchase(pool, node)?;
        let offers: Vec<_> = purchase.choice.types().map(|each| offer(each, purchase.location)).collect();
        let image = foundation.images.get(&purchase.choice.architecture)?;
        let group = foundation.groups.get(&group_name(&self.provider.spec.name, pool, node))?;
        let has_ipv4 = self.provider.settings.placement(pool).has_ipv4;
        let kept = PrimaryIps::of(self.request.observed, node.name.as_str()).map(|(_, address)| address.clone());
        let kept = kept.filter(|address| has_ipv4 || address.family != "ipv4");
        let primary_ips: Vec<_> = kept.filter(|address| address.location.name == purchase.location.name).collect();
        let inputs = image.zip(group).zip(&foundation.ssh_key.zip(&self.user_data(node, foundation)));
        Some(inputs.map(move |((image, placement_group), (ssh_key, user_data))| Order {
            offers: offers.clone(),
            image,
            placement_group,
            ssh_key,
            has_ipv4,
            primary_ips: primary_ips.clone(),
            user_data,
        }))
    }

    fn user_data(&self, node: &NodeSpec, foundation: &Foundation) -> Handle<Option<Secret>> {
        let settings = self.provider.settings.clone();
        let nodes = foundation.floating.map(move |floating| settings.node_endpoint(floating));
        let public = foundation.floating.zip(&foundation.balancer);
        self.request.user_data.of(
            &node.name,
            &nodes,
            &public.map(|(floating, others)| floating.into_iter().chain(others).collect()),
        )
    }

    fn autoscaler(&self, foundation: &Foundation, graph: &mut Graph) -> Result<Option<Addon>> {
        let HetznerProvider { project, spec, settings, .. } = self.provider;
        let mut groups = Vec::new();
        for (pool, template) in spec.pools.iter().filter_map(|pool| Some((pool, &pool.autoscale.as_ref()?.template))) {
            let Purchase { location, choice, .. } = self.purchase(pool, template).ok_or_else(|| undecided(template))?;
            groups.push(autoscaler::Group {
                pool,
                server_type: choice.first.product.name.clone(),
                architecture: choice.architecture,
                location: location.name.clone(),
                public_ipv4: settings.placement(pool).has_ipv4,
                image: foundation.images.get(&choice.architecture).ok_or_else(|| undecided(template))?.clone(),
                user_data: self.user_data(template, foundation),
            });
        }
        let key_name = autoscaler::key_name(spec);
        if groups.is_empty() && self.request.observed.get::<SshKeys<false>>(&key_name).is_none() {
            return Ok(None);
        }
        let public_half = Handle::known(generate_key()?.public_key().clone());
        let ssh_key = graph.declare(&Arc::new(SshKeys::<false>(project.clone())), key_name, public_half);
        let context = autoscaler::Context {
            spec,
            kubernetes: self.request.kubernetes,
            owner: &project.owner,
            token: &project.api.token,
            network: foundation.network.clone(),
            node_subnet: settings.addresses.subnet,
            firewall: foundation.firewall.try_map(|id| id.ok_or_else(|| Error::input("`autoscale` needs a firewall"))),
            ssh_key: ssh_key.map(|key| key.name),
            groups,
        };
        autoscaler::addon(&context).map(Some)
    }
}

fn undecided(node: &NodeSpec) -> Error {
    Error::permanent(format!("the plan is incomplete for {}", node.name))
}
