//! The OCI provider through the SDK, against the sandbox.
#![cfg(test)]

mod pitfalls;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use aws_lc_rs::signature::RsaKeyPair;
use serde_json::json;
use talos_cloud_conformance::{Lab, Machines, Subject};
use talos_cloud_sandbox::Sandbox;
use talos_cloud_sandbox::oci::Options;
use talos_cloud_sdk::{Action, Stage};

fn oci() -> Subject {
    let mut subject =
        Subject::new(talos_cloud_oci::Oci, Machines::Made(["VM.Standard.E5.Flex", "VM.Standard.E4.Flex"]));
    subject.hasten = |sandbox| {
        let moment = Duration::from_millis(20);
        sandbox.oci().set_options(Options { operation_time: moment, identity_lag: moment, ..Options::INSTANT });
    };
    subject.add_strangers = |sandbox| Box::pin(add_strangers(sandbox));
    subject
}

/// Display names may repeat, so these have the very name of the cluster's VCN.
async fn add_strangers(sandbox: &Sandbox) -> Result<()> {
    let given: BTreeMap<_, _> = sandbox.oci().variables()?.into_iter().collect();
    let key = pem::parse(std::fs::read(&given["OCI_CLI_KEY_FILE"])?)?;
    let key = RsaKeyPair::from_pkcs8(key.contents()).map_err(|cause| anyhow!("{cause}"))?;
    let key_id = format!("{}/{}/{}", given["OCI_CLI_TENANCY"], given["OCI_CLI_USER"], given["OCI_CLI_FINGERPRINT"]);
    let origin = sandbox.oci().endpoint().replace("{service}", "iaas").replace("{region}", &given["OCI_CLI_REGION"]);
    let client = reqwest::Client::builder().no_proxy().build()?;
    for tags in [json!({}), json!({"cluster": "lab", "talos-cloud-name": "lab"})] {
        let vcn = json!({
            "compartmentId": sandbox.oci().tenancy(),
            "displayName": "lab",
            "cidrBlocks": ["172.16.0.0/16"],
            "freeformTags": tags,
        });
        let mut request = client.post(format!("{origin}/20160918/vcns")).json(&vcn).build()?;
        talos_cloud_oci::signing::sign(&mut request, &key_id, &key, SystemTime::now())?;
        client.execute(request).await?.error_for_status()?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn life_cycle() -> Result<()> {
    talos_cloud_conformance::life_cycle(&oci()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn interruptions_converge() -> Result<()> {
    talos_cloud_conformance::interruptions_converge(&oci()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_api_has_its_own_list() -> Result<()> {
    talos_cloud_conformance::each_api_has_its_own_list(&oci()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_share_one_image() -> Result<()> {
    talos_cloud_conformance::clusters_share_one_image(&oci(), "/images").await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_make_the_tags_once_and_find_an_image_that_no_list_shows_yet() -> Result<()> {
    let lab = Lab::start(&oci()).await?;
    let (first, second) = (lab.cluster("a", &lab.size("a", 1))?, lab.cluster("b", &lab.size("b", 1))?);
    let (first, second) = tokio::try_join!(first.up(Stage::Infrastructure), second.up(Stage::Infrastructure))?;
    tokio::try_join!(first.apply(), second.apply())?;
    assert_eq!(lab.writes().iter().filter(|write| write.path.ends_with("/tagNamespaces")).count(), 1);

    lab.sandbox.oci().set_options(Options { list_lag: Duration::from_hours(1), ..Options::INSTANT });
    let plan = lab.cluster("c", &lab.size("c", 1))?.plan(Stage::Infrastructure).await?;
    assert!(!plan.changes.iter().any(|it| (it.action, it.kind) == (Action::Create, "image")), "{:?}", plan.changes);
    Ok(())
}
