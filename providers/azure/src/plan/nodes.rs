//! Each pool's machines with their interfaces, or its scale set.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::json;
use talos_cloud_core::spec::NodeSpec;
use talos_cloud_core::{Architecture, Error, Handle, Machine, NodeName, Result};

use super::bodies::{self, Boot, Plug};
use super::site::Site;
use super::sku::Offer;
use super::{Need, Planner};
use crate::arm::{Id, Record, types};
use crate::provider::{address, living, machine};
use crate::resources::interface::Interface;
use crate::resources::launch::Launches;
use crate::resources::machine::{AvailabilitySet, Machines, Order, with_identity};
use crate::resources::part::{Parts, Wanted};
use crate::settings::{PoolSettings, Settings};

/// What the machines of every region are made from.
pub struct Supplies {
    images: BTreeMap<Architecture, Handle<Id>>,
    identity: Handle<Id>,
    endpoint: Handle<IpAddr>,
    public: Handle<Vec<IpAddr>>,
    ssh_key: String,
}

impl Supplies {
    pub fn new(
        settings: &Settings,
        images: BTreeMap<Architecture, Handle<Id>>,
        identity: Handle<Id>,
        endpoint: Handle<IpAddr>,
        public: Handle<Vec<IpAddr>>,
    ) -> Result<Self> {
        let ssh_key = settings.ssh_key.clone().map_or_else(bodies::useless_key, Ok)?;
        Ok(Self { images, identity, endpoint, public, ssh_key })
    }
}

/// One pool in one region.
pub struct Batch<'a> {
    pub site: &'a Site<'a>,
    pub pool: &'a PoolSettings,
    supplies: &'a Supplies,
    pub offers: &'a [Offer],
    pub plug: Plug,
    pub needs: Vec<Need>,
    availability_set: Option<Handle<Id>>,
}

impl Planner<'_> {
    pub(super) fn nodes(&mut self, site: &Site<'_>, supplies: &Supplies) -> Result<Vec<(NodeName, Handle<Machine>)>> {
        let (account, region) = (self.account, site.region);
        let mut batches = Vec::new();
        for pool in &region.pools {
            self.check_fixed_keys(pool)?;
            let subnet =
                site.ground.subnets.get(&pool.tier()).ok_or_else(|| Error::permanent("a pool has no subnet"))?;
            let plug = Plug {
                subnet: subnet.clone(),
                guard: account.id(types::SECURITY_GROUP, &region.security_group(pool.guard())),
                balancer: pool.front().map(|front| account.id(types::BALANCER, &region.balancer(front))),
            };
            let balancer = pool.front().and_then(|front| site.balancers.get(&front));
            let needs = [Some(&site.network), site.guards.get(&pool.guard()), balancer].into_iter().flatten().cloned();
            let offers = site.stock.offers.get(&pool.spec.name).map_or(&[][..], Vec::as_slice);
            let availability_set = self.availability_set(site, pool, offers);
            batches.push(Batch { site, pool, supplies, offers, plug, needs: needs.collect(), availability_set });
        }

        // Azure hands out the lowest free address, so those that are spoken for are taken first.
        let nodes = batches.iter().flat_map(|batch| batch.pool.spec.nodes.iter().map(move |node| (batch, node)));
        let mut nodes: Vec<_> = nodes.map(|(batch, node)| (batch, node, self.former_address(batch, node))).collect();
        nodes.sort_by_key(|(.., former)| former.is_none());
        let (mut machines, mut returning) = (Vec::new(), Vec::new());
        for (batch, node, former) in nodes {
            let interface = self.interface(batch, node, former, &returning);
            returning.extend(former.map(|_| interface.map(drop)));
            machines.push((node.name.clone(), self.machine(batch, node, &interface)?));
        }
        for batch in &batches {
            if let Some(bounds) = &batch.pool.spec.autoscale {
                self.scale_set(batch, bounds)?;
            }
        }
        Ok(machines)
    }

    /// The address to ask for, if the node has had one and its interface has gone.
    fn former_address(&mut self, batch: &Batch<'_>, node: &NodeSpec) -> Option<IpAddr> {
        let (observed, name) = (self.request.observed, &node.name);
        let former = *self.request.addresses.get(name)?;
        let has_interface = living::<Parts<Interface>>(observed, name.as_str()).is_some();
        let has_machine = living::<Machines>(observed, name.as_str()).is_some();
        if has_interface && has_machine {
            return None;
        }
        let suits = batch.plug.subnet.prefixes.iter().any(|range| range.contains(&former));
        let mut others = observed.all::<Parts<Interface>>().filter(|(other, _)| *other != name.as_str());
        let is_free = suits && others.all(|(_, interface)| interface.private_address() != Some(former));
        if !is_free && !has_machine {
            self.notes.push(format!("{name} gets another address, as {former} is taken or in another subnet"));
        }
        (is_free && !has_interface).then_some(former)
    }

    fn interface(
        &mut self,
        batch: &Batch<'_>,
        node: &NodeSpec,
        former: Option<IpAddr>,
        first: &[Need],
    ) -> Handle<Record> {
        let name = node.name.as_str();
        let present = living::<Parts<Interface>>(self.request.observed, name);
        // It moves once its machine has gone.
        if let Some(present) = present.filter(|_| self.new_subnet(&node.name, batch.pool, batch.site.ground).is_some())
        {
            return Handle::known(present.clone());
        }
        let public = self.addresses.get(name);
        let mut needs: Vec<_> = batch.needs.iter().cloned().chain(public.map(|it| it.map(drop))).collect();
        if present.is_none() && former.is_none() {
            needs.extend_from_slice(first);
        }
        let public = public.map(|_| self.account.id(types::PUBLIC_IP, name));
        let mut body = json!({"properties": batch.plug.properties(public.as_ref())});
        Interface::set_address(&mut body, former);
        self.part::<Interface>(&batch.site.region.name, name, body, &needs)
    }

    /// Keeps control planes on different racks where there are no zones.
    fn availability_set(&mut self, site: &Site<'_>, pool: &PoolSettings, offers: &[Offer]) -> Option<Handle<Id>> {
        let name = site.region.availability_set();
        let exists = self.request.observed.get::<Parts<AvailabilitySet>>(&name).is_some();
        let is_needed = offers.first().is_some_and(|offer| offer.zones.is_empty());
        if !pool.is_control_plane() || !(exists || is_needed) {
            return None;
        }
        // Not every region has three fault domains.
        let properties = json!({"platformFaultDomainCount": 2, "platformUpdateDomainCount": 5});
        let body = json!({"sku": {"name": "Aligned"}, "properties": properties});
        Some(self.part::<AvailabilitySet>(&site.region.name, &name, body, &[]).map(|set| set.id)).filter(|_| is_needed)
    }

    fn machine(&mut self, batch: &Batch<'_>, node: &NodeSpec, interface: &Handle<Record>) -> Result<Handle<Machine>> {
        let (name, pool) = (node.name.as_str(), batch.pool);
        let public = self.addresses.get(name).cloned().or(address(self.request.observed, name).map(Handle::known));
        let identity = Handle::all(pool.is_control_plane().then(|| batch.supplies.identity.clone()));
        let launches = match living::<Machines>(self.request.observed, name) {
            Some(_) => Handle::known(Launches::default()),
            None => self.launches(batch, node, &interface.map(|interface| interface.id))?,
        };
        let order = launches.zip(&identity).map(move |(mut launches, mut attached)| {
            let attached = attached.pop();
            for (launch, id) in launches.bodies.iter_mut().zip(attached.iter().cycle()) {
                launch.body["identity"] = with_identity(id);
            }
            Order { identity: attached, launches }
        });
        let record = self.graph.declare(&Arc::new(Machines(self.account.clone())), name, order);
        let name = node.name.clone();
        let parts = record.zip(interface).zip(&Handle::all(public));
        Ok(parts.map(move |((record, interface), mut public)| machine(&name, &record, Some(&interface), public.pop())))
    }

    fn launches(&self, batch: &Batch<'_>, node: &NodeSpec, interface: &Handle<Id>) -> Result<Handle<Launches>> {
        let (chosen, boot) = self.boot(batch, node)?;
        let zone = chosen.zones.iter().cycle().nth(node.number.saturating_sub(1)).cloned();
        let offers = batch.offers.iter().filter(|offer| zone.as_ref().is_none_or(|zone| offer.zones.contains(zone)));
        let sizes: Vec<_> = offers.map(|offer| offer.size.clone()).collect();
        let (name, region) = (node.name.clone(), batch.site.region.name.clone());
        let parts = boot.zip(interface).zip(&Handle::all(batch.availability_set.clone()));
        Ok(parts.map(move |((boot, interface), set)| {
            let body = |size| boot.machine(&name, size, &interface, zone.as_deref(), set.first());
            sizes.iter().map(|size| Wanted { region: region.clone(), body: body(size) }).collect()
        }))
    }

    /// No machine exists before the nodes' endpoint does, even one that gets its config later.
    pub(super) fn boot(&self, batch: &Batch<'_>, node: &NodeSpec) -> Result<(Offer, Handle<Boot>)> {
        let Supplies { images, endpoint, public, ssh_key, .. } = batch.supplies;
        let chosen = batch.offers.first().and_then(|offer| Some((offer.clone(), images.get(&offer.architecture)?)));
        let (offer, image) = chosen.ok_or_else(|| Error::permanent(format!("no size was chosen for {}", node.name)))?;
        let user_data = self.request.user_data.of(&node.name, endpoint, public);
        let (ssh_key, disk, disk_gb, is_spot) =
            (ssh_key.clone(), offer.disk, batch.pool.disk_gb(), batch.pool.keys.spot);
        let boot = image.zip(&user_data).zip(endpoint).map(move |((image, user_data), _)| Boot {
            image,
            user_data,
            ssh_key: ssh_key.clone(),
            disk,
            disk_gb,
            is_spot,
        });
        Ok((offer, boot))
    }
}
