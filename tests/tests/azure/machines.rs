//! Sizes, scale sets and their image.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::azure::Shortage;
use talos_cloud_sdk::{ErrorClass, Stage};

use crate::portal::{GALLERY, MACHINE, Portal, SCALE_SET};
use crate::{ONE_NODE, azure, build, names};

#[tokio::test(flavor = "multi_thread")]
async fn a_scale_set_keeps_the_autoscalers_count() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let file = |pool: &str, keys: &str| {
        let block = format!("azure: {{pools: {{batch: {{ephemeralDisk: true, zones: [2]{keys}}}}}}}");
        lab.cluster(
            "lab",
            &format!("controlPlane: {{count: 1}}\nworkers: {{batch: {{type: Standard_D2ads_v5, {pool}}}}}\n{block}"),
        )
    };
    build(&file("autoscale: {min: 1, max: 3}, labels: {old: x}", ", spot: true")?).await?;
    let portal = Portal::of(&lab.sandbox, "lab")?;
    portal.write(Method::PATCH, SCALE_SET, "lab-batch", json!({"sku": {"capacity": 3}})).await?;

    let changed = "autoscale: {min: 0, max: 5}, taints: [example.com/a_b=c:NoSchedule]";
    build(&file(changed, ", spot: true")?).await?;
    let set = portal.get(SCALE_SET, "lab-batch").await?;
    let template = |key: &str| &set["tags"][format!("k8s.io_cluster-autoscaler_node-template_{key}")];
    assert_eq!(
        json!([
            set["sku"]["capacity"],
            set["zones"],
            set["tags"]["max"],
            template("taint_example.com_a~2b"),
            template("label_old")
        ]),
        json!([3, ["2"], "5", "c:NoSchedule", null])
    );

    let error = up(&file(changed, "")?, Stage::Infrastructure).await.unwrap_err();
    assert_eq!(error.message(), "`spot` cannot change on the scale set lab-batch");
    let error = up(&lab.cluster("lab", ONE_NODE)?, Stage::Infrastructure).await.unwrap_err();
    assert_eq!(error.message(), "the file no longer has the autoscaled pool lab-batch");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sold_out_size_gives_way_to_the_next_and_leaves_no_wreck() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    lab.sandbox.azure().sell_out("Standard_D2as_v5", None, Shortage::Hidden)?;
    let error = up(&lab.cluster("lab", &lab.size("lab", 1))?, Stage::Infrastructure).await.unwrap_err();
    assert_eq!((error.class(), names(&lab, "virtual_machine")), (ErrorClass::OutOfCapacity, vec![]), "{error}");

    let control_plane = "controlPlane: {count: 1, type: [Standard_D2as_v5, Standard_D4as_v5]}\n";
    build(&lab.cluster("lab", &format!("{control_plane}workers: {{}}"))?).await?;
    assert_eq!(names(&lab, "nat_gateway"), [""; 0]);

    build(&lab.cluster("lab", &format!("{control_plane}workers: {{arm: {{count: 1, type: Standard_D2ps_v5}}}}"))?)
        .await?;
    let portal = Portal::of(&lab.sandbox, "lab")?;
    for (name, size, architecture) in
        [("lab-cp-1", "Standard_D4as_v5", "-amd64-"), ("lab-arm-1", "Standard_D2ps_v5", "-arm64-")]
    {
        let machine = &portal.get(MACHINE, name).await?["properties"];
        assert_eq!(machine["hardwareProfile"]["vmSize"], size);
        assert!(machine["storageProfile"]["imageReference"]["id"].to_string().contains(architecture), "{machine}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scale_set_takes_the_first_size_with_room_and_keeps_it() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let file = |sizes: &str| {
        let pool = format!("{{autoscale: {{min: 1, max: 2}}, type: [{sizes}]}}");
        lab.cluster("lab", &format!("controlPlane: {{count: 1}}\nworkers: {{batch: {pool}}}"))
    };
    lab.sandbox.azure().sell_out("Standard_D4as_v5", None, Shortage::Hidden)?;
    let error = up(&file("Standard_D4as_v5")?, Stage::Infrastructure).await.unwrap_err();
    assert_eq!((error.class(), names(&lab, "scale_set")), (ErrorClass::OutOfCapacity, vec![]), "{error}");

    let cluster = file("Standard_D4as_v5, Standard_D8as_v5")?;
    build(&cluster).await?;
    let set = Portal::of(&lab.sandbox, "lab")?.get(SCALE_SET, "lab-batch").await?;
    assert_eq!(set["sku"]["name"], "Standard_D8as_v5");

    lab.sandbox.azure().sell_out("Standard_D8as_v5", None, Shortage::Listed)?;
    assert_eq!(cluster.plan(Stage::Infrastructure).await?.changes, []);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_share_an_image_and_a_failed_copy_does_not_take_it_away() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let first = lab.cluster("first", "controlPlane: {count: 1}\nworkers: {auto: {autoscale: {min: 0, max: 1}}}")?;
    build(&first).await?;
    let second = lab.cluster("second", &format!("{ONE_NODE}azure: {{region: ukwest}}"))?;
    lab.sandbox.azure().fail_next_operation("gallery_image_version", "ReplicationFailed")?;
    up(&second, Stage::Infrastructure).await.unwrap_err();
    build(&second).await?;
    let uploads = lab.writes().into_iter().filter(|write| write.path.ends_with("/beginGetAccess"));
    assert_eq!(uploads.count(), 1);

    lab.down(&second).await?;
    let version = format!("talos_cloud/images/{}/versions/1.0.0", names(&lab, "gallery_image")[0]);
    let version = Portal::of(&lab.sandbox, "talos-cloud-images")?.get(GALLERY, &version).await?;
    assert_eq!(version["properties"]["publishingProfile"]["targetRegions"].as_array().map(Vec::len), Some(2));
    Ok(())
}
