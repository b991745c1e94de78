//! Checks what the user brings, and the edits that would pull the ground from under a running cluster.

use hcloud::models::rule::{Direction, Protocol};
use talos_cloud_core::spec::{Delivery, Pool, Role, Side};
use talos_cloud_core::{Error, Observed, Problems, Request, Result};

use crate::api::{Firewall, FloatingIp, Id, Image, ImageStatus, Location, Network, Route, Server, architecture_name};
use crate::brought::required;
use crate::labels;
use crate::project::describe;
use crate::provider::HetznerProvider;
use crate::resources::floating_ip::FloatingIps;
use crate::resources::network::Networks;
use crate::resources::permit::Permit;
use crate::resources::server::Servers;
use crate::resources::{FOR_GOOD, TALOS_PORT};
use crate::settings::{Switch, limits, place};

pub struct Ground {
    /// The user's, or ours if it exists.
    pub network: Option<Network>,
    pub zone: Option<Id>,
}

impl Ground {
    pub async fn inspect(
        provider: &HetznerProvider,
        request: &Request<'_>,
        home: &Location,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let HetznerProvider { project, spec, settings, brought, .. } = provider;
        let (observed, mut problems) = (request.observed, Problems::default());
        let at = |key| move |error: Error| error.at(place(spec, &[key]));
        let network = match required(settings.network.as_ref(), &brought.network)? {
            // Its members change as the run goes on.
            Some(network) => Some(project.api.refresh::<Network>(network.id).await?),
            None => observed.get::<Networks>(&spec.name.prefix()).cloned(),
        };
        problems.check(provider.check_same_network(network.as_ref(), observed).map_err(at("network")));
        if let Some(network) = network.as_ref().filter(|_| settings.network.is_some()) {
            problems.check(provider.check_network(network, home).map_err(at("network")));
        }
        if let Some(Some(firewall)) = problems.check(required(settings.firewall.as_ref(), &brought.firewall)) {
            problems.check(provider.check_is_not_ours(firewall).map_err(at("firewall")));
            notes.extend(provider.firewall_note(firewall));
        }
        if let Some(Some(address)) = problems.check(required(settings.floating_ip.chosen(), &brought.floating_ip)) {
            problems.check(provider.check_floating_ip(address, home).await.map_err(at("floatingIp")));
        }
        problems.check(provider.check_same_front(observed));
        problems.check(provider.check_dialled_families(request));
        problems.check(provider.check_images().await.map_err(at("images")));
        let zone = problems.check(provider.zone().await.map_err(at("dns"))).flatten();
        problems.finish().map(|()| Self { network, zone })
    }
}

impl HetznerProvider {
    fn check_same_network(&self, wanted: Option<&Network>, observed: &Observed) -> Result<()> {
        let is_elsewhere = |server: &Server| {
            !server.private_net.is_empty() && wanted.is_none_or(|network| server.address_in(network.id).is_none())
        };
        let leaves_ours = self.settings.network.is_some() && observed.all::<Networks>().next().is_some();
        let mut servers = observed.all::<Servers>().peekable();
        if leaves_ours || servers.peek().is_some() && servers.all(|(_, server)| is_elsewhere(server)) {
            return Err(Error::refused("the cluster was made with another `network`").with_hint(FOR_GOOD));
        }
        let subnet = self.settings.addresses.subnet;
        let mut addresses = observed.all::<Servers>().filter_map(|(name, it)| Some((name, it.address_in(wanted?.id)?)));
        if let Some((name, address)) =
            addresses.find(|(_, address)| self.settings.network.is_some() && !subnet.contains(address))
        {
            let error = Error::refused(format!("{name} has {address}, which is outside the node subnet {subnet}"));
            return Err(error.at(place(&self.spec, &["nodeSubnet"])).with_hint(FOR_GOOD));
        }
        Ok(())
    }

    fn check_network(&self, network: &Network, home: &Location) -> Result<()> {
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

    /// It would be deleted as one that the file no longer wants.
    fn check_is_not_ours(&self, entity: &impl crate::api::Named) -> Result<()> {
        match self.project.owns(entity) {
            true => {
                Err(Error::input(format!("{} is this cluster's own", describe(entity))).with_hint("take the key out"))
            }
            false => Ok(()),
        }
    }

    fn firewall_note(&self, firewall: &Firewall) -> Option<String> {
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

    async fn check_floating_ip(&self, address: &FloatingIp, home: &Location) -> Result<()> {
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

    /// Every node's config holds the endpoint for good, so what has that address must stay.
    fn check_same_front(&self, observed: &Observed) -> Result<()> {
        let mut recorded = observed.all::<Servers>().filter_map(|(_, server)| server.labels.get(labels::ENDPOINT));
        let (Some(was), is) = (recorded.next(), self.endpoint_label()) else { return Ok(()) };
        if *was != is {
            let error = Error::refused(format!("the nodes' endpoint is the {was}, and cannot become the {is}"));
            return Err(error.at(place(&self.spec, &[])).with_hint(FOR_GOOD));
        }
        let is_lost = matches!(self.settings.floating_ip, Switch::On) && observed.all::<FloatingIps>().next().is_none();
        if is_lost && self.settings.floating_ip_is_the_endpoint() && self.spec.endpoint.names().next().is_none() {
            let error = Error::refused(
                "the floating IP that is the nodes' endpoint is gone, and a new one has another address",
            );
            return Err(error
                .with_hint("only a new cluster can have another endpoint: save your data, then run `down` and `up`"));
        }
        Ok(())
    }

    fn check_dialled_families(&self, request: &Request<'_>) -> Result<()> {
        let is_dialled = |pool: &&Pool| pool.role == Role::ControlPlane || pool.delivery == Some(Delivery::Api);
        let Some(pool) = self.spec.pools.iter().filter(is_dialled).find(|it| !self.settings.placement(it).has_ipv4)
        else {
            return Ok(());
        };
        let has_ipv6 = self.settings.firewall.is_some() || request.admins.talos.iter().any(|it| it.addr().is_ipv6());
        if has_ipv6 || self.spec.endpoint.bootstrap == Side::Private {
            return Ok(());
        }
        let error = Error::input(format!(
            "pool `{}` has no public IPv4, and no IPv6 address may reach the Talos API",
            pool.name
        ));
        Err(error
            .at(&pool.place)
            .with_hint("run from a machine with IPv6, or through a VPN with `endpoint.bootstrap: privateIp`"))
    }

    async fn check_images(&self) -> Result<()> {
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

    async fn zone(&self) -> Result<Option<Id>> {
        let Some(dns) = &self.settings.dns else { return Ok(None) };
        let zone = self.dns.zones().await?.iter().find(|zone| zone.name == dns.zone);
        let missing = || Error::input(format!("the project has no primary DNS zone {}", dns.zone));
        zone.map(|zone| Some(zone.id)).ok_or_else(|| missing().with_hint("make it in the Hetzner Console, under DNS"))
    }
}
