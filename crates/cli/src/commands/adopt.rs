use talos_cloud_sdk::{Error, Result};

use super::Context;
use crate::Exit;

#[derive(clap::Args)]
pub struct AdoptOptions {}

impl Context<'_> {
    pub(super) async fn adopt(&self, _options: &AdoptOptions) -> Result<Exit> {
        Err(Error::permanent("PLACEHOLDER"))
    }
}
