//! Launching and terminating, and what stands in the way.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talos_cloud_emulator_oci::{Options, Place, Shortage};
use talos_cloud_emulator_world::Running;

use crate::site::{DOMAIN, Site};
use crate::{FOREVER, id};

#[tokio::test]
async fn a_launch_is_checked_before_anything_is_made() {
    let site = Site::start().await;
    let before = site.inventory();
    let vnic = |fields| json!({"createVnicDetails": fields});
    let cases = [
        (json!({"metadata": {"user_data": "A".repeat(32_000)}}), 400, "cannot be larger than 32000"),
        (json!({"shapeConfig": null}), 400, "needs ocpus"),
        (json!({"shapeConfig": {"memoryInGBs": 1}}), 400, "ratio"),
        (json!({"shape": "VM.Standard.A1.Flex"}), 400, "not valid for image"),
        (json!({"shape": "VM.Standard.E2.1.Micro", "shapeConfig": null}), 404, "not found"),
        (json!({"availabilityDomain": "EU-FRANKFURT-1-AD-1"}), 404, "not found"),
        (json!({"sourceDetails": {"bootVolumeSizeInGBs": 49}}), 400, "from 50"),
        (json!({"launchOptions": {"firmware": "UEFI"}}), 400, "launchOptions.firmware"),
        (vnic(json!({"privateIp": "172.16.1.1"})), 400, "reserved"),
        (vnic(json!({"hostnameLabel": "node"})), 400, "Dns not enabled"),
        (vnic(json!({"subnetId": site.private.id, "assignPublicIp": true})), 400, "prohibited"),
    ];
    for (settings, status, words) in cases {
        site.try_launch(settings).await.says(status, words);
    }
    assert_eq!(site.inventory(), before);
}

#[tokio::test]
async fn stock_quota_and_throttling_are_three_different_errors() {
    let site = Site::start().await;
    let place = Place { domain: Some(1), fault_domain: Some(1) };
    site.oci.sell_out("VM.Standard.E5.Flex", place, Shortage::Hidden).unwrap();
    site.try_launch(json!({"faultDomain": "FAULT-DOMAIN-1"})).await.says(500, "Out of host capacity.");
    assert_eq!(site.try_launch(json!({})).await.ok()["faultDomain"], "FAULT-DOMAIN-2");

    let status = async || {
        let question = json!({"instanceShape": "VM.Standard.E5.Flex", "instanceShapeConfig": {"ocpus": 1}});
        let report = json!({"compartmentId": site.oci.tenancy(), "availabilityDomain": DOMAIN, "shapeAvailabilities": [question]});
        site.post("/computeCapacityReports", report).await.ok()["shapeAvailabilities"][0]["availabilityStatus"].take()
    };
    site.oci.sell_out("VM.Standard.E5.Flex", Place::default(), Shortage::Hidden).unwrap();
    assert_eq!(status().await, "AVAILABLE");
    site.oci.sell_out("VM.Standard.E5.Flex", Place::default(), Shortage::Listed).unwrap();
    assert_eq!(status().await, "OUT_OF_HOST_CAPACITY");
    site.oci.restock();

    site.oci.set_quota("standard-e5-core-count", 3).unwrap();
    site.try_launch(json!({})).await.says(400, "standard-e5-core-count");
    site.oci.set_options(Options { launches_per_second: Some(0), ..Options::INSTANT });
    site.try_launch(json!({})).await.refused(429, "TooManyRequests");
    assert_eq!(site.list("/instances").await.len(), 1);
}

#[tokio::test]
async fn a_provisioning_instance_has_no_vnic_yet_and_no_machine() {
    let site = Site::start().await;
    site.oci.set_options(Options { operation_time: FOREVER, ..Options::INSTANT });
    let instance = format!("/instances/{}", id(&site.try_launch(json!({})).await.ok()));
    let attachment = &site.list("/vnicAttachments").await[0];
    assert_eq!((&attachment["lifecycleState"], &attachment["vnicId"]), (&json!("ATTACHING"), &Value::Null));
    assert!(site.world.machines().is_empty());
    site.delete(&instance).await.refused(409, "IncorrectState");
}

#[tokio::test]
async fn user_data_reaches_the_machine_and_can_never_change() {
    let site = Site::start().await;
    let metadata = json!({"user_data": BASE64_STANDARD.encode("version: v1alpha1")});
    let node = site.launch(json!({"displayName": "Prod cp.1", "metadata": metadata})).await;
    let machine = site.machine(&node).unwrap();
    assert_eq!((&*machine.name, &*machine.platform), ("prod-cp-1", "oracle"));
    assert_eq!(machine.user_data.unwrap(), "version: v1alpha1");
    site.put(&node.path(), json!({"metadata": {}})).await.says(400, "user_data");

    site.post(&format!("{}?action=STOP", node.path()), Value::Null).await.ok();
    assert_eq!(site.machine(&node).unwrap().running, Running::Off);
    site.post(&format!("{}?action=START", node.path()), Value::Null).await.ok();
    assert_eq!(site.machine(&node).unwrap().boots, machine.boots + 1);
}

#[tokio::test]
async fn a_terminated_instance_stays_listed_and_frees_its_address() {
    let site = Site::start().await;
    let (empty, settings) =
        (site.inventory(), json!({"displayName": "cp-1", "createVnicDetails": {"privateIp": "172.16.1.11"}}));
    let old = site.launch(settings.clone()).await;
    site.try_launch(settings.clone()).await.refused(409, "Conflict");
    site.delete(&old.path()).await.ok();
    assert!(site.machine(&old).is_none());
    assert_eq!(site.inventory(), empty);
    site.get(&format!("/vnics/{}", id(&old.vnic))).await.hidden();

    let new = site.launch(settings).await;
    let listed: Vec<_> =
        site.list("/instances").await.iter().map(|it| json!([it["displayName"], it["lifecycleState"]])).collect();
    assert_eq!(listed, [json!(["cp-1", "RUNNING"]), json!(["cp-1", "TERMINATED"])]);
    site.delete(&format!("{}?preserveBootVolume=true", new.path())).await.ok();
    assert_eq!(site.inventory()[0], "boot_volume");
}

#[tokio::test]
async fn things_can_be_deleted_only_in_order() {
    let site = Site::start().await;
    let group = site.group(&[]).await;
    let node = site.node(&site.public, &[&group]).await;
    let subnet = format!("/subnets/{}", site.public.id);
    site.delete(&subnet).await.ok();
    assert_eq!(site.state(&subnet).await, "AVAILABLE");

    let nat = id(&site.list("/natGateways").await[0]);
    let order = [
        node.path(),
        format!("/networkSecurityGroups/{group}"),
        subnet,
        format!("/subnets/{}", site.private.id),
        format!("/routeTables/{}", site.public.table),
        format!("/routeTables/{}", site.private.table),
        format!("/securityLists/{}", site.list),
        format!("/internetGateways/{}", site.internet),
        format!("/natGateways/{nat}"),
        format!("/vcns/{}", site.vcn),
    ];
    for path in order.iter().skip(1).filter(|path| !path.starts_with("/subnets")) {
        site.delete(path).await.refused(409, "Conflict");
    }
    for path in &order {
        site.delete(path).await.ok();
    }
    assert!(site.inventory().is_empty());
}
