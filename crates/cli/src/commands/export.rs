use talos_cloud_sdk::{Error, Result};

use super::Context;
use crate::Exit;

#[derive(clap::Args)]
pub struct ExportOptions {}

impl Context<'_> {
    pub(super) async fn export(&self, _options: &ExportOptions) -> Result<Exit> {
        Err(Error::permanent("PLACEHOLDER"))
    }
}
