//! Whether what the user brings fits the cluster.

use hcloud::models::rule::{Direction, Protocol};
use ipnet::IpNet;
use talos_cloud_core::spec::{Delivery, Pool, Role, Side};
use talos_cloud_core::{Error, Result};

use crate::api::{
    Firewall, FloatingIp, Id, Image, ImageStatus, Location, Named, Network, Route, Server, architecture_name,
};
use crate::project::describe;
use crate::provider::HetznerProvider;
use crate::resources::TALOS_PORT;
use crate::resources::permit::Permit;
use crate::settings::limits;

impl HetznerProvider {
    pub(super) fn check_network(&self, network: &Network, home: &Location) -> Result<()> {
        let (addresses, name) = (&self.settings.addresses, &network.name);
        if network.ip_range != addresses.network {
            let error = Error::input(format!(
                "the network {name} has the range {}, not {}",
                network.ip_range, addresses.network
            ));
            return Err(error.with_hint(format!("write `networkRange: {}`", network.ip_range)));
        }
        let Some(subnet) = network.subnets.iter().find(|subnet| subnet.ip_range == Some(addresses.subnet)) else {
            let ranges: Vec<_> = network.subnets.iter().filter_map(|it| Some(it.ip_range?.to_string())).collect();
            let error = Error::input(format!("the network {name} has no subnet {}", addresses.subnet));
            return Err(
                error.with_hint(format!("add it, or set `nodeSubnet` to one that it has: [{}]", ranges.join(", ")))
            );
        };
        if subnet.network_zone != home.network_zone {
            let Location { name: location, network_zone } = home;
            return Err(Error::input(format!(
                "the network {name} is in {}, and {location} in {network_zone}",
                subnet.network_zone
            )));
        }
        let has_way_out = network.routes.iter().chain(&self.settings.routes).any(Route::is_default);
        match self
            .spec
            .pools
            .iter()
            .find(|pool| !pool.configured().is_empty() && !self.settings.placement(pool).has_ipv4)
        {
            Some(pool) if !has_way_out => {
                let message =
                    format!("pool `{}` has no public IPv4, and the network {name} no route for 0.0.0.0/0", pool.name);
                Err(Error::input(message).with_hint(limits::WAY_OUT))
            }
            _ => Ok(()),
        }
    }

    /// Hetzner takes no route into a subnet. Native routing needs one for each node's pods.
    pub(super) fn check_routes(&self, network: &Network) -> Result<()> {
        let pods = self.spec.network.pod_subnets.iter().filter(|_| self.spec.addons.cilium.native_routing);
        let routes = self.settings.routes.iter().filter(|route| !route.is_default());
        let routed = (pods.map(|pods| ("the pod range", pods.0)))
            .chain(routes.map(|route| ("the route to", IpNet::V4(route.destination))));
        for (what, range) in routed {
            let mut subnets = network.subnets.iter().filter_map(|subnet| subnet.ip_range.map(IpNet::V4));
            if let Some(subnet) = subnets.find(|subnet| subnet.contains(&range) || range.contains(subnet)) {
                let message = format!("{what} {range} overlaps the subnet {subnet} of the network {}", network.name);
                return Err(Error::input(message).with_hint("Hetzner routes only ranges that lie outside every subnet"));
            }
        }
        Ok(())
    }

    /// It would be deleted as one that the file no longer wants.
    pub(super) fn check_is_not_ours(&self, entity: &impl Named) -> Result<()> {
        match self.project.owns(entity) {
            true => {
                Err(Error::input(format!("{} is this cluster's own", describe(entity))).with_hint("take the key out"))
            }
            false => Ok(()),
        }
    }

    pub(super) fn firewall_note(&self, firewall: &Firewall) -> Option<String> {
        let permits = firewall.rules.iter().filter_map(Permit::of);
        let sources: Vec<_> =
            permits.filter(|it| it.covers(Direction::In, Protocol::Tcp, TALOS_PORT)).flat_map(|it| it.ranges).collect();
        let by_api = |pool: &Pool| pool.delivery.map_or(pool.role == Role::ControlPlane, |it| it == Delivery::Api);
        let name = &firewall.name;
        if sources.is_empty() && self.spec.endpoint.bootstrap == Side::Public {
            Some(format!(
                "The firewall {name} admits nobody to TCP port {TALOS_PORT}, so `up` will not reach the nodes."
            ))
        } else if sources.iter().any(|range| range.prefix_len() < 7) && self.spec.pools.iter().any(by_api) {
            Some(format!(
                "The firewall {name} opens the Talos API to the world, where anyone could claim a new machine in \
                 maintenance mode. Narrow it, or give the control planes `configDelivery: userData`."
            ))
        } else {
            None
        }
    }

    pub(super) async fn check_floating_ip(&self, address: &FloatingIp, home: &Location) -> Result<()> {
        self.check_is_not_ours(address)?;
        let holders = self.project.strangers::<Server>(address.server.as_slice()).await?;
        let problem = if address.ipv4().is_none() {
            "is IPv6, and Talos moves only an IPv4 one".to_owned()
        } else if address.home_location.network_zone != home.network_zone {
            format!("is in {}, and {} in {}", address.home_location.network_zone, home.name, home.network_zone)
        } else if let Some(holder) = holders.first() {
            format!("is assigned to {holder}, and Talos would take it away: unassign it first")
        } else {
            return Ok(());
        };
        Err(Error::input(format!("{} {problem}", describe(address))))
    }

    pub(super) async fn check_images(&self) -> Result<()> {
        for (architecture, id) in &self.settings.images {
            let problem = match self.project.api.get::<Image>(*id).await? {
                None => "does not exist".to_owned(),
                Some(image) if image.status != ImageStatus::Available => "is not available".to_owned(),
                Some(image) if image.architecture != architecture_name(*architecture) => {
                    format!("is for {}", image.architecture)
                }
                Some(_) => continue,
            };
            return Err(Error::input(format!("the {architecture} image {id} {problem}")));
        }
        Ok(())
    }

    pub(super) async fn zone(&self) -> Result<Option<Id>> {
        let Some(dns) = &self.settings.dns else { return Ok(None) };
        let zone = self.dns.zones().await?.iter().find(|zone| zone.name == dns.zone);
        let missing = || Error::input(format!("the project has no primary DNS zone {}", dns.zone));
        zone.map(|zone| Some(zone.id)).ok_or_else(|| missing().with_hint("make it in the Hetzner Console, under DNS"))
    }
}
