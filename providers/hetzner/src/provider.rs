use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{
    ClusterSpec, Declared, Environment, Graph, Kind, Machine, Mark, NodeName, Observed, Owner, Provider, Request,
    Result, Survey,
};
use talos_cloud_http::Dialer;

use crate::api::{Api, FloatingIp, Id, LoadBalancer, Server};
use crate::brought::Brought;
use crate::front::Front;
use crate::layout::moving_addresses;
use crate::plan::{self, machine};
use crate::project::Project;
use crate::recent::Recent;
use crate::resources::builder::BuilderServers;
use crate::resources::dns::DnsRecords;
use crate::resources::firewall::Firewalls;
use crate::resources::floating_ip::FloatingIps;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::Networks;
use crate::resources::placement_group::PlacementGroups;
use crate::resources::primary_ip::PrimaryIps;
use crate::resources::route::{Routes, Scope};
use crate::resources::server::Servers;
use crate::resources::snapshot::Snapshots;
use crate::resources::ssh_key::SshKeys;
use crate::resources::workloads;
use crate::settings::{Settings, Switch};
use crate::{labels, scout};

pub struct HetznerProvider {
    pub project: Arc<Project>,
    pub spec: ClusterSpec,
    pub settings: Settings,
    pub brought: Brought,
    pub routes: Arc<Routes>,
    pub dns: Arc<DnsRecords>,
}

impl HetznerProvider {
    pub async fn connect(spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Self> {
        let (settings, dialer) = (Settings::read(spec)?, Dialer::new(environment)?);
        let api = Api::new(environment, &dialer).await?;
        let brought = Brought::find(&api, &settings).await?;
        let is_adopted = settings.adopted.is_some();
        let project = Arc::new(Project { api, dialer, owner: owner.clone(), recent: Recent::default(), is_adopted });
        let scope = match settings.network {
            None => Scope::Own,
            Some(_) => Scope::Brought(brought.network.as_ref().map(|network| network.id)),
        };
        let destinations = settings.routes.iter().map(|route| route.destination).collect();
        let routes = Arc::new(Routes { project: project.clone(), scope, destinations, labelling: Default::default() });
        let dns = Arc::new(DnsRecords::new(&project, settings.dns.as_ref().map(|dns| dns.zone.clone())));
        Ok(Self { project, spec: spec.clone(), settings, brought, routes, dns })
    }

    pub fn network_id(&self, observed: &Observed) -> Option<Id> {
        let own = observed.get::<Networks>(&self.spec.name.prefix());
        own.or(self.brought.network.as_ref()).map(|network| network.id)
    }

    pub fn endpoint_label(&self) -> String {
        self.settings.endpoint_label(self.brought.floating_ip.as_ref())
    }

    /// Whether each of these nodes still has the server that it was adopted with. What only a server of ours needs is
    /// not made until there is one.
    pub fn are_as_found<'a>(&self, mut nodes: impl Iterator<Item = &'a NodeName>, observed: &Observed) -> bool {
        nodes.all(|node| observed.get::<Servers>(node.as_str()).is_some_and(|it| labels::is_adopted(&it.labels)))
    }

    /// A node's machine. A control plane gets the means to take the addresses that move.
    pub fn machine(&self, role: Option<Role>) -> impl Fn(&Server, Option<Id>, Option<IpAddr>) -> Machine + use<> {
        let (alias, token) = (self.settings.addresses.alias, self.project.api.token.clone());
        move |server, network, floating| {
            let mut machine = machine(server, network);
            if role == Some(Role::ControlPlane) {
                machine.patches = moving_addresses(alias, floating, &token);
            }
            machine
        }
    }
}

#[async_trait]
impl Provider for HetznerProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        let project = || self.project.clone();
        // What may be kept because a stranger uses it goes last, after all that is billed.
        let mut kinds: Vec<Arc<dyn Kind>> = vec![
            Arc::new(Networks(project())),
            self.routes.clone(),
            Arc::new(Firewalls::<false>(project())),
            Arc::new(Firewalls::<true>(project())),
            Arc::new(SshKeys::<false>(project())),
            Arc::new(SshKeys::<true>(project())),
            Arc::new(PlacementGroups(project())),
            Arc::new(FloatingIps(project())),
            Arc::new(Snapshots(project())),
            Arc::new(LoadBalancers(project())),
            Arc::new(BuilderServers(project())),
        ];
        if self.project.is_adopted {
            kinds.push(Arc::new(PrimaryIps(project())));
        }
        kinds.extend(workloads::kinds(&self.project, &self.spec));
        kinds.push(Arc::new(Servers(project())));
        // A name must never point at an address that Hetzner has given to somebody else.
        kinds.push(self.dns.clone());
        kinds
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let (name, settings, network) = (self.spec.name.prefix(), &self.settings, self.network_id(observed));
        let floating = match settings.floating_ip {
            Switch::On => observed.get::<FloatingIps>(&name),
            _ => self.brought.floating_ip.as_ref(),
        };
        let floating = floating.and_then(FloatingIp::ipv4);
        let machines = observed.all::<Servers>().filter_map(|(name, server)| {
            let name = NodeName::new(name).ok()?;
            let role = self.spec.control_planes().any(|it| *it == name).then_some(Role::ControlPlane);
            Some((name, self.machine(role)(server, network, floating)))
        });
        let machines: BTreeMap<_, _> = machines.collect();
        let balancer = observed.get::<LoadBalancers>(&name);
        let has_joined = |balancer: &LoadBalancer| balancer.private_net.iter().any(|it| Some(it.network) == network);
        let balancer = balancer.filter(|balancer| has_joined(balancer) || labels::is_adopted(&balancer.labels));
        let front = Front {
            balancer: balancer.map(LoadBalancer::public_addresses).unwrap_or_default(),
            floating,
            control_planes: self.spec.control_planes().filter_map(|name| machines.get(name).cloned()).collect(),
        };
        let exists = match settings.load_balancer {
            Some(_) => balancer.is_some(),
            None => !front.control_planes.is_empty() && (floating.is_some() || !settings.floating_ip_is_the_endpoint()),
        };
        let mut survey = Survey::new(machines, exists.then(|| front.endpoints(settings)));
        survey.autoscaled = workloads::autoscaled(observed, network);
        survey
    }

    /// The token alone chooses the project, and the API does not say which one that is.
    fn credentials_digest(&self) -> Option<String> {
        let digest = digest(&SHA256, self.project.api.token.expose().as_bytes());
        Some(digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect())
    }

    fn cache(&self) -> Option<String> {
        Some(self.project.api.commons.name().to_owned())
    }

    async fn mark(&self, mark: &Mark) -> Result<()> {
        scout::write(&self.project.api, mark).await
    }

    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
        Settings::read_to_build(&self.spec)?;
        plan::declare(self, request, graph).await
    }
}
