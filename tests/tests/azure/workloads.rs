//! Pitfall 28: what the cluster's controllers made. The test makes the calls that they would.

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_conformance::Lab;
use talos_cloud_sdk::{Deleted, DownOptions};

use crate::portal::{ADDRESS, BALANCER, DISK, NETWORK, Portal, SCALE_SET};
use crate::{azure, build, names};

fn kept(deleted: &Deleted) -> Vec<(&str, Option<&str>)> {
    deleted.kept.iter().map(|kept| (kept.name.as_str(), kept.deleted_with)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_controllers_made_goes_with_the_cluster_and_their_disks_are_listed_until_they_go_too() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", "controlPlane: {count: 1}\nworkers: {batch: {autoscale: {min: 0, max: 3}}}")?;
    build(&cluster).await?;
    let (portal, other_group) = (Portal::of(&lab.sandbox, "lab")?, Portal::new_group(&lab.sandbox, "edge").await?);
    let network = portal.get(NETWORK, "lab-net").await?;
    let id = &network["tags"]["talos-cloud-cluster-id"];
    let marked = |mut tags: Value| {
        (tags["talos-cloud-cluster"], tags["talos-cloud-cluster-id"]) = (json!("lab"), id.clone());
        tags
    };
    let standard = |tags: Value, properties: Value| json!({"location": "uksouth", "tags": tags, "sku": {"name": "Standard"}, "properties": properties});
    let of_service = json!({"k8s-azure-cluster-name": "lab", "k8s-azure-service": "default/web"});
    let address = |tags| standard(tags, json!({"publicIPAllocationMethod": "Static"}));
    let balancer = |frontend: Value| {
        standard(marked(json!({})), json!({"frontendIPConfigurations": [{"name": "web", "properties": frontend}]}))
    };
    let disk = |mut tags: Value| {
        tags["k8s-azure-created-by"] = json!("kubernetes-azure-dd");
        let properties = json!({"creationData": {"createOption": "Empty"}, "diskSizeGB": 4});
        json!({"location": "uksouth", "tags": tags, "properties": properties})
    };
    portal.write(Method::PATCH, SCALE_SET, "lab-batch", json!({"sku": {"capacity": 2}})).await?;
    portal.write(Method::PUT, ADDRESS, "lab-a1", address(marked(of_service.clone()))).await?;
    let public = json!({"publicIPAddress": {"id": portal.get(ADDRESS, "lab-a1").await?["id"]}});
    portal.write(Method::PUT, BALANCER, "lab", balancer(public)).await?;
    other_group.write(Method::PUT, ADDRESS, "lab-a2", address(marked(of_service.clone()))).await?;
    other_group.write(Method::PUT, ADDRESS, "of-a-namesake", address(of_service)).await?;
    portal.write(Method::PUT, DISK, "pvc-1", disk(marked(json!({"talos-cloud-purpose": "volume"})))).await?;
    portal.write(Method::PUT, DISK, "pvc-of-own-class", disk(json!({}))).await?;

    let mut options = DownOptions::default();
    options.images = true;
    let down = cluster.down(options).await?;
    assert!(down.changes().iter().any(|change| change.name == "lab-a2" && change.detail == "of default/web"));
    // This one holds a subnet, and comes after the plan.
    let private = json!({"subnet": {"id": network["properties"]["subnets"][0]["id"]}});
    portal.write(Method::PUT, BALANCER, "lab-internal", balancer(private)).await?;
    let deleted = down.apply().await?;
    assert!(deleted.deleted.iter().any(|change| change.name == "lab-internal"));
    assert_eq!(kept(&deleted), [("pvc-of-own-class", None), ("pvc-1", Some("volumes"))]);
    assert_eq!(lab.census(), ["2 disk", "1 public_ip_address", "2 resource_group"]);
    assert_eq!(names(&lab, "public_ip_address"), ["of-a-namesake"]);

    assert_eq!(kept(&cluster.down(DownOptions::default()).await?.apply().await?), kept(&deleted));
    lab.down(&cluster).await?;
    assert_eq!(names(&lab, "disk"), ["pvc-of-own-class"]);
    Ok(())
}
