//! Hetzner's Python SDK as a client of the emulator. Each scenario is a function of xtask/python/hetzner_sdk.py.

use std::time::Duration;

use anyhow::Result;
use talos_cloud_emulator_hetzner::{Exchange, Options, Shortage, operations};
use talos_cloud_emulator_world::{Effect, Fault};

use super::{Emulator, operation, reply_problems, request_problems};
use crate::conformance::openapi::Spec;
use crate::conformance::{Report, expect_none, python};

type Preparation = fn(&Emulator) -> Result<()>;

const SCENARIOS: &[(&str, Preparation)] = &[
    ("catalogue", |_| Ok(())),
    ("paging", |_| Ok(())),
    ("keys_and_groups", |_| Ok(())),
    ("networks", |_| Ok(())),
    ("servers", |_| Ok(())),
    ("snapshots", |_| Ok(())),
    ("firewalls", |_| Ok(())),
    ("load_balancers", |_| Ok(())),
    ("volumes", |_| Ok(())),
    ("floating_ips", |_| Ok(())),
    ("primary_ips", |_| Ok(())),
    ("zones", |_| Ok(())),
    ("fatal_errors", |_| Ok(())),
    ("shortages", |Emulator { hetzner, .. }| {
        hetzner.sell_out("cx23", None, Shortage::Listed)?;
        hetzner.sell_out("cax11", None, Shortage::Hidden)?;
        hetzner.fail_next_action("create_server", "placement_error");
        Ok(hetzner.set_quota("server", 1)?)
    }),
    ("locked", |Emulator { hetzner, .. }| {
        hetzner.set_options(Options { action_time: python::DEADLINE, ..Options::INSTANT });
        Ok(())
    }),
    ("rate_limit", |Emulator { hetzner, .. }| {
        hetzner.set_remaining_requests(0);
        Ok(())
    }),
    ("outages", |Emulator { world, .. }| {
        let faults = [
            ("/servers", Effect::Status(500)),
            ("/images", Effect::Status(503)),
            ("/networks", Effect::Status(409)),
            ("/firewalls", Effect::Status(502)),
            ("/ssh_keys", Effect::Status(504)),
            ("/placement_groups", Effect::BadGateway),
        ];
        for (path, effect) in faults {
            world.arm(Fault { path: Some(path.to_owned()), writes_only: false, ..Fault::new(effect) });
        }
        Ok(())
    }),
];

/// Returns the traffic.
pub async fn check(spec: &Spec, report: &mut Report) -> Vec<Exchange> {
    let mut exchanges = Vec::new();
    for (name, prepare) in SCENARIOS {
        report.add(&format!("hetzner: Python SDK: {name}"), run(name, *prepare, &mut exchanges).await);
    }
    // The scripts send bad requests on purpose, which the emulator must refuse.
    let accepted = exchanges.iter().filter(|exchange| exchange.status < 400);
    let requests = accepted.flat_map(|exchange| request_problems(spec, exchange));
    report.add("hetzner: the emulator accepted only requests that the spec admits", expect_none(requests));
    let replies = exchanges.iter().flat_map(|exchange| reply_problems(spec, exchange));
    report.add(&format!("hetzner: the emulator's {} replies follow the spec", exchanges.len()), expect_none(replies));
    let untried = operations().into_iter().filter(|(method, template)| !was_tried(spec, &exchanges, method, template));
    let untried = untried.map(|(method, template)| format!("{method} {template}"));
    report.add(&format!("hetzner: that covered all {} emulated operations", operations().len()), expect_none(untried));
    exchanges
}

async fn run(scenario: &str, prepare: Preparation, exchanges: &mut Vec<Exchange>) -> Result<()> {
    let mut script = python::scenario("hetzner_sdk.py", scenario).await?;
    let emulator = Emulator::start(Options { action_time: Duration::from_millis(20), ..Options::INSTANT }).await?;
    prepare(&emulator)?;
    script
        .env("HCLOUD_ENDPOINT", emulator.hetzner.endpoint())
        .env("HCLOUD_TOKEN", emulator.hetzner.token())
        .env("HCLOUD_READ_ONLY_TOKEN", emulator.hetzner.read_only_token());
    let result = python::play(&mut script, &emulator.world).await;
    exchanges.extend(emulator.hetzner.take_exchanges());
    result
}

fn was_tried(spec: &Spec, exchanges: &[Exchange], method: &str, template: &str) -> bool {
    // No action on a primary IP is emulated, so this one can only refuse.
    let always_refuses = [("GET", "/primary_ips/actions/{id}")];
    let counts = |exchange: &&Exchange| exchange.status < 400 || always_refuses.contains(&(method, template));
    let mut tried = exchanges.iter().filter(counts).filter_map(|exchange| operation(spec, exchange));
    tried.any(|operation| operation.method == method && operation.template == template)
}
