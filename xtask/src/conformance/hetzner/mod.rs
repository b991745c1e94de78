//! The Hetzner provider and its emulator, judged by Hetzner's spec and by Hetzner's Python SDK.

mod coverage;
mod overlay;
mod planted_faults;
mod product;
mod python_sdk;
mod site;

use anyhow::Result;
use talos_cloud_emulator_hetzner::{Exchange, Hetzner, Options};
use talos_cloud_emulator_world::World;

use super::openapi::{Operation, Request, Spec};
use super::{Report, Specs};

pub async fn check(specs: &Specs, report: &mut Report) {
    let Some(spec) = report.add("hetzner: the spec loads and takes the overlay", load(specs)) else { return };
    let exchanges = python_sdk::check(&spec, report).await;
    planted_faults::check(&spec, &exchanges, report);
    product::check(&spec, report).await;
}

fn load(specs: &Specs) -> Result<Spec> {
    let mut document = specs.read("hetzner/openapi.json")?;
    overlay::apply(&mut document)?;
    Spec::new(&document)
}

/// A fresh emulator that records its traffic, and stops when it is dropped.
struct Emulator {
    world: World,
    hetzner: Hetzner,
}

impl Emulator {
    async fn start(options: Options) -> Result<Self> {
        let world = World::start().await?;
        let hetzner = Hetzner::start(&world, options).await?;
        hetzner.record_exchanges();
        Ok(Self { world, hetzner })
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}

fn path(exchange: &Exchange) -> &str {
    exchange.path.strip_prefix("/v1").unwrap_or(&exchange.path)
}

fn operation<'a>(spec: &'a Spec, exchange: &Exchange) -> Option<&'a Operation> {
    spec.operation(&exchange.method, path(exchange))
}

fn request_problems(spec: &Spec, exchange: &Exchange) -> Vec<String> {
    let Exchange { method, query, request: body, .. } = exchange;
    let Some(operation) = operation(spec, exchange) else {
        return vec![format!("{method} {}: the operation is not described", exchange.path)];
    };
    let problems = operation.check_request(&Request { path: path(exchange), query, body });
    problems.iter().map(|problem| format!("{operation}, request: {problem}")).collect()
}

fn reply_problems(spec: &Spec, exchange: &Exchange) -> Vec<String> {
    // Errors have one shape, so any operation can judge the refusal of an unknown one.
    let operation = operation(spec, exchange).or_else(|| spec.operation("GET", "/pricing"));
    let problems = operation.into_iter().flat_map(|operation| {
        let problems = operation.check_reply(exchange.status, &exchange.reply);
        problems.into_iter().map(move |problem| format!("{operation}, reply: {problem}"))
    });
    problems.collect()
}
