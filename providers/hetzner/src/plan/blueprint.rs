//! The cluster's resources and the edges between them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ipnet::IpNet;
use talos_cloud_core::spec::NodeSpec;
use talos_cloud_core::{
    Architecture, ClusterSpec, Endpoints, Error, Graph, Handle, Machine, NodeName, Request, Result,
};

use super::catalogue::{Catalogue, offer};
use super::{Purchase, machine, server_of};
use crate::api::Id;
use crate::labels;
use crate::project::Project;
use crate::resources::firewall::{FirewallSpec, Firewalls};
use crate::resources::load_balancer::{LoadBalancerSpec, LoadBalancers};
use crate::resources::network::{NetworkSpec, Networks};
use crate::resources::placement_group::{PlacementGroups, group_name};
use crate::resources::server::{Order, ServerSpec, Servers};
use crate::resources::snapshot::{SnapshotSpec, Snapshots};
use crate::resources::ssh_key::{SshKeys, generate_key};
use crate::resources::{KUBERNETES_PORT, TALOS_PORT};
use crate::settings::Settings;

/// Everything that has been decided.
pub struct Blueprint<'a> {
    pub project: &'a Arc<Project>,
    pub spec: &'a ClusterSpec,
    pub settings: &'a Settings,
    pub request: &'a Request<'a>,
    pub catalogue: &'a Catalogue,
    pub purchases: &'a [Purchase<'a>],
    pub addresses: BTreeMap<NodeName, Ipv4Addr>,
}

/// What the servers share.
struct Foundation {
    network: Handle<Id>,
    firewall: Handle<Id>,
    ssh_key: Handle<String>,
    public_endpoint: Handle<Vec<IpAddr>>,
    images: BTreeMap<Architecture, Handle<Id>>,
    groups: BTreeMap<String, Handle<Id>>,
}

pub type Machines = BTreeMap<NodeName, Handle<Machine>>;

impl Blueprint<'_> {
    pub fn declare(&self, graph: &mut Graph) -> Result<(Machines, Handle<Endpoints>)> {
        let foundation = self.foundation(graph)?;
        let servers = Arc::new(Servers(self.project.clone()));
        let mut machines = Machines::new();
        for (pool, node) in self.spec.nodes() {
            let address = *self.addresses.get(&node.name).ok_or_else(|| undecided(node))?;
            let purchase = self.purchases.iter().find(|purchase| purchase.pool.name == pool.name);
            let order = match purchase.filter(|_| server_of(self.request.observed, &node.name).is_none()) {
                Some(purchase) => self.order(purchase, node, &foundation).ok_or_else(|| undecided(node))?.map(Some),
                None => Handle::known(None),
            };
            let (location, labels) = (self.settings.location.clone(), labels::of_pool(&self.project.owner, pool));
            let spec =
                foundation.network.zip(&foundation.firewall).zip(&order).map(move |((network, firewall), order)| {
                    ServerSpec { location: location.clone(), labels: labels.clone(), network, address, firewall, order }
                });
            let server = graph.declare(&servers, node.name.as_str(), spec).zip(&foundation.network);
            machines.insert(node.name.clone(), server.map(|(server, network)| machine(&server, Some(network))));
        }
        let nodes = self.node_endpoint();
        Ok((machines, foundation.public_endpoint.map(move |public| Endpoints::at(nodes, public))))
    }

    /// The images that the missing servers need.
    pub fn snapshots(&self) -> Vec<SnapshotSpec> {
        let mut smallest_disks = BTreeMap::new();
        for Purchase { choice, .. } in self.purchases.iter().filter(|purchase| purchase.missing > 0) {
            let smallest = smallest_disks.entry(choice.architecture).or_insert(f64::MAX);
            *smallest = choice.types().map(|server_type| server_type.disk).fold(*smallest, f64::min);
        }
        let snapshot = |(architecture, disk)| SnapshotSpec {
            source: self.request.image.clone(),
            architecture,
            disk,
            builders: self.catalogue.builders(architecture, disk),
            admin_cidrs: self.admin_cidrs(),
        };
        smallest_disks.into_iter().map(snapshot).collect()
    }

    fn foundation(&self, graph: &mut Graph) -> Result<Foundation> {
        let (name, settings) = (self.spec.name.prefix(), self.settings);
        let project = || self.project.clone();

        let network = Handle::known(NetworkSpec {
            addresses: settings.addresses,
            zone: self.catalogue.location.network_zone.clone(),
            network_place: settings.network_place.clone(),
            subnet_place: settings.subnet_place.clone(),
            location_place: settings.location.place.clone(),
        });
        let network = graph.declare(&Arc::new(Networks(project())), &name, network).map(|network| network.id);

        let firewall =
            Handle::known(FirewallSpec { ports: &[KUBERNETES_PORT, TALOS_PORT], sources: self.admin_cidrs() });
        let firewall =
            graph.declare(&Arc::new(Firewalls::<false>(project())), &name, firewall).map(|firewall| firewall.id);

        let public_half = Handle::known(generate_key()?.public_key().clone());
        let ssh_key = graph.declare(&Arc::new(SshKeys::<false>(project())), &name, public_half).map(|key| key.name);

        let (location, type_name) = (settings.location.clone(), settings.load_balancer_type.name.clone());
        let address = settings.addresses.load_balancer();
        let balancer = network.map(move |network| LoadBalancerSpec {
            location: location.clone(),
            type_name: type_name.clone(),
            network,
            address,
        });
        let balancer = graph.declare(&Arc::new(LoadBalancers(project())), &name, balancer);
        let public_endpoint = balancer.map(|balancer| balancer.public_addresses());

        let snapshots = Arc::new(Snapshots(project()));
        let image = |spec: SnapshotSpec| {
            (spec.architecture, graph.declare(&snapshots, spec.name(), Handle::known(spec)).map(|image| image.id))
        };
        let images = self.snapshots().into_iter().map(image).collect();
        Ok(Foundation { network, firewall, ssh_key, public_endpoint, images, groups: self.placement_groups(graph) })
    }

    fn placement_groups(&self, graph: &mut Graph) -> BTreeMap<String, Handle<Id>> {
        // A group stays while it holds servers, also when the file no longer has their nodes.
        let groups = self.request.observed.all::<PlacementGroups>();
        let occupied = groups.filter(|(_, group)| group.servers.iter().any(|id| !self.project.recent.is_deleted(*id)));
        let occupied = occupied.map(|(name, group)| (name.to_owned(), group.labels.clone()));
        let wanted = (self.spec.nodes())
            .map(|(pool, node)| (group_name(&self.spec.name, pool, node), labels::of_pool(&self.project.owner, pool)));
        let groups: BTreeMap<_, _> = occupied.chain(wanted).collect();
        let driver = Arc::new(PlacementGroups(self.project.clone()));
        let declare = |(name, labels): (String, _)| {
            let id = graph.declare(&driver, &name, Handle::known(labels)).map(|group| group.id);
            (name, id)
        };
        groups.into_iter().map(declare).collect()
    }

    fn order(&self, purchase: &Purchase, node: &NodeSpec, foundation: &Foundation) -> Option<Handle<Order>> {
        let offers: Vec<_> = purchase.choice.types().map(|each| offer(each, &self.catalogue.location)).collect();
        let image = foundation.images.get(&purchase.choice.architecture)?;
        let group = foundation.groups.get(&group_name(&self.spec.name, purchase.pool, node))?;
        let node_endpoint = Handle::known(self.node_endpoint());
        let user_data = self.request.user_data.of(&node.name, &node_endpoint, &foundation.public_endpoint);
        let inputs = image.zip(group).zip(&foundation.ssh_key.zip(&user_data));
        Some(inputs.map(move |((image, placement_group), (ssh_key, user_data))| Order {
            offers: offers.clone(),
            image,
            placement_group,
            ssh_key,
            user_data,
        }))
    }

    fn node_endpoint(&self) -> IpAddr {
        self.settings.addresses.load_balancer().into()
    }

    fn admin_cidrs(&self) -> BTreeSet<IpNet> {
        self.request.admins.talos.iter().map(IpNet::trunc).collect()
    }
}

fn undecided(node: &NodeSpec) -> Error {
    Error::permanent(format!("the plan is incomplete for {}", node.name))
}
