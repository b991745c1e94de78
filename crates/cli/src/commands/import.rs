use talos_cloud_sdk::{Error, Result};

use super::Context;
use crate::Exit;

#[derive(clap::Args)]
pub struct ImportOptions {}

impl Context<'_> {
    pub(super) fn import(&self, _options: &ImportOptions) -> Result<Exit> {
        Err(Error::permanent("PLACEHOLDER"))
    }
}
