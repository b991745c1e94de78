use talos_cloud_sdk::{Error, Result};

use super::Context;
use crate::Exit;

#[derive(clap::Args)]
pub struct RolloutOptions {}

impl Context<'_> {
    pub(super) async fn rollout(&self, _options: &RolloutOptions) -> Result<Exit> {
        Err(Error::permanent("PLACEHOLDER"))
    }
}
