//! What the product sends only when something has gone wrong, or when others have been at work.

use anyhow::{Context, Result};
use talos_cloud_core::{ClusterId, NodeName, Owner, Plugin};
use talos_cloud_emulator_oci::{Exchange, Options};
use talos_cloud_emulator_world::{Effect, Fault};
use talos_cloud_sdk::Stage;

use super::{Emulator, Models, python_sdk};
use crate::conformance::product::{cluster, environment, life};
use crate::conformance::{Report, expect_none};

const NAME: &str = "oci: product: failures and damage";

const BEFORE: &str = "
controlPlane: {count: 1, type: VM.Standard.A1.Flex}
workers: {}
network: {adminCidrs: [auto, 203.0.113.0/24]}
";

const GROWN: &str = "
controlPlane: {count: 1, type: VM.Standard.A1.Flex}
workers: {general: {count: 1, type: VM.Standard.A2.Flex}}
oci: {pools: {general: {private: true}}}
";

/// Returns the traffic.
pub async fn check(models: &Models, report: &mut Report) -> Vec<Exchange> {
    let mut exchanges = Vec::new();
    report.add(&format!("{NAME}: are mended"), run(&mut exchanges).await);
    let problems = exchanges.iter().flat_map(|exchange| models.problems(exchange));
    report.add(&format!("{NAME}: its {} exchanges follow the models", exchanges.len()), expect_none(problems));
    exchanges
}

async fn run(exchanges: &mut Vec<Exchange>) -> Result<()> {
    let emulator = Emulator::start(Options::INSTANT).await?;
    let Emulator { world, oci, .. } = &emulator;
    oci.fail_next_work_request("CreateImage")?;
    oci.fail_next_work_request("CREATE_NETWORK_LOAD_BALANCER")?;
    // As often as a part is sent before its upload is given up.
    let (method, path) = (Some("PUT".to_owned()), Some("/u/".to_owned()));
    world.arm(Fault { method, path, count: 5, ..Fault::new(Effect::Status(503)) });
    let first = cluster(&emulator, BEFORE)?;
    first.up(Stage::Infrastructure).await?.apply().await?;

    let spec = first.definition().spec();
    let owner = Owner::new(spec.name.clone(), ClusterId::new("onlooker")?);
    let provider = talos_cloud_oci::Oci.connect(spec, &owner, &environment(world, oci.variables()?)?).await?;
    provider.console(&NodeName::new("conformance-cp-1")?).await.context("the node has no console")?;
    exchanges.extend(oci.take_exchanges());

    python_sdk::play(&emulator, "oci_outsider.py", "meddle").await?;
    oci.take_exchanges();
    let retagged = GROWN.replace("oci: {", "oci: {freeformTags: {team: web}, ");
    let outcome = life(&emulator, &[GROWN, &retagged]).await;
    exchanges.extend(oci.take_exchanges());
    outcome
}
