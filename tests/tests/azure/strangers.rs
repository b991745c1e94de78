//! What is not the cluster's is never overwritten or deleted.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sdk::{DownOptions, ErrorClass, Stage};

use crate::portal::{ADDRESS, BALANCER, DISK, GROUP, NETWORK, Portal};
use crate::{ONE_NODE, azure, build, names};

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_is_taken_is_refused() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    Portal::new_group(&lab.sandbox, "LAB").await?.add_network("Lab-Net", json!({})).await?;
    let writes = lab.writes().len();
    for (block, taken) in [("", "resource group named lab"), ("azure: {resourceGroup: lab}", "network named lab-net")] {
        let error = up(&lab.cluster("lab", &format!("{ONE_NODE}{block}"))?, Stage::Infrastructure).await.unwrap_err();
        assert!(error.class() == ErrorClass::Refused && error.message().contains(taken), "{error}");
    }
    lab.down(&lab.cluster("lab", ONE_NODE)?).await?;
    assert_eq!(lab.writes().len(), writes);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_balancer_that_the_cloud_controller_would_take_over_is_refused() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", ONE_NODE)?;
    build(&cluster).await?;
    let portal = Portal::of(&lab.sandbox, "lab")?;
    let balancer = |tags| json!({"location": "uksouth", "tags": tags, "sku": {"name": "Standard"}, "properties": {}});
    let mut tags = portal.get(NETWORK, "lab-net").await?["tags"].take();
    tags.as_object_mut().unwrap().remove("talos-cloud-purpose");
    portal.write(Method::PUT, BALANCER, "lab", balancer(tags)).await?;
    build(&cluster).await?;

    portal.write(Method::PUT, BALANCER, "lab-internal", balancer(json!({}))).await?;
    let error = up(&cluster, Stage::Infrastructure).await.unwrap_err();
    assert!(error.message().contains("load balancer named lab-internal"), "{error}");
    lab.down(&cluster).await?;
    assert_eq!(names(&lab, "load_balancer"), ["lab-internal"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_stays_for_what_it_holds_and_passes_to_the_next_cluster() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", &format!("{ONE_NODE}azure: {{tags: {{team: web}}}}"))?;
    build(&cluster).await?;
    let portal = Portal::of(&lab.sandbox, "lab")?;
    let mut tags = portal.get(NETWORK, "lab-net").await?["tags"].take();
    assert_eq!(tags["team"], "web");

    // Terraform and policies copy a group's tags, and a restored disk has its machine's.
    portal.add_network("theirs", portal.get(GROUP, "").await?["tags"].take()).await?;
    let disk = |tags| json!({"location": "uksouth", "tags": tags, "properties": {"creationData": {"createOption": "Empty"}, "diskSizeGB": 4}});
    portal.write(Method::PUT, DISK, "restored", disk(tags.clone())).await?;
    tags["talos-cloud-purpose"] = json!("volume");
    portal.write(Method::PUT, DISK, "pvc", disk(tags.clone())).await?;
    tags.as_object_mut().unwrap().remove("talos-cloud-purpose");
    let properties = json!({"publicIPAllocationMethod": "Static"});
    let address = json!({"location": "uksouth", "tags": tags, "sku": {"name": "Standard"}, "properties": properties});
    portal.write(Method::PUT, ADDRESS, "service", address).await?;
    assert_eq!(cluster.plan(Stage::Infrastructure).await?.changes, []);

    let kept = cluster.down(DownOptions::default()).await?.apply().await?.kept;
    assert!(kept.iter().any(|it| it.name == "pvc" && it.deleted_with == Some("volumes")), "{kept:?}");
    assert_eq!(
        ["virtual_network", "disk", "public_ip_address"].map(|kind| names(&lab, kind).join(" ")),
        ["theirs", "pvc restored", ""]
    );

    build(&cluster).await?;
    lab.down(&cluster).await?;
    assert_eq!(lab.census(), ["1 disk", "1 resource_group", "1 virtual_network"]);
    Ok(())
}
