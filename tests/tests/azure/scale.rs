//! What a run costs in requests as a cluster grows.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::Request;
use talos_cloud_sandbox::azure::Options;
use talos_cloud_sdk::{DownOptions, Stage};
use tokio::time::sleep;

use crate::portal::{GALLERY, Portal};
use crate::{ONE_NODE, azure, build, names};

const WORKERS: usize = 24;

fn file(workers: usize) -> String {
    format!("controlPlane: {{count: 1}}\nworkers: {{general: {{count: {workers}}}}}\n")
}

async fn requests_of<T>(lab: &Lab, run: impl Future<Output = Result<T>>) -> Result<Vec<Request>> {
    let earlier = lab.sandbox.requests().len();
    run.await?;
    Ok(lab.sandbox.requests().split_off(earlier))
}

fn count(requests: &[Request], method: &str, part: &str) -> usize {
    requests.iter().filter(|request| request.method == method && request.path.contains(part)).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_costs_two_writes_and_few_reads_of_its_own() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let options = Options { operation_time: Duration::from_millis(100), machine_factor: 5, ..Options::INSTANT };
    lab.sandbox.azure().set_options(Options { nic_hold: Duration::from_hours(1), ..options });
    let cluster = lab.cluster("lab", &file(WORKERS))?;
    let of_machines = |all: &[Request]| count(all, "GET", "/Microsoft.Compute/locations/uksouth/operations/");

    let made = requests_of(&lab, async { Ok(up(&cluster, Stage::Infrastructure).await?) }).await?;
    assert_eq!((count(&made, "PUT", "/lab-general-"), count(&made, "GET", "/lab-general-")), (2 * WORKERS, 0));
    assert_eq!(of_machines(&made), 0);

    let unchanged = requests_of(&lab, async { Ok(cluster.plan(Stage::Infrastructure).await?) }).await?;
    assert_eq!(count(&unchanged, "GET", "/lab-general-"), WORKERS, "one for each power state");
    assert!(unchanged.len() < WORKERS + 50, "{}", unchanged.len());

    let down = requests_of(&lab, async { Ok(cluster.down(DownOptions::default()).await?.apply().await?) });
    // All are released at once, since each release that comes by itself makes the others ask again.
    let release = async {
        while count(&lab.sandbox.requests(), "DELETE", "/networkInterfaces/") <= WORKERS {
            sleep(lab.environment.pace.poll).await;
        }
        sleep(Duration::from_secs(1)).await;
        lab.sandbox.azure().set_options(options);
        pending().await
    };
    let gone = tokio::select! {
        gone = down => gone?,
        never = release => never,
    };
    assert_eq!(of_machines(&gone), WORKERS + 1);
    assert_eq!(count(&gone, "GET", "/lab-general-"), 3 * WORKERS, "the power state, and a look before each deletion");
    assert!(count(&gone, "DELETE", "/networkInterfaces/") < 4 * WORKERS, "one at a time asks while they are held");

    let version = format!("talos_cloud/images/{}/versions/1.0.0", names(&lab, "gallery_image")[0]);
    let version = Portal::of(&lab.sandbox, "talos-cloud-images")?.get(GALLERY, &version).await?;
    assert_eq!(version["properties"]["publishingProfile"]["targetRegions"][0]["regionalReplicaCount"], 2);
    Ok(())
}

/// On one thread, so that the sandbox cannot answer the first kind before the others have asked.
#[tokio::test]
async fn a_cluster_without_a_group_is_observed_in_one_read() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", &file(WORKERS))?;
    let requests = requests_of(&lab, async { Ok(cluster.plan(Stage::Infrastructure).await?) }).await?;
    assert_eq!(count(&requests, "GET", "/resourceGroups/lab"), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_that_a_list_shows_as_failed_tells_why() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    lab.sandbox.azure().fail_next_operation("virtual_machine", "VMStartTimedOut")?;
    let cluster = lab.cluster("lab", ONE_NODE)?;
    let error = up(&cluster, Stage::Infrastructure).await.unwrap_err();
    assert!(error.message().contains("(VMStartTimedOut)"), "{error}");
    build(&cluster).await
}
