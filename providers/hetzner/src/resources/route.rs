use std::sync::Arc;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use serde_json::json;
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};
use tokio::sync::Mutex;

use crate::api::{Id, Network, Route};
use crate::labels;
use crate::project::Project;

/// The routes that the file has, by destination. A cloud controller or another cluster may have further ones.
pub struct Routes {
    pub project: Arc<Project>,
    pub scope: Scope,
    pub destinations: Vec<Ipv4Net>,
    /// Labels are written all at once.
    pub labelling: Mutex<()>,
}

pub enum Scope {
    /// A route takes no labels, so our network has one for each that we added, and may remove.
    Own,
    /// The user's network, if it exists. Others may rely on any route there, so they are only ever added.
    Brought(Option<Id>),
}

impl Routes {
    async fn record(&self, PlacedRoute { network, route }: &PlacedRoute, is_ours: bool) -> Result<()> {
        let (api, _turn) = (&self.project.api, self.labelling.lock().await);
        let Scope::Own = self.scope else { return Ok(()) };
        let Some(Network { mut labels, .. }) = api.get(*network).await? else { return Ok(()) };
        labels.remove(&label(route));
        labels.extend(is_ours.then(|| (label(route), String::new())));
        api.replace::<Network>(*network, &json!({"labels": labels})).await.map(drop)
    }
}

fn label(route: &Route) -> String {
    format!("{}{}_{}", labels::ROUTE_PREFIX, route.destination.addr(), route.destination.prefix_len())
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
            Scope::Own => {
                let named = self.project.find::<Network>(&owner.name.prefix()).await?;
                named.map(|found| found.state).filter(|network| self.project.owns(network))
            }
            Scope::Brought(Some(id)) if !self.destinations.is_empty() => api.get(*id).await?,
            Scope::Brought(_) => None,
        };
        let Some(Network { id: network, routes, labels, .. }) = network else { return Ok(Vec::new()) };
        let was_added = |route: &Route| matches!(self.scope, Scope::Own) && labels.contains_key(&label(route));
        let is_ours = |route: &Route| self.destinations.contains(&route.destination) || was_added(route);
        let found = |route: Route| {
            Found::new(route.destination.to_string(), Some(owner.id.clone()), PlacedRoute { network, route })
        };
        Ok(routes.into_iter().filter(is_ours).map(found).collect())
    }

    fn diff(&self, spec: &PlacedRoute, state: &PlacedRoute) -> Diff {
        let (wanted, is) = (spec.route.gateway, state.route.gateway);
        match self.scope {
            _ if wanted == is => Diff::Same,
            Scope::Own => Diff::Update(format!("go through {wanted} instead of {is}")),
            Scope::Brought(_) => Diff::Refuse(
                Error::refused(format!("your network has it through {is}, not {wanted}"))
                    .with_hint("change it there, or make `routes` agree"),
            ),
        }
    }

    async fn create(&self, _: &str, spec: &PlacedRoute, _: &Progress) -> Result<PlacedRoute> {
        self.record(spec, true).await?;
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
            Err(failure) if failure.is("not_found") => {}
            reply => api.wait(reply?.into_actions()).await?,
        }
        self.record(state, false).await
    }
}
