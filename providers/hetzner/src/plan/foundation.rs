//! Declares what must exist before the servers.

use std::collections::BTreeMap;
use std::iter::once;
use std::net::IpAddr;
use std::sync::Arc;

use talos_cloud_core::spec::{NodeSpec, Pool};
use talos_cloud_core::{Architecture, Graph, Handle, Resource, Result};

use super::Blueprint;
use crate::api::{FloatingIp, Id};
use crate::labels;
use crate::provider::HetznerProvider;
use crate::resources::firewall::{FirewallSpec, Firewalls};
use crate::resources::floating_ip::FloatingIps;
use crate::resources::load_balancer::{LoadBalancerSpec, LoadBalancers};
use crate::resources::network::{NetworkSpec, Networks};
use crate::resources::permit::Permit;
use crate::resources::placement_group::{PlacementGroups, group_name};
use crate::resources::route::{PlacedRoute, Routes};
use crate::resources::snapshot::Snapshots;
use crate::resources::ssh_key::{SshKeys, generate_key};
use crate::resources::{KUBERNETES_PORT, TALOS_PORT};
use crate::settings::Switch;

/// What the servers share.
pub struct Foundation {
    pub network: Handle<Id>,
    pub firewall: Handle<Option<Id>>,
    pub ssh_key: Handle<String>,
    /// The load balancer's public addresses.
    pub balancer: Handle<Vec<IpAddr>>,
    pub floating: Handle<Option<IpAddr>>,
    pub images: BTreeMap<Architecture, Handle<Id>>,
    pub groups: BTreeMap<String, Handle<Id>>,
}

impl Blueprint<'_> {
    pub(super) fn foundation(&self, graph: &mut Graph) -> Result<Foundation> {
        let HetznerProvider { project, spec, settings, brought, .. } = self.provider;
        let (name, network) = (spec.name.prefix(), self.network(graph));

        let admins = self.request.admins;
        let own = [
            Permit::tcp(KUBERNETES_PORT, &admins.kubernetes),
            Permit::tcp(TALOS_PORT, &admins.talos),
            // An adopted firewall has just the rules that it was found with.
            Permit::ping(if project.is_adopted { &[] } else { &admins.talos }),
        ];
        let rules = Handle::known(FirewallSpec::new(own.into_iter().chain(settings.rules.clone())));
        let firewall = match &brought.firewall {
            Some(firewall) => Handle::known(Some(firewall.id)),
            None if !settings.has_firewall() => Handle::known(None),
            None => graph.declare(&Arc::new(Firewalls::<false>(project.clone())), &name, rules).map(|it| Some(it.id)),
        };

        let public_half = Handle::known(generate_key()?.public_key().clone());
        let ssh_key = match self.can_do_without::<SshKeys<false>>(&name) {
            true => Handle::known(name.clone()),
            false => graph.declare(&Arc::new(SshKeys::<false>(project.clone())), &name, public_half).map(|it| it.name),
        };

        let mut balancer = Handle::known(Vec::new());
        if let Some(wanted) = &settings.load_balancer {
            let (location, type_name, address) =
                (settings.location.clone(), wanted.name.clone(), settings.addresses.endpoint());
            let is_as_found = self.provider.are_as_found(spec.control_planes(), self.request.observed);
            let spec = network.map(move |network| LoadBalancerSpec {
                location: location.clone(),
                type_name: type_name.clone(),
                network,
                address,
                is_as_found,
            });
            balancer =
                graph.declare(&Arc::new(LoadBalancers(project.clone())), &name, spec).map(|it| it.public_addresses());
        }
        let floating = match settings.floating_ip {
            Switch::On => {
                let home = Handle::known(settings.location.name.clone());
                graph.declare(&Arc::new(FloatingIps(project.clone())), &name, home).map(|address| address.ipv4())
            }
            _ => Handle::known(brought.floating_ip.as_ref().and_then(FloatingIp::ipv4)),
        };

        let snapshots = Arc::new(Snapshots(project.clone()));
        let mut images: BTreeMap<_, _> =
            settings.images.iter().map(|(architecture, id)| (*architecture, Handle::known(*id))).collect();
        for spec in self.snapshots() {
            images.insert(
                spec.architecture,
                graph.declare(&snapshots, spec.name(), Handle::known(spec)).map(|image| image.id),
            );
        }
        Ok(Foundation { network, firewall, ssh_key, balancer, floating, images, groups: self.placement_groups(graph) })
    }

    /// Whether it is missing, and no server of ours needs it yet.
    pub(super) fn can_do_without<R: Resource>(&self, name: &str) -> bool {
        let (observed, nodes) = (self.request.observed, self.provider.spec.nodes().map(|(_, node)| &node.name));
        observed.get::<R>(name).is_none() && self.provider.are_as_found(nodes, observed)
    }

    fn network(&self, graph: &mut Graph) -> Handle<Id> {
        let HetznerProvider { project, spec, settings, brought, routes, .. } = self.provider;
        let own = Handle::known(NetworkSpec {
            addresses: settings.addresses.clone(),
            zone: self.catalogue.location.network_zone.clone(),
            network_place: spec.place_in_block(&["networkRange"]).clone(),
            subnet_place: spec.place_in_block(&["nodeSubnet"]).clone(),
            location_place: settings.location.place.clone(),
        });
        let network = match &brought.network {
            Some(network) => Handle::known(network.id),
            None => {
                graph.declare(&Arc::new(Networks(project.clone())), spec.name.prefix(), own).map(|network| network.id)
            }
        };
        // A network takes one change at a time.
        let mut turn = network.clone();
        for route in settings.routes.iter().copied() {
            let spec = turn.map(move |network| PlacedRoute { network, route });
            let added = graph.declare(routes, route.destination.to_string(), spec);
            if self.request.observed.get::<Routes>(&route.destination.to_string()).is_none() {
                turn = added.map(|route| route.network);
            }
        }
        network
    }

    fn placement_groups(&self, graph: &mut Graph) -> BTreeMap<String, Handle<Id>> {
        // A group stays while it holds servers, also when the file no longer has their nodes.
        let groups = self.request.observed.all::<PlacementGroups>();
        let occupied =
            groups.filter(|(_, group)| group.servers.iter().any(|id| !self.provider.project.recent.is_deleted(*id)));
        let occupied = occupied.map(|(name, group)| (name.to_owned(), group.labels.clone()));
        let is_ours =
            |(_, node): &(&Pool, &NodeSpec)| !self.provider.are_as_found(once(&node.name), self.request.observed);
        let wanted = self.provider.spec.nodes().filter(is_ours).map(|(pool, node)| {
            (group_name(&self.provider.spec.name, pool, node), labels::of_pool(&self.provider.project.owner, pool))
        });
        let groups: BTreeMap<_, _> = occupied.chain(wanted).collect();
        let driver = Arc::new(PlacementGroups(self.provider.project.clone()));
        let declare = |(name, labels): (String, _)| {
            let id = graph.declare(&driver, &name, Handle::known(labels)).map(|group| group.id);
            (name, id)
        };
        groups.into_iter().map(declare).collect()
    }
}
