//! The cluster that a command is aimed at.

use talos_cloud_sdk::{Cluster, Definition, Environment, Error, Result};

use super::Context;
use crate::rehearsal;

impl Context<'_> {
    pub(super) fn definition(&self) -> Result<Definition> {
        let file = &self.options.file;
        if !file.exists() {
            let error = Error::input(format!("there is no file {}", file.display()));
            return Err(error.with_hint("`talos-cloud init --provider NAME` writes one, and -f names another"));
        }
        Definition::load(file, self.registry, self.options.provider.as_deref())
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
        let mut environment = Environment::new(variables);
        environment.pace.deadline = self.options.timeout.unwrap_or(environment.pace.deadline);
        let cluster = Cluster::new(definition, environment).with_listener(self.terminal.listener());
        let cluster = cluster.with_state(self.store()?);
        Ok(if self.options.sandbox { cluster.with_placeholder_secrets().with_disposable_cloud() } else { cluster })
    }
}

pub(super) fn process_variables() -> Vec<(String, String)> {
    let as_text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(as_text).collect()
}
