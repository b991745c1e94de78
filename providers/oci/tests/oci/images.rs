//! The import of images, and the console of a node that does not boot.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use talos_cloud_core::{Event, Events, NodeName, StepState};
use talos_cloud_emulator_oci::Options;
use tokio::sync::Notify;

use crate::lab::{Lab, ONE_NODE, assert_says};

const BOTH: &str = "controlPlane: {count: 1}\nworkers: {arm: {count: 1, type: VM.Standard.A1.Flex}}";

#[tokio::test]
async fn an_image_is_imported_once_for_each_architecture_and_pinned_to_uefi() {
    let mut lab = Lab::start().await;
    lab.converge(BOTH).await;
    let created = lab.created();
    assert_eq!(created["images"].as_object().unwrap().len(), 2);
    let firmware = &created["computeImageCapabilitySchemas"][""]["schemaData"]["Compute.Firmware"];
    assert_eq!(firmware["values"], json!(["UEFI_64"]));
    assert!(!lab.kinds().contains(&"bucket".to_owned()));

    lab.down("", false).await.unwrap();
    lab.id = "second";
    lab.converge(&BOTH.replace("A1", "A2")).await;
    assert_eq!(lab.created().get("images"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_disk_goes_up_in_parts_as_an_archive_with_progress() {
    let mut lab = Lab::start().await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let stand_in = client.get(lab.image.url("oracle-amd64.qcow2")).send().await.unwrap().bytes().await.unwrap();
    let mut disk = stand_in.to_vec();
    disk.extend(b"0123456789abc".repeat(850_000));
    let served = disk.clone();
    let address = lab.world.serve(axum::Router::new().fallback(async || served)).unwrap();
    lab.image.factory = format!("http://{address}").parse().unwrap();
    let last = Arc::new(Mutex::new((0, 0)));
    let seen = last.clone();
    lab.events = Events::new(move |event| {
        if let Event::Transfer { done, total, .. } = event {
            *seen.lock().unwrap() = (done, total);
        }
    });
    lab.up(ONE_NODE).await.unwrap();
    assert_eq!(*last.lock().unwrap(), (disk.len() as u64, disk.len() as u64));

    let mut parts = lab.cloud.take_exchanges();
    parts.retain(|exchange| exchange.method == "PUT" && exchange.path.contains("/u/"));
    parts.sort_by_key(|part| part.query.clone());
    assert_eq!(parts.len(), 2);
    let archive: Vec<u8> = parts.into_iter().flat_map(|part| part.request).collect();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]));
    let read = |entry: std::io::Result<tar::Entry<_>>| {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.path().unwrap().display().to_string(), bytes)
    };
    let files: Vec<_> = archive.entries().unwrap().map(read).collect();
    assert!(files[0] == ("oracle-amd64.qcow2".to_owned(), disk) && files[1].0 == "image_metadata.json");
    assert_eq!(serde_json::from_slice::<Value>(&files[1].1).unwrap()["externalLaunchOptions"]["firmware"], "UEFI_64");
}

#[tokio::test]
async fn the_firmware_is_pinned_once_although_lists_lag() {
    let (mut lab, keys) = (Lab::start().await, format!("{ONE_NODE}\noci: {{identity: false}}"));
    lab.cloud.set_options(Options { list_lag: Duration::from_hours(1), ..Options::INSTANT });
    let image_is_done = Arc::new(Notify::new());
    let done = image_is_done.clone();
    lab.events = Events::new(move |event| {
        if matches!(&event, Event::Step { kind, state: StepState::Done, .. } if *kind == "image") {
            done.notify_one();
        }
    });
    tokio::select! {
        () = image_is_done.notified() => {}
        outcome = lab.up(&keys) => panic!("{:?}", outcome.err()),
    }
    let mut pins = lab.cloud.take_exchanges();
    pins.retain(|exchange| exchange.method == "POST" && exchange.path.ends_with("CapabilitySchemas"));
    assert_eq!(pins.len(), 1);
}

#[tokio::test]
async fn an_image_that_the_factory_lacks_launches_nothing() {
    let mut lab = Lab::start().await;
    lab.image.schematic = "0".repeat(64);
    assert_says(&lab.up(ONE_NODE).await.err().unwrap(), &["the Image Factory", "404"]);
    lab.down("", false).await.unwrap();
    assert_eq!(lab.kinds(), [""; 0]);
}

#[tokio::test]
async fn the_console_of_a_node_that_never_boots_points_at_the_image() {
    let lab = Lab::start().await;
    lab.cloud.stall_boots(true);
    lab.up(ONE_NODE).await.unwrap();
    let before = lab.kinds();
    let console = lab.observe("").await.unwrap().provider.console(&NodeName::new("lab-cp-1").unwrap()).await.unwrap();
    assert!(console.contains("Shell>") && console.contains("oci.imageRoute"), "{console}");
    assert_eq!(lab.kinds(), before);

    lab.cloud.forbid("console_history").unwrap();
    let console = lab.observe("").await.unwrap().provider.console(&NodeName::new("lab-cp-1").unwrap()).await.unwrap();
    assert!(console.contains("not captured") && console.contains("oci.imageRoute"), "{console}");
}
