//! `export`: all that plain talosctl needs to carry on without us.

use futures::future::join_all;
use talos_cloud_core::spec::{NodeSpec, Pool, Role};
use talos_cloud_core::{Error, NodeName, Result, Secret, Survey};

use crate::state::State;
use crate::{Access, Cluster};

/// A cluster in Talos's own formats.
#[non_exhaustive]
pub struct Export {
    /// As `talosctl gen secrets` writes them.
    pub secrets: Secret,
    /// The config that each node runs, or that it would be given if it does not answer.
    pub configs: Vec<(NodeName, Secret)>,
    /// `None` if the cloud does not tell the addresses.
    pub access: Option<Access>,
}

impl Cluster {
    /// It needs only the state. For whatever else is missing there is a warning.
    pub async fn export(&self) -> Result<Export> {
        let state = self.existing_state().await?;
        let mut export = Export { secrets: state.secrets.to_yaml()?, configs: Vec::new(), access: None };
        match self.observe(Some(&state)).await {
            Ok(cloud) => {
                export.configs = self.real_configs(&state, &cloud.survey).await?;
                export.access = Some(Access::new(self.definition.spec(), state.secrets, &cloud.survey));
            }
            Err(error) => self.events.warn(format!("only the secrets are exported: {}", error.message())),
        }
        Ok(export)
    }

    async fn real_configs(&self, state: &State, survey: &Survey) -> Result<Vec<(NodeName, Secret)>> {
        let (spec, reach) = (self.definition.spec(), &self.reach(state.secrets.clone())?);
        reach.add_control_planes(spec, survey);
        let are_listed = self.definition.plugin.layout(spec).is_ok_and(|layout| layout.lists_machines);
        let fetch = async |(pool, NodeSpec { name, .. }): (&Pool, &NodeSpec)| {
            let Some(machine) = survey.machines.get(name) else {
                self.events.warn(format!("{name} has no machine, and so no config"));
                return None;
            };
            let way = if are_listed { Role::ControlPlane } else { pool.role };
            let silence = match async { reach.client(way, machine).await?.machine_config().await }.await {
                Ok(config) => return Some((name.clone(), config)),
                Err(error) => error,
            };
            let made = self.made_config(state, survey, name).await;
            let fate = made.as_ref().map_or_else(
                |error| format!("cannot be made either ({})", error.message()),
                |_| "is the one that the file gives".to_owned(),
            );
            self.events.warn(format!("{name} does not answer ({}), so its config {fate}", silence.message()));
            Some((name.clone(), made.ok()?))
        };
        let fetches: Vec<_> = spec.nodes().map(fetch).collect();
        Ok(join_all(fetches).await.into_iter().flatten().collect())
    }

    async fn made_config(&self, state: &State, survey: &Survey, name: &NodeName) -> Result<Secret> {
        let mut blueprint = self.blueprint(Some(state))?;
        blueprint.references = self.references(true).await?;
        let endpoints = survey.endpoints.as_ref();
        let endpoints = endpoints.ok_or_else(|| Error::refused("the cluster has no API endpoint"))?;
        blueprint.config(&state.secrets, name, endpoints, survey.machines.get(name))?.to_yaml()
    }
}
