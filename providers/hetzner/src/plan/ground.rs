//! What the cluster stands on, and the edits that would pull it from under a running one.

use talos_cloud_core::spec::{Delivery, Pool, Role, Side};
use talos_cloud_core::{Error, Observed, Problems, Request, Result};

use crate::api::{Id, Location, Network, Server};
use crate::brought::required;
use crate::labels;
use crate::provider::HetznerProvider;
use crate::resources::FOR_GOOD;
use crate::resources::floating_ip::FloatingIps;
use crate::resources::network::Networks;
use crate::resources::server::Servers;
use crate::settings::Switch;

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
        let at = |key| move |error: Error| error.at(spec.place_in_block(&[key]));
        let network = match required(settings.network.as_ref(), &brought.network)? {
            // Its members change as the run goes on.
            Some(network) => Some(project.api.refresh::<Network>(network.id).await?),
            None => observed.get::<Networks>(&spec.name.prefix()).cloned(),
        };
        problems.check(provider.check_same_network(network.as_ref(), observed).map_err(at("network")));
        if let Some(network) = network.as_ref().filter(|_| settings.network.is_some()) {
            problems.check(provider.check_network(network, home).map_err(at("network")));
            problems.check(provider.check_routes(network).map_err(at("network")));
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
            return Err(error.at(self.spec.place_in_block(&["nodeSubnet"])).with_hint(FOR_GOOD));
        }
        Ok(())
    }

    /// Every node's config holds the endpoint for good, so what has that address must stay.
    fn check_same_front(&self, observed: &Observed) -> Result<()> {
        let mut recorded = observed.all::<Servers>().filter_map(|(_, server)| server.labels.get(labels::ENDPOINT));
        let (Some(was), is) = (recorded.next(), self.endpoint_label()) else { return Ok(()) };
        if *was != is {
            let error = Error::refused(format!("the nodes' endpoint is the {was}, and cannot become the {is}"));
            return Err(error.at(self.spec.place_in_block(&[])).with_hint(FOR_GOOD));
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
}
