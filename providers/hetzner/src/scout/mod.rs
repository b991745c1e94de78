//! Finds a running cluster in the project: its servers, and what is there for them alone.

mod firewall;
mod keys;
mod marks;

use std::cmp::Reverse;

use futures::try_join;
pub use marks::write;
use serde_json::Value;
use talos_cloud_core::spec::{AdminRange, Host, Role};
use talos_cloud_core::{
    Candidate, ClusterName, ClusterSpec, Environment, Error, Mark, Owner, Result, RunningCluster, RunningNode, Scout,
};
use talos_cloud_http::Dialer;

use crate::api::{
    Api, Firewall, FloatingIp, Id, LoadBalancer, Named, Network, PlacementGroup, PrimaryIp, Server, ServerStatus,
    SshKey,
};
use crate::labels;
use crate::plan::machine;
use crate::resources::{KUBERNETES_PORT, workloads};
use crate::settings::{Settings, Written};

/// All of the project that a cluster may consist of.
pub struct Inventory {
    name: ClusterName,
    /// Those under `endpoint`.
    names: Vec<Host>,
    /// The file's `adminCidrs`, if it has that key.
    admins: Option<Vec<AdminRange>>,
    /// The file's own, before anything that is found.
    settings: Settings,
    servers: Vec<Server>,
    networks: Vec<Network>,
    firewalls: Vec<Firewall>,
    balancers: Vec<LoadBalancer>,
    floating_ips: Vec<FloatingIp>,
    primary_ips: Vec<PrimaryIp>,
    groups: Vec<PlacementGroup>,
    keys: Vec<SshKey>,
}

/// The part of an inventory that one cluster uses.
struct Estate<'a> {
    all: &'a Inventory,
    cluster: &'a RunningCluster,
    nodes: Vec<(&'a RunningNode, &'a Server)>,
    /// The first control plane's.
    first: &'a Server,
    network: &'a Network,
}

impl Inventory {
    pub async fn read(spec: &ClusterSpec, environment: &Environment) -> Result<Self> {
        let (settings, api) = (Settings::read(spec)?, Api::new(environment, &Dialer::new(environment)?).await?);
        let (servers, networks, firewalls, balancers) =
            try_join!(api.list(&[]), api.list(&[]), api.list(&[]), api.list(&[]))?;
        let (floating_ips, primary_ips, groups, keys) =
            try_join!(api.list(&[]), api.list(&[]), api.list(&[]), api.list(&[]))?;
        let (name, names) = (spec.name.clone(), spec.endpoint.names().cloned().collect());
        let is_written = spec.file().get("network").is_some_and(|network| network.get("adminCidrs").is_some());
        let admins = is_written.then(|| spec.network.admin_cidrs.clone());
        Ok(Self {
            name,
            names,
            admins,
            settings,
            servers,
            networks,
            firewalls,
            balancers,
            floating_ips,
            primary_ips,
            groups,
            keys,
        })
    }

    fn network_of(&self, server: &Server) -> Option<&Network> {
        let joined = server.private_net.iter().filter_map(|link| self.networks.iter().find(|it| it.id == link.network));
        joined.min_by_key(|network| !is_named(self.settings.network.as_ref(), *network))
    }

    /// Those that forward the Kubernetes API to the server.
    fn balancers_of(&self, server: Id) -> impl Iterator<Item = &LoadBalancer> {
        self.balancers.iter().filter(move |balancer| {
            let mut ports = balancer.services.iter().map(|service| [service.listen_port, service.destination_port]);
            ports.any(|ports| ports == [KUBERNETES_PORT; 2]) && balancer.servers().any(|target| target == server)
        })
    }

    /// Whether its name or its labels have the cluster's name, and whether they say that it is a control plane.
    fn hints(&self, server: &Server) -> (bool, bool) {
        let words = || server.labels.values().chain([&server.name]);
        let prefix = self.name.prefix();
        let is_ours = |word: &String| word.replace('.', "-") == prefix || word.starts_with(&format!("{prefix}-"));
        let is_role = |part: &str| ["control", "master", "cp"].iter().any(|role| part.starts_with(role));
        (words().any(is_ours), words().any(|word| word.split(['-', '.', '_']).any(is_role)))
    }

    fn estate<'a>(&'a self, cluster: &'a RunningCluster) -> Result<Estate<'a>> {
        let server_of =
            |node: &RunningNode| self.servers.iter().find(|server| server.id.to_string() == node.machine.id);
        let nodes: Vec<_> = cluster.nodes.iter().filter_map(|node| Some((node, server_of(node)?))).collect();
        let first = nodes.first().map(|(_, server)| *server);
        let (first, network) = first.zip(first.and_then(|first| self.network_of(first))).ok_or_else(|| {
            Error::refused("the servers share no private network, which a cluster on Hetzner needs")
                .with_hint("they can be adopted as `metal`, by their public addresses")
        })?;
        Ok(Estate { all: self, cluster, nodes, first, network })
    }
}

impl Scout for Inventory {
    fn candidates(&self) -> Vec<Candidate> {
        let mut servers: Vec<_> = self.servers.iter().collect();
        servers.sort_by_key(|server| (server.status == ServerStatus::Off, Reverse(self.hints(server))));
        let has_namesake = servers.iter().any(|server| self.hints(server).0);
        let candidate = |server: &Server| {
            let (network, (has_name, has_role)) = (self.network_of(server).map(|it| it.id), self.hints(server));
            let owner = server.labels.get(labels::CLUSTER).and_then(|name| ClusterName::new(name).ok());
            Candidate {
                name: server.name.clone(),
                machine: machine(server, network),
                machine_type: Some(server.server_type.name.clone()),
                network: network.map(|id| id.to_string()),
                fronts: self.balancers_of(server.id).flat_map(LoadBalancer::public_addresses).collect(),
                is_likely: if has_namesake { has_name } else { has_role },
                is_autoscaled: workloads::is_autoscaled(&server.labels),
                owner: owner.zip(labels::owner(&server.labels)),
            }
        };
        servers.into_iter().map(candidate).collect()
    }

    fn describe(&self, cluster: &RunningCluster, notes: &mut Vec<String>) -> Result<Value> {
        Ok(self.estate(cluster)?.keys(notes))
    }

    fn marks(&self, spec: &ClusterSpec, owner: &Owner, cluster: &RunningCluster) -> Result<Vec<Mark>> {
        self.estate(cluster)?.marks(spec, &Settings::read(spec)?, owner)
    }
}

impl Estate<'_> {
    fn has(&self, server: Id) -> bool {
        self.nodes.iter().any(|(_, own)| own.id == server)
    }

    /// Whether something that serves these servers serves no stranger. The autoscaler's are none.
    fn has_all(&self, mut servers: impl Iterator<Item = Id>) -> bool {
        let is_autoscaled = |id| self.all.servers.iter().any(|it| it.id == id && workloads::is_autoscaled(&it.labels));
        servers.all(|id| self.has(id) || is_autoscaled(id))
    }

    fn balancer(&self) -> Option<&LoadBalancer> {
        self.all.balancers_of(self.first.id).find(|it| self.has_all(it.servers()) && !it.has_address_target())
    }

    fn floating_ip(&self) -> Option<&FloatingIp> {
        self.all.floating_ips.iter().find(|it| it.ipv4().is_some_and(|address| self.cluster.moving.contains(&address)))
    }

    fn control_planes(&self) -> impl Iterator<Item = &Server> {
        self.nodes.iter().filter(|(node, _)| node.role == Role::ControlPlane).map(|(_, server)| *server)
    }
}

fn is_named(written: Option<&Written>, entity: &impl Named) -> bool {
    written.is_some_and(|Written { name, .. }| name == entity.name() || name.parse() == Ok(entity.id()))
}
