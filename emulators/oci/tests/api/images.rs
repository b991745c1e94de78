//! Uploads, imports, and the image that never leaves the firmware.

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use talos_cloud_emulator_world::Running;

use crate::client::Reply;
use crate::site::{Node, Site};
use crate::{id, with};

const BUCKET: &str = "/n/frsandbox001/b/images";

async fn site_with_bucket() -> Site {
    let site = Site::start().await;
    site.try_create("/n/frsandbox001/b", json!({"name": "images"})).await.ok();
    site
}

async fn download(site: &Site, file: &str) -> Vec<u8> {
    let factory = site.world.factory_url();
    let schematic = site.client.post(format!("{factory}/schematics")).body("customization: {}").send().await.unwrap();
    let url = format!("{factory}/image/{}/v1.13.2/{file}", id(&schematic.json().await.unwrap()));
    site.client.get(url).send().await.unwrap().bytes().await.unwrap().into()
}

fn archive(disk: &[u8], metadata: Value) -> Vec<u8> {
    let metadata = with(json!({"externalLaunchOptions": {"firmware": "UEFI_64"}}), metadata).to_string();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (name, bytes) in [("disk.qcow2", disk), ("image_metadata.json", metadata.as_bytes())] {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

async fn import(site: &Site, bytes: Vec<u8>, format: Option<&str>) -> Reply {
    site.upload(&format!("{BUCKET}/o/talos"), bytes).await.ok();
    let source = json!({
        "sourceType": "objectStorageTuple",
        "namespaceName": "frsandbox001",
        "bucketName": "images",
        "objectName": "talos",
        "sourceImageType": format,
    });
    site.try_create("/images", json!({"imageSourceDetails": source})).await
}

async fn allow_only_uefi(site: &Site, image: &str) -> Reply {
    let version = site.get("/computeGlobalImageCapabilitySchemas").await.ok()[0]["currentVersionName"].take();
    let firmware =
        json!({"descriptorType": "enumstring", "source": "IMAGE", "values": ["UEFI_64"], "defaultValue": "UEFI_64"});
    let schema = json!({
        "imageId": image,
        "computeGlobalImageCapabilitySchemaVersionName": version,
        "schemaData": {"Compute.Firmware": firmware},
    });
    site.try_create("/computeImageCapabilitySchemas", schema).await
}

fn from(image: &str, firmware: &str) -> Value {
    json!({"sourceDetails": {"imageId": image}, "launchOptions": {"firmware": firmware}})
}

async fn console(site: &Site, node: &Node) -> String {
    let history = id(&site.post("/instanceConsoleHistories", json!({"instanceId": node.id})).await.ok());
    site.get(&format!("/instanceConsoleHistories/{history}/data")).await.ok().to_string()
}

fn runs_talos(site: &Site, node: &Node) -> bool {
    matches!(site.machine(node).unwrap().running, Running::Talos { version, .. } if version == "v1.13.2")
}

#[tokio::test]
async fn an_image_sits_in_the_uefi_shell_until_it_allows_nothing_else() {
    let site = site_with_bucket().await;
    let disk = download(&site, "oracle-amd64.qcow2").await;
    let image = id(&import(&site, archive(&disk, json!({})), None).await.ok());
    let stuck = site.launch(from(&image, "UEFI_64")).await;
    assert_eq!(site.state(&stuck.path()).await, "RUNNING");
    assert!(!runs_talos(&site, &stuck) && console(&site, &stuck).await.contains("Shell>"));
    site.try_launch(from(&image, "BIOS")).await.says(400, "Overriding Firmware");

    allow_only_uefi(&site, &image).await.ok();
    assert!(runs_talos(&site, &site.launch(from(&image, "UEFI_64")).await));
    site.try_launch(from(&image, "BIOS")).await.says(400, "does not support the firmware");
    site.oci.stall_boots(true);
    assert!(!runs_talos(&site, &site.launch(from(&image, "UEFI_64")).await));
}

#[tokio::test]
async fn an_arm_image_must_be_made_compatible_with_each_arm_shape() {
    let site = site_with_bucket().await;
    let metadata = json!({
        "imageCapabilityData": json!({"capabilities": {"Compute.Firmware": {"values": ["UEFI_64"]}}}).to_string(),
        "additionalMetadata": {"shapeCompatibilities": [{"internalShapeName": "VM.Standard.A1.Flex"}]},
    });
    let image = id(&import(&site, archive(&download(&site, "oracle-arm64.qcow2").await, metadata), None).await.ok());
    allow_only_uefi(&site, &image).await.refused(409, "Conflict");
    let on = |shape| with(from(&image, "UEFI_64"), json!({"shape": shape}));
    assert!(runs_talos(&site, &site.launch(on("VM.Standard.A1.Flex")).await));
    site.try_launch(on("VM.Standard.A2.Flex")).await.says(400, "not valid for image");
    for (shape, boots) in [("VM.Standard.A2.Flex", true), ("VM.Standard.E4.Flex", false)] {
        site.put(&format!("/images/{image}/shapes/{shape}"), Value::Null).await.ok();
        assert_eq!(runs_talos(&site, &site.launch(on(shape)).await), boots, "{shape}");
    }
}

#[tokio::test]
async fn a_failed_import_gives_its_reason_only_under_its_work_request() {
    let site = site_with_bucket().await;
    let disk = download(&site, "oracle-amd64.qcow2").await;
    let mut cut = archive(&disk, json!({}));
    cut.truncate(cut.len() - 4);
    for (bytes, format, reason) in
        [(disk.clone(), None, "sourceImageType"), (disk, Some("VMDK"), "format"), (cut, None, "archive")]
    {
        let reply = import(&site, bytes, format).await;
        let errors = site.get(&format!("/workRequests/{}/errors", reply.header("opc-work-request-id"))).await.ok();
        assert!(errors[0]["message"].as_str().unwrap().contains(reason), "{errors}");
        assert_eq!(site.state(&format!("/images/{}", id(&reply.ok()))).await, "DELETED");
    }
}

#[tokio::test]
async fn an_unfinished_upload_keeps_its_bucket_and_only_the_last_part_may_be_small() {
    let site = site_with_bucket().await;
    let upload = site.post(&format!("{BUCKET}/u"), json!({"object": "a/b"})).await.ok()["uploadId"].take();
    let upload = format!("{BUCKET}/u/a%2Fb?uploadId={}", upload.as_str().unwrap());
    let mut parts = Vec::new();
    for number in 1..=2 {
        let reply = site.upload(&format!("{upload}&uploadPartNum={number}"), vec![0; 10]).await;
        parts.push(json!({"partNum": number, "etag": reply.header("etag")}));
    }
    site.post(&upload, json!({"partsToCommit": parts})).await.says(400, "is not the last");
    site.post(&upload, json!({"partsToCommit": [parts[0]]})).await.says(400, "neither committed nor excluded");
    site.delete(BUCKET).await.refused(409, "BucketNotEmpty");
    site.delete(&upload).await.ok();
    site.delete(BUCKET).await.ok();
}
