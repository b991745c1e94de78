//! The commands that need no credentials and dial nothing.

use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::CommandFactory;
use serde_json::json;
use talos_cloud_sdk::{ClusterName, Error, FleetDefinition, Result, write_derived};

use super::Context;
use crate::Exit;
use crate::args::Args;
use crate::show::counted;

pub const STARTER_NAME: &str = "demo";

impl Context<'_> {
    pub(super) fn init(&self, name: &ClusterName) -> Result<Exit> {
        let provider = self.options.provider.as_deref().ok_or_else(|| Error::input("`init` needs --provider NAME"))?;
        self.write_starter(provider, name)?;
        let file = self.options.file.display();
        let up = self.options.command_line_for("up", &[], None);
        let text = || format!("Wrote {file}. Edit it, then run `{up}`.");
        self.terminal.data(&json!({"file": file.to_string()}), text);
        Ok(Exit::Done)
    }

    pub(super) fn write_starter(&self, provider: &str, name: &ClusterName) -> Result<()> {
        let (path, text) = (&self.options.file, self.registry.starter_file(provider, name)?);
        let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists => {
                Error::refused(format!("{} exists already", path.display())).with_hint("-f names another file")
            }
            _ => Error::permanent(format!("cannot write {}: {cause}", path.display())),
        })
    }

    pub(super) fn validate(&self) -> Result<Exit> {
        if self.is_aimed_at_fleet() {
            return self.validate_fleet();
        }
        let validated = self.offline_cluster()?.validate()?;
        validated.warnings.iter().for_each(|warning| self.terminal.warn(warning));
        let text = || format!("{} is valid: {}.", self.options.file.display(), counted(validated.nodes, "node"));
        self.terminal.data(&json!({"ok": true, "nodes": validated.nodes, "warnings": validated.warnings}), text);
        Ok(Exit::Done)
    }

    pub(super) async fn render(&self, out: &Path, secrets: Option<&Path>) -> Result<Exit> {
        let mut cluster = self.offline_cluster()?;
        match secrets {
            Some(secrets) => cluster = cluster.with_secrets_from(secrets),
            None if cluster.has_state().await? => {}
            None => {
                self.terminal.warn("the cluster has no keys yet, so these configs hold throwaway ones; see --secrets")
            }
        }
        let configs = cluster.render().await?.into_iter().map(|(node, config)| (format!("{node}.yaml"), config));
        self.write_out(out, &Vec::from_iter(configs), write_derived)?;
        Ok(Exit::Done)
    }

    pub(super) fn schema(&self, of_fleet: bool) -> Result<Exit> {
        let schema = if of_fleet { FleetDefinition::schema(self.registry) } else { self.registry.schema() };
        self.terminal.print(format_args!("{schema:#}"));
        Ok(Exit::Done)
    }

    pub(super) fn completions(&self, shell: clap_complete::Shell) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Args::command(), "talos-cloud", &mut script);
        self.terminal.print(String::from_utf8_lossy(&script));
        Ok(Exit::Done)
    }
}
