//! The OCI provider and its emulator, judged by Oracle's Python SDK and by the models that were taken from it.

mod coverage;
mod models;
mod planted_faults;
mod product;
mod python_sdk;
mod trouble;

use anyhow::{Result, ensure};
use serde_json::Value;
use talos_cloud_emulator_oci::{Oci, Options};
use talos_cloud_emulator_world::World;
use tempfile::TempDir;

use self::models::Models;
use super::{Report, Specs, members, python};

pub async fn check(specs: &Specs, report: &mut Report) {
    let models = async { Models::new(with_classic_balancers(specs.read("oci/models.json")?).await?) }.await;
    let Some(models) = report.add("oci: the models load", models) else { return };
    let exchanges = python_sdk::check(&models, report).await;
    planted_faults::check(&models, &exchanges, report);
    let sent = [product::check(&models, report).await, trouble::check(&models, report).await].concat();
    coverage::check(&models, &sent, report);
}

/// The models lack that service, so its part is read from the SDK itself.
async fn with_classic_balancers(mut models: Value) -> Result<Value> {
    let output = python::scenario("oci_classic_models.py", "describe").await?.output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for (section, entries) in members(&serde_json::from_slice(&output.stdout)?) {
        members(entries).for_each(|(name, entry)| models[section][name] = entry.clone());
    }
    Ok(models)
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
