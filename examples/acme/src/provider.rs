//! Says which resources a cluster needs, and which of them exist.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use talos_cloud_sdk::provider::{
    ClusterSpec, Declared, Endpoints, Graph, Handle, Kind, Observed, Provider, Request, Survey, async_trait,
};
use talos_cloud_sdk::{Error, NodeName, Result, Role};

use crate::api::Api;
use crate::network::{BALANCER, Network, Networks, RANGE, Rule};
use crate::server::{Order, Servers, machine};
use crate::{SIZES, Zone};

pub struct AcmeProvider {
    spec: ClusterSpec,
    zone: Zone,
    networks: Arc<Networks>,
    servers: Arc<Servers>,
}

impl AcmeProvider {
    pub fn new(spec: &ClusterSpec, zone: Zone, api: Api) -> Self {
        let api = Arc::new(api);
        Self { spec: spec.clone(), zone, networks: Arc::new(Networks(api.clone())), servers: Arc::new(Servers(api)) }
    }
}

#[async_trait]
impl Provider for AcmeProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        vec![self.networks.clone(), self.servers.clone()]
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let servers = observed.all::<Servers>();
        let machines = servers.filter_map(|(name, server)| Some((NodeName::new(name).ok()?, machine(server))));
        let network = observed.get::<Networks>(&self.spec.name.prefix());
        Survey::new(machines.collect(), network.map(|network| Endpoints::at(BALANCER, [network.public])))
    }

    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
        let rules = vec![
            Rule { port: Endpoints::USUAL_PORT, from: request.admins.kubernetes.clone() },
            Rule { port: 50000, from: request.admins.talos.clone() },
        ];
        let network = Handle::known(Network { zone: self.zone, rules });
        let network = graph.declare(&self.networks, self.spec.name.prefix(), network);
        let public = network.map(|network| vec![network.public]);

        let mut declared = Declared::new(BTreeMap::new(), public.map(|public| Endpoints::at(BALANCER, public)));
        let mut free = free_addresses(request);
        for (pool, node) in self.spec.nodes() {
            let existing = request.observed.get::<Servers>(node.name.as_str()).map(|server| &server.fields);
            let size = pool.types.first().map_or(SIZES[0], String::as_str).to_owned();
            if let Some(server) = existing.filter(|it| it.size != size && !pool.types.contains(&it.size)) {
                declared.outdated.insert(node.name.clone(), format!("its size changes from {} to {size}", server.size));
            }

            let own = existing.map(|server| server.private).or(request.addresses.get(&node.name).copied());
            let private = own.or_else(|| free.next()).ok_or_else(|| Error::refused("the network is full"))?;
            let (image, balanced) = (request.image.url("nocloud-amd64.raw.xz"), pool.role == Role::ControlPlane);
            // Using the network's handle is what makes the server wait for it.
            let inputs = network.zip(&request.user_data.of(&node.name, &Handle::known(BALANCER), &public));
            let order = inputs.map(move |(network, user_data)| Order {
                size: size.clone(),
                image: image.clone(),
                network: network.id,
                private,
                balanced,
                user_data,
            });
            let server = graph.declare(&self.servers, node.name.as_str(), order);
            declared.machines.insert(node.name.clone(), server.map(|server| machine(&server)));
        }
        Ok(declared)
    }
}

/// An address stays its node's while that has no server, so that a rebuilt one gets it again.
fn free_addresses(request: &Request<'_>) -> impl Iterator<Item = IpAddr> + use<> {
    let in_use = request.observed.all::<Servers>().map(|(_, server)| server.fields.private);
    let taken: BTreeSet<_> = in_use.chain(request.addresses.values().copied()).collect();
    RANGE.hosts().map(IpAddr::V4).filter(move |address| *address > BALANCER && !taken.contains(address))
}
