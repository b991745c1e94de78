//! Microsoft's Python SDKs as clients of the emulator. Each scenario is a function of xtask/python/azure_sdk.py.

use std::time::Duration;

use anyhow::Result;
use talos_cloud_emulator_azure::{Exchange, Options, Shortage};
use talos_cloud_emulator_world::{Effect, Fault};

use super::{Emulator, Judge, Models, Preparation, coverage};
use crate::conformance::{Report, expect_none, python};

/// Long enough for the SDKs' pollers to meet an unfinished operation.
const OPERATION_TIME: Duration = Duration::from_millis(20);

const SCENARIOS: &[(&str, Preparation)] = &[
    ("account", |_| Ok(())),
    ("groups", |_| Ok(())),
    ("access", |_| Ok(())),
    ("networks", |_| Ok(())),
    ("load_balancers", |_| Ok(())),
    ("images", |_| Ok(())),
    ("machines", |_| Ok(())),
    ("scale_sets", |_| Ok(())),
    ("shortages", |Emulator { azure, .. }| {
        azure.sell_out("Standard_D2as_v5", Some("uksouth-1"), Shortage::Hidden)?;
        Ok(azure.set_quota("cores", 2)?)
    }),
    ("outages", |Emulator { world, .. }| {
        world.arm(Fault::new(Effect::LoseReply));
        world.arm(Fault { nth: 2, ..Fault::new(Effect::Status(429)) });
        Ok(())
    }),
];

/// Returns the traffic.
pub async fn check(models: &Models, report: &mut Report) -> Vec<Exchange> {
    let mut exchanges = Vec::new();
    for (name, prepare) in SCENARIOS {
        report.add(&format!("azure: Python SDKs: {name}"), run(name, *prepare, &mut exchanges).await);
    }
    let judge = Judge::new(models, &exchanges);
    // The scripts' mistakes are of kinds that the models cannot express, so the refused requests must pass too.
    let problems = exchanges.iter().flat_map(|exchange| judge.problems(exchange));
    report.add(&format!("azure: those {} exchanges follow the models", exchanges.len()), expect_none(problems));

    if let Some(mut untried) =
        report.add("azure: the emulator answers every operation", coverage::emulated(models).await)
    {
        let name = format!("azure: the SDKs tried all {} operations that it emulates", untried.len());
        for exchange in exchanges.iter().filter(|exchange| exchange.status < 400) {
            if let Some(operation) = models.operation(&exchange.method, &exchange.path) {
                untried.remove(operation.name.as_str());
            }
        }
        report.add(&name, expect_none(untried));
    }
    exchanges
}

async fn run(scenario: &str, prepare: Preparation, exchanges: &mut Vec<Exchange>) -> Result<()> {
    let options = Options { operation_time: OPERATION_TIME, page_size: 2, ..Options::INSTANT };
    let emulator = Emulator::start(options, prepare).await?;
    let Emulator { world, azure, .. } = &emulator;
    let mut script = python::scenario("azure_sdk.py", scenario).await?;
    script.envs(azure.variables()).env("TALOS_CLOUD_FACTORY_URL", world.factory_url());
    let result = python::play(&mut script, world).await;
    exchanges.extend(emulator.take_exchanges());
    result
}
