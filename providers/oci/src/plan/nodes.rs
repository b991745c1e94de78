//! Declares the instances, the rights of the control planes, and their place behind the balancer.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Endpoints, Error, Graph, Handle, Machine, NodeName, Result};

use super::images::Boots;
use super::network::Network;
use super::orders::Orders;
use super::{Planner, living, machine};
use crate::controllers;
use crate::pools::{PoolSettings, architecture};
use crate::resources::Order;
use crate::resources::backends::{Backends, BackendsSpec};
use crate::resources::identity::{DynamicGroup, DynamicGroupSpec, Policy, PolicySpec, unique_name};
use crate::resources::instance::{Birth, InstanceSpec, Instances, Node};
use crate::resources::part::Parts;
use crate::tags::{self, DEFINED_CLUSTER_ID, DEFINED_ROLE, NAMESPACE, Tags};

pub type Machines = BTreeMap<NodeName, Handle<Machine>>;

impl Planner<'_> {
    pub(super) fn nodes(
        &self,
        orders: &Orders<'_>,
        network: &Network,
        boots: &Boots,
        graph: &mut Graph,
    ) -> Result<(Machines, Handle<Endpoints>)> {
        let tags_exist = self.identity(graph);
        let of_balancer = match &network.balancer {
            Some(balancer) => balancer.map(|balancer| balancer.addresses(true).collect()),
            None => Handle::known(Vec::new()),
        };
        let (driver, endpoint) = (Arc::new(Instances::new(self.account)), IpAddr::from(orders.endpoint));
        let (mut machines, mut control_planes) = (Machines::new(), Vec::new());
        for (pool, settings) in self.spec.pools.iter().zip(&self.settings.pools) {
            let role = pool.role;
            let groups =
                if role == Role::ControlPlane { &network.control_plane_groups } else { &network.worker_groups };
            for name in pool.nodes.iter().map(|node| node.name.clone()) {
                let order = self.order(&name, settings, orders, network, boots, &of_balancer)?;
                let (pool, tags) = (settings.clone(), self.tags(settings));
                let spec = groups.zip(&order).zip(&tags_exist).map(move |((security_groups, order), ())| {
                    InstanceSpec { pool: pool.clone(), tags: tags.clone(), security_groups, order }
                });
                let node = graph.declare(&driver, name.as_str(), spec);
                let shared = if role == Role::ControlPlane { of_balancer.clone() } else { Handle::known(Vec::new()) };
                let of_node = name.clone();
                let made = node.zip(&shared).map(move |(node, shared)| machine(&of_node, &node, &shared));
                machines.insert(name.clone(), made);
                if role == Role::ControlPlane {
                    control_planes.push((name, node));
                }
            }
        }

        let Some(balancer) = &network.balancer else {
            return Ok((machines, self.direct_addresses(control_planes).map(move |all| Endpoints::at(endpoint, all))));
        };
        let backends = (balancer.zip(&self.backends(control_planes, orders)))
            .map(|(balancer, control_planes)| BackendsSpec { balancer: balancer.id, control_planes });
        graph.declare(&Arc::new(Backends(self.account.clone())), self.spec.name.prefix(), backends);
        Ok((machines, of_balancer.map(move |public| Endpoints::at(endpoint, public))))
    }

    /// While any control plane runs, the missing ones are not waited for, since they may be held back.
    fn direct_addresses(&self, control_planes: Vec<(NodeName, Handle<Node>)>) -> Handle<Vec<IpAddr>> {
        let (running, missing): (Vec<_>, Vec<_>) =
            control_planes.into_iter().partition(|(name, _)| living(self.observed, name).is_some());
        let chosen = if running.is_empty() { missing } else { running };
        Handle::all(chosen.into_iter().map(|(_, node)| node))
            .map(|all| all.iter().flat_map(Node::public_addresses).collect())
    }

    /// The control planes that run, leaving ones too, and those to come. One that is held back must not hold up the
    /// others, so it is waited for only if its launch decides between addresses.
    fn backends(
        &self,
        control_planes: Vec<(NodeName, Handle<Node>)>,
        orders: &Orders<'_>,
    ) -> Handle<BTreeMap<NodeName, IpAddr>> {
        let running = self.running().filter(|(_, node)| node.is_control_plane());
        let mut addresses: BTreeMap<_, _> = running
            .filter_map(|(name, node)| Some((NodeName::new(name).ok()?, Handle::known(node.private_address()))))
            .collect();
        for (name, node) in control_planes {
            let offered: BTreeSet<_> =
                orders.offers.get(&name).into_iter().flatten().map(|(offer, _)| offer.address).collect();
            let address = match offered.len() {
                1 => Handle::known(offered.first().copied()),
                _ => node.map(|node| node.private_address()),
            };
            addresses.insert(name, address);
        }
        let named =
            addresses.into_iter().map(|(name, address)| address.map(move |at| Some((name.clone(), at?.into()))));
        Handle::all(named).map(|all| all.into_iter().flatten().collect())
    }

    /// Returns what instances wait for, as their defined tags are made with the dynamic group.
    fn identity(&self, graph: &mut Graph) -> Handle<()> {
        if !self.settings.identity {
            return Handle::known(());
        }
        let (account, prefix) = (self.account, self.spec.name.prefix());
        let spec = DynamicGroupSpec { name: unique_name(&account.owner), rule: controllers::matching_rule(account) };
        let group = graph.declare(&Parts::<DynamicGroup>::new(account), &prefix, Handle::known(spec));
        let network = self.sites.existing.as_ref().map(|subnet| &subnet.compartment_id);
        let grants = controllers::grants(account, self.settings, network);
        let policy = group.map(move |group| PolicySpec {
            name: group.name.clone(),
            statements: grants.iter().map(|grant| format!("Allow dynamic-group {} to {grant}", group.name)).collect(),
        });
        graph.declare(&Parts::<Policy>::new(account), prefix, policy);
        group.map(drop)
    }

    fn tags(&self, pool: &PoolSettings) -> Tags {
        let tags = self.account.tags.clone().with(tags::ROLE, pool.role).with(tags::POOL, &pool.name);
        if !self.settings.identity {
            return tags;
        }
        tags.with_defined(NAMESPACE, DEFINED_CLUSTER_ID, self.account.owner.id.as_str()).with_defined(
            NAMESPACE,
            DEFINED_ROLE,
            pool.role.to_string(),
        )
    }

    fn order(
        &self,
        name: &NodeName,
        pool: &PoolSettings,
        orders: &Orders<'_>,
        network: &Network,
        boots: &Boots,
        public: &Handle<Vec<IpAddr>>,
    ) -> Result<Handle<Option<Order>>> {
        let Some(offers) = orders.offers.get(name) else { return Ok(Handle::known(None)) };
        let boot = offers.first().and_then(|(offer, _)| boots.get(&architecture(&offer.shape)));
        let boot = boot.ok_or_else(|| Error::permanent(format!("the plan has no image for {name}")))?;
        let offers = offers.iter().map(|(offer, site)| Ok(Handle::known(offer.clone()).zip(&network.subnet(site)?)));
        let offers = Handle::all(offers.collect::<Result<Vec<_>>>()?);
        let user_data = self.request.user_data.of(name, &Handle::known(orders.endpoint.into()), public);
        let birth = Birth {
            endpoint: Some(orders.endpoint),
            endpoint_kind: self.endpoint_kind(),
            subnet_kind: pool.subnet_kind,
            boot_volume_gb: Some(pool.boot_volume_gb.to_string()),
        };
        let inputs = offers.zip(&boot.zip(&user_data));
        Ok(inputs.map(move |(offers, (boot, user_data))| Some(Order { offers, boot, birth: birth.clone(), user_data })))
    }
}
