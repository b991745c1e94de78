use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use talos_cloud_core::{
    ClusterSpec, Declared, Endpoints, Environment, Graph, Kind, NodeName, Observed, Owner, Provider, Request, Result,
    Survey,
};
use talos_cloud_http::Dialer;

use crate::api::Api;
use crate::plan::{self, machine};
use crate::project::Project;
use crate::recent::Recent;
use crate::resources::builder::BuilderServers;
use crate::resources::firewall::Firewalls;
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::Networks;
use crate::resources::placement_group::PlacementGroups;
use crate::resources::server::Servers;
use crate::resources::snapshot::Snapshots;
use crate::resources::ssh_key::SshKeys;
use crate::settings::Settings;

pub struct HetznerProvider {
    project: Arc<Project>,
    spec: ClusterSpec,
}

impl HetznerProvider {
    pub async fn connect(spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Self> {
        let dialer = Dialer::new(environment)?;
        let api = Api::new(environment, &dialer).await?;
        let project = Project { api, dialer, owner: owner.clone(), recent: Recent::default() };
        Ok(Self { project: Arc::new(project), spec: spec.clone() })
    }
}

#[async_trait]
impl Provider for HetznerProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        let project = || self.project.clone();
        // What may be kept because a stranger uses it goes last, after all that is billed.
        vec![
            Arc::new(Networks(project())),
            Arc::new(Firewalls::<false>(project())),
            Arc::new(Firewalls::<true>(project())),
            Arc::new(SshKeys::<false>(project())),
            Arc::new(SshKeys::<true>(project())),
            Arc::new(PlacementGroups(project())),
            Arc::new(Snapshots(project())),
            Arc::new(LoadBalancers(project())),
            Arc::new(BuilderServers(project())),
            Arc::new(Servers(project())),
        ]
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let name = self.spec.name.prefix();
        let network = observed.get::<Networks>(&name).map(|network| network.id);
        let machines = (observed.all::<Servers>())
            .filter_map(|(name, server)| Some((NodeName::new(name).ok()?, machine(server, network))))
            .collect();
        let endpoints = observed.get::<LoadBalancers>(&name).and_then(|balancer| {
            let private = balancer.private_net.iter().find(|link| Some(link.network) == network)?.ip?;
            Some(Endpoints::at(private.into(), balancer.public_addresses()))
        });
        Survey { machines, endpoints, ..Survey::default() }
    }

    /// The token alone chooses the project, and the API does not say which one that is.
    fn credentials_digest(&self) -> Option<String> {
        let digest = digest(&SHA256, self.project.api.token.expose().as_bytes());
        Some(digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect())
    }

    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
        plan::declare(&self.project, &self.spec, &Settings::read(&self.spec)?, request, graph).await
    }
}
