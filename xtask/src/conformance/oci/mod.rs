//! The OCI provider and its emulator, judged by Oracle's Python SDK and by the models that were taken from it.

mod models;
mod planted_faults;
mod product;
mod python_sdk;

use anyhow::Result;
use talos_cloud_emulator_oci::{Oci, Options};
use talos_cloud_emulator_world::World;
use tempfile::TempDir;

use self::models::Models;
use super::{Report, Specs};

pub async fn check(specs: &Specs, report: &mut Report) {
    let models = specs.read("oci/models.json").and_then(Models::new);
    let Some(models) = report.add("oci: the models load", models) else { return };
    let exchanges = python_sdk::check(&models, report).await;
    planted_faults::check(&models, &exchanges, report);
    product::check(&models, report).await;
}

/// A fresh emulator that records its traffic, and stops when it is dropped.
struct Emulator {
    world: World,
    oci: Oci,
    folder: TempDir,
}

impl Emulator {
    async fn start(options: Options) -> Result<Self> {
        let (world, folder) = (World::start().await?, TempDir::new()?);
        let oci = Oci::start(&world, folder.path().join("oci"), options).await?;
        oci.record_exchanges();
        Ok(Self { world, oci, folder })
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}
