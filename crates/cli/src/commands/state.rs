use std::path::PathBuf;

use talos_cloud_sdk::{Error, Result, Store};

use super::Context;
use crate::Exit;
use crate::args::quoted;

#[derive(clap::Args)]
pub struct StateOptions {
    /// The folder for state, which holds the cluster's keys [default: .talos-cloud beside the file]
    #[arg(long = "state", global = true, value_name = "DIR")]
    pub location: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum StateCommand {
    /// PLACEHOLDER
    Move,
}

impl StateOptions {
    /// As they would be typed.
    pub fn words(&self) -> Vec<String> {
        self.location.iter().map(|state| format!("--state {}", quoted(state))).collect()
    }
}

impl Context<'_> {
    /// Where this command keeps state. It dials nothing.
    pub(super) fn store(&self) -> Result<Store> {
        Ok(Store::in_folder(match &self.options.state.location {
            _ if self.options.sandbox => self.options.own_folder().join("rehearsal"),
            Some(folder) => folder.clone(),
            None => self.options.own_folder(),
        }))
    }

    pub(super) async fn state(&self, _command: &StateCommand) -> Result<Exit> {
        Err(Error::permanent("PLACEHOLDER"))
    }
}
