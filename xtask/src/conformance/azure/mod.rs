//! The Azure provider and its emulator, judged by Microsoft's Python SDKs and by the models that were taken from them.

mod bodies;
mod coverage;
mod judge;
mod models;
mod planted_faults;
mod product;
mod python_sdk;

use anyhow::Result;
use talos_cloud_emulator_azure::{Azure, Exchange, Options};
use talos_cloud_emulator_world::World;
use tempfile::TempDir;

use self::judge::Judge;
use self::models::Models;
use super::{Report, Specs};

pub async fn check(specs: &Specs, report: &mut Report) {
    let models = specs.read("azure/models.json").and_then(Models::new);
    let Some(models) = report.add("azure: the models load", models) else { return };
    let exchanges = python_sdk::check(&models, report).await;
    planted_faults::check(&models, &exchanges, report);
    product::check(&models, report).await;
}

type Preparation = fn(&Emulator) -> Result<()>;

/// A fresh emulator that records its traffic, and stops when it is dropped.
struct Emulator {
    world: World,
    azure: Azure,
    folder: TempDir,
}

impl Emulator {
    async fn start(options: Options, prepare: Preparation) -> Result<Self> {
        let (world, folder) = (World::start().await?, TempDir::new()?);
        let azure = Azure::start(&world, options).await?;
        azure.record_exchanges();
        let emulator = Self { world, azure, folder };
        prepare(&emulator).map(|()| emulator)
    }

    /// The models describe neither the login nor blobs. Microsoft's clients are the judges of those.
    fn take_exchanges(&self) -> Vec<Exchange> {
        self.azure.take_exchanges().into_iter().filter(|exchange| exchange.host == "management").collect()
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}
