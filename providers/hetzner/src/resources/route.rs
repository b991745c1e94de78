use std::sync::Arc;

use async_trait::async_trait;
use ipnet::{IpNet, Ipv4Net};
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use crate::api::{Id, Network, Route};
use crate::project::Project;

/// The routes of the network, by destination. They take no labels, so the network says whose they are.
pub struct Routes {
    pub project: Arc<Project>,
    pub scope: Scope,
}

pub enum Scope {
    /// All of our own network's, less the cloud controller's to these pod ranges.
    Own { pods: Vec<IpNet> },
    /// The file's in the user's network. Other clusters may rely on them, so they are only ever added.
    Brought { network: Option<Id>, destinations: Vec<Ipv4Net> },
}

#[derive(Clone)]
pub struct PlacedRoute {
    pub network: Id,
    pub route: Route,
}

#[async_trait]
impl Resource for Routes {
    const KIND: &'static str = "route";
    type Spec = PlacedRoute;
    type State = PlacedRoute;

    async fn list(&self) -> Result<Vec<Found<PlacedRoute>>> {
        let Project { api, owner, .. } = &*self.project;
        let network: Option<Network> = match &self.scope {
            Scope::Own { .. } => {
                let named = self.project.find::<Network>(&owner.name.prefix()).await?;
                named.map(|found| found.state).filter(|network| self.project.owns(network))
            }
            Scope::Brought { network: Some(id), destinations } if !destinations.is_empty() => api.get(*id).await?,
            Scope::Brought { .. } => None,
        };
        let Some(Network { id: network, routes, .. }) = network else { return Ok(Vec::new()) };
        let is_ours = |route: &Route| match &self.scope {
            Scope::Own { pods } => !pods.iter().any(|pods| pods.contains(&IpNet::V4(route.destination))),
            Scope::Brought { destinations, .. } => destinations.contains(&route.destination),
        };
        let found = |route: Route| Found {
            name: route.destination.to_string(),
            owner: Some(owner.id.clone()),
            state: PlacedRoute { network, route },
        };
        Ok(routes.into_iter().filter(is_ours).map(found).collect())
    }

    fn diff(&self, spec: &PlacedRoute, state: &PlacedRoute) -> Diff {
        let (wanted, is) = (spec.route.gateway, state.route.gateway);
        match self.scope {
            _ if wanted == is => Diff::Same,
            Scope::Own { .. } => Diff::Update(format!("go through {wanted} instead of {is}")),
            Scope::Brought { .. } => Diff::Refuse(
                Error::refused(format!("your network has it through {is}, not {wanted}"))
                    .with_hint("change it there, or make `routes` agree"),
            ),
        }
    }

    async fn create(&self, _: &str, spec: &PlacedRoute, _: &Progress) -> Result<PlacedRoute> {
        self.project.api.act::<Network>(spec.network, "add_route", &spec.route).await.map(|()| spec.clone())
    }

    async fn update(&self, spec: &PlacedRoute, state: &PlacedRoute, progress: &Progress) -> Result<PlacedRoute> {
        self.delete(state, progress).await?;
        self.create("", spec, progress).await
    }

    fn needed_by(&self, _: &PlacedRoute) -> Option<String> {
        // Our own go with the network, which stays for as long as a stranger may need them.
        Some("it is part of the network".to_owned())
    }

    async fn delete(&self, state: &PlacedRoute, _: &Progress) -> Result<()> {
        let api = &self.project.api;
        match api.begin::<Network>(state.network, "delete_route", &state.route).await {
            Err(failure) if failure.is("not_found") => Ok(()),
            reply => Ok(api.wait(reply?.into_actions()).await?),
        }
    }
}
