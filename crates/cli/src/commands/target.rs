//! The cluster that a command is aimed at.

use std::path::Path;

use talos_cloud_sdk::{Cluster, Definition, Environment, Error, FleetDefinition, Result};

use super::Context;
use crate::rehearsal;

impl Context<'_> {
    /// The cluster file's, or that of the fleet's member that --cluster names.
    pub(super) fn definition(&self) -> Result<Definition> {
        let (file, provider) = (self.file()?, self.options.provider.as_deref());
        match &self.options.cluster[..] {
            [] if !FleetDefinition::is_at(file) => Definition::load(file, self.registry, provider),
            [name] => FleetDefinition::load_member(file, self.registry, provider, name),
            _ => {
                let fleet = self.fleet_definition()?;
                let names: Vec<_> = fleet.members().map(|member| member.name().as_str()).collect();
                let error = Error::input(format!("{} is a fleet, and this works on one cluster", file.display()));
                let hint = format!("`rollout` applies them all, and --cluster names one of: {}", names.join(", "));
                Err(error.with_hint(hint))
            }
        }
    }

    pub(super) fn file(&self) -> Result<&Path> {
        let file = &self.options.file;
        if !file.exists() {
            let error = Error::input(format!("there is no file {}", file.display()));
            return Err(error.with_hint("`talos-cloud init --provider NAME` writes one, and -f names another"));
        }
        Ok(file)
    }

    /// The cluster for a command that dials nothing.
    pub(super) fn offline_cluster(&self) -> Result<Cluster> {
        self.assemble(self.definition()?, process_variables())
    }

    /// The cluster in the real cloud, or in the sandbox, which is started if need be.
    pub(super) async fn cluster(&self, definition: Definition) -> Result<Cluster> {
        let variables = match self.options.sandbox {
            true => rehearsal::variables(self.options, &definition).await?,
            false => process_variables(),
        };
        self.assemble(definition, variables)
    }

    pub(super) fn assemble(&self, definition: Definition, variables: Vec<(String, String)>) -> Result<Cluster> {
        let cluster = new_cluster(definition, self.environment(variables), self.options.sandbox);
        Ok(cluster.with_listener(self.terminal.listener()).with_state(self.store()?))
    }

    pub(super) fn environment(&self, variables: Vec<(String, String)>) -> Environment {
        let mut environment = Environment::new(variables);
        environment.pace.deadline = self.options.timeout.unwrap_or(environment.pace.deadline);
        environment
    }
}

pub(super) fn new_cluster(definition: Definition, environment: Environment, is_rehearsed: bool) -> Cluster {
    let cluster = Cluster::new(definition, environment);
    if is_rehearsed { cluster.with_placeholder_secrets().with_disposable_cloud() } else { cluster }
}

pub(super) fn process_variables() -> Vec<(String, String)> {
    let as_text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(as_text).collect()
}
