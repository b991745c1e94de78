//! Oracle's Python SDK as a client of the emulator. Each scenario is a function of xtask/python/oci_sdk.py.

use std::collections::BTreeSet;

use anyhow::Result;
use talos_cloud_emulator_oci::{Exchange, Options, Place, Shortage, operations};
use talos_cloud_emulator_world::{Effect, Fault};

use super::{Emulator, Models};
use crate::conformance::{Report, expect_none, python};

type Preparation = fn(&Emulator) -> Result<()>;

const SCENARIOS: &[(&str, Preparation)] = &[
    ("signing", |_| Ok(())),
    ("identity", |_| Ok(())),
    ("networks", |_| Ok(())),
    ("instances", |_| Ok(())),
    ("storage", |_| Ok(())),
    ("images", |_| Ok(())),
    ("load_balancers", |Emulator { oci, .. }| Ok(oci.fail_next_work_request("CREATE_LISTENER")?)),
    ("classic_load_balancers", |_| Ok(())),
    ("shortages", |Emulator { oci, .. }| {
        oci.sell_out("VM.Standard.E5.Flex", Place { domain: Some(1), fault_domain: None }, Shortage::Listed)?;
        Ok(oci.set_quota("standard-e5-core-count", 2)?)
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
        report.add(&format!("oci: Python SDK: {name}"), run(name, *prepare, &mut exchanges).await);
    }
    let accepted = || exchanges.iter().filter(|exchange| exchange.status < 400);
    let requests = accepted().flat_map(|exchange| models.request_problems(exchange));
    report.add("oci: the emulator accepted only requests that the models admit", expect_none(requests));
    let replies = exchanges.iter().flat_map(|exchange| models.reply_problems(exchange));
    report.add(&format!("oci: the emulator's {} replies follow the models", exchanges.len()), expect_none(replies));

    let name = |method: &str, host: &str, path: &str| models.operation(method, host, path).map(ToString::to_string);
    let tried: BTreeSet<_> = accepted().filter_map(|it| name(&it.method, &it.host, &it.path)).collect();
    let emulated = operations();
    let untried =
        emulated.iter().filter(|[method, host, path]| name(method, host, path).is_none_or(|it| !tried.contains(&it)));
    report.add(
        &format!("oci: that covered all {} emulated operations", emulated.len()),
        expect_none(untried.map(|it| it.join(" "))),
    );
    exchanges
}

async fn run(scenario: &str, prepare: Preparation, exchanges: &mut Vec<Exchange>) -> Result<()> {
    let emulator = Emulator::start(Options { page_size: 2, ..Options::INSTANT }).await?;
    prepare(&emulator)?;
    let result = play(&emulator, "oci_sdk.py", scenario).await;
    exchanges.extend(emulator.oci.take_exchanges());
    result
}

pub async fn play(Emulator { world, oci, folder }: &Emulator, script: &str, scenario: &str) -> Result<()> {
    let mut script = python::scenario(script, scenario).await?;
    script.env("HOME", folder.path());
    script.env("TALOS_CLOUD_OCI_ENDPOINT", oci.endpoint()).env("TALOS_CLOUD_FACTORY_URL", world.factory_url());
    script.env("CONFIG_FILE", oci.config_file()?).env("COMPARTMENT", oci.compartment());
    python::play(&mut script, world).await
}
