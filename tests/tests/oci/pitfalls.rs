//! What goes wrong on OCI, as the user of the whole pipeline meets it.

use std::time::Duration;

use anyhow::Result;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::Fault;
use talos_cloud_sdk::{Cluster, Definition, ErrorClass, Stage};

use crate::oci;

const ONE_NODE: &str = "controlPlane: {count: 1}\nworkers: {}";

#[tokio::test(flavor = "multi_thread")]
async fn the_always_free_example_is_refused_while_a1_is_sold_out_and_then_fits_its_limit() -> Result<()> {
    let lab = Lab::start(&oci()).await?;
    std::fs::write(lab.path("free.yaml"), include_str!("../../../examples/oci-always-free/talos-cloud.yaml"))?;
    let definition = Definition::load(lab.path("free.yaml"), &oci().registry, None)?;
    let cluster = Cluster::new(definition, lab.environment.clone());
    lab.sandbox.fault(Fault::SoldOut { server_type: "VM.Standard.A1.Flex".into(), location: None, hidden: false })?;
    let error = up(&cluster, Stage::Infrastructure).await.unwrap_err();
    assert_eq!((error.class(), lab.writes().len()), (ErrorClass::OutOfCapacity, 0), "{error}");
    assert!(error.message().contains("VM.Standard.A1.Flex in EU-FRANKFURT-1-AD-1"), "{error}");

    lab.sandbox.fault(Fault::Clear)?;
    lab.sandbox.oci().set_quota("standard-a1-core-count", 2)?;
    up(&cluster, Stage::Infrastructure).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_instance_that_never_boots_is_reported_with_its_console() -> Result<()> {
    let mut lab = Lab::start(&oci()).await?;
    lab.sandbox.fault(Fault::StallBoots)?;
    up(&lab.cluster("lab", ONE_NODE)?, Stage::Infrastructure).await?;
    lab.environment.pace.deadline = Duration::from_secs(2);
    let error = up(&lab.cluster("lab", ONE_NODE)?, Stage::Talos).await.unwrap_err();
    assert_eq!(error.class(), ErrorClass::TimedOut, "{error}");
    assert!(["lab-cp-1", "Shell>", "oci.imageRoute"].iter().all(|words| error.message().contains(words)), "{error}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_config_that_is_accepted_fits_the_metadata() -> Result<()> {
    let lab = Lab::start(&oci()).await?;
    let with_padding = |bytes| {
        let patch = format!("{{machine: {{env: {{PADDING: {}}}}}}}", "x".repeat(bytes));
        lab.cluster("lab", &format!("controlPlane: {{count: 1}}\nworkers: {{big: {{count: 1, patches: [{patch}]}}}}"))
    };
    let error = up(&with_padding(24_000)?, Stage::Infrastructure).await.unwrap_err();
    assert_eq!((error.class(), lab.writes().len()), (ErrorClass::Input, 0), "{error}");

    let numbers: Vec<usize> = error.message().split([' ', ',']).filter_map(|word| word.parse().ok()).collect();
    let [size, limit] = numbers[..] else { panic!("{error}") };
    // Placeholders stand for the keys in the first check, so leave a little room for the real ones.
    let mut padding = 24_000 - (size - limit);
    while let Err(error) = up(&with_padding(padding)?, Stage::Infrastructure).await {
        assert_eq!((error.class(), lab.writes().len()), (ErrorClass::Input, 0), "{error}");
        padding -= 200;
    }
    Ok(())
}
