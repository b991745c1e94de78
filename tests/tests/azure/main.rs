//! The Azure provider through the SDK, against the sandbox.
#![cfg(test)]

mod leaving;
mod login;
mod machines;
mod network;
mod portal;
mod refusals;
#[path = "../shared/rounds.rs"]
mod rounds;
mod scale;
mod strangers;
mod workloads;

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use talos_cloud_conformance::{Lab, Machines, Subject};
use talos_cloud_sandbox::azure::Options;
use talos_cloud_sandbox::{Effect, RequestFault, Sandbox};
use talos_cloud_sdk::{Cluster, Stage};

use crate::portal::{GROUP, Portal};

const ONE_NODE: &str = "controlPlane: {count: 1}\nworkers: {}\n";

fn azure() -> Subject {
    let mut subject = Subject::new(talos_cloud_azure::Azure, Machines::Made(["Standard_D2as_v5", "Standard_D2s_v5"]));
    subject.hasten = |sandbox| {
        let moment = Duration::from_millis(20);
        sandbox.azure().set_options(Options { operation_time: moment, identity_lag: moment, ..Options::INSTANT });
    };
    subject.add_strangers = |sandbox| Box::pin(add_strangers(sandbox));
    subject
}

/// Names are unique only within a group, so this one has the very name of the cluster's network.
async fn add_strangers(sandbox: &Sandbox) -> Result<()> {
    let theirs = Portal::new_group(sandbox, "theirs").await?;
    theirs.add_network("lab-net", json!({"talos-cloud-cluster": "lab"})).await
}

/// Runs `up` as far as the machines, and checks that nothing is left to do.
async fn build(cluster: &Cluster) -> Result<()> {
    talos_cloud_conformance::up(cluster, Stage::Infrastructure).await?;
    assert_eq!(cluster.plan(Stage::Infrastructure).await?.changes, []);
    Ok(())
}

fn names(lab: &Lab, kind: &str) -> Vec<String> {
    let all = lab.sandbox.inventory().into_iter().filter(|item| item.kind == kind);
    let mut names: Vec<_> = all.map(|item| item.name).collect();
    names.sort();
    names
}

#[tokio::test(flavor = "multi_thread")]
async fn life_cycle() -> Result<()> {
    talos_cloud_conformance::life_cycle(&azure()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn interruptions_converge() -> Result<()> {
    talos_cloud_conformance::interruptions_converge(&azure()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_subscription_with_lagging_lists_and_short_pages() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let (emulator, cluster) = (lab.sandbox.azure(), lab.cluster("lab", &lab.size("lab", 1))?);
    let slow = Options { list_lag: Duration::from_mins(10), page_size: 2, ..Options::INSTANT };
    emulator.set_options(Options { identity_lag: Duration::from_millis(300), ..slow });
    for namespace in ["Microsoft.Compute", "Microsoft.Network", "Microsoft.ManagedIdentity"] {
        emulator.unregister(namespace)?;
    }
    build(&cluster).await?;
    cluster.down(talos_cloud_sdk::DownOptions::default()).await?.apply().await?;
    assert_eq!(lab.census(), ["1 gallery", "1 gallery_image", "1 gallery_image_version", "1 resource_group"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_absent_role_is_asked_for_once() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", ONE_NODE)?;
    build(&cluster).await?;
    let earlier = lab.sandbox.requests().len();
    cluster.plan(Stage::Infrastructure).await?;
    let requests = lab.sandbox.requests().into_iter().skip(earlier);
    // One for each controller, though this cluster has no autoscaler.
    assert_eq!(requests.filter(|request| request.path.contains("/roleDefinitions/")).count(), 3);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn down_goes_on_if_the_group_vanishes_between_two_pages() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let (world, cluster) = (lab.sandbox.world(), lab.cluster("lab", ONE_NODE)?);
    build(&cluster).await?;
    let path = Some("/resourceGroups/lab/resources".to_owned());
    world.arm(RequestFault { path, writes_only: false, nth: 2, ..RequestFault::new(Effect::HoldBefore) });
    let vanish = async {
        world.held().await;
        Portal::of(&lab.sandbox, "lab")?.delete(GROUP, "").await?;
        world.clear_faults();
        Ok(())
    };
    tokio::try_join!(lab.down(&cluster), vanish)?;
    assert_eq!(names(&lab, "resource_group"), [""; 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_api_has_its_own_list() -> Result<()> {
    talos_cloud_conformance::each_api_has_its_own_list(&azure()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_share_one_image() -> Result<()> {
    talos_cloud_conformance::clusters_share_one_image(&azure(), "/versions/").await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_in_three_regions_log_in_once_and_get_their_copies_together() -> Result<()> {
    let (lab, mut runs) = (Lab::start(&azure()).await?, Vec::new());
    for region in ["uksouth", "westeurope", "northeurope"] {
        let cluster = lab.cluster(region, &format!("{ONE_NODE}azure: {{region: {region}}}\n"))?;
        runs.push(cluster.up(Stage::Infrastructure).await?.apply());
    }
    futures::future::try_join_all(runs).await?;
    let count = |part| lab.sandbox.requests().iter().filter(|it| it.method != "GET" && it.path.contains(part)).count();
    assert_eq!(count("/oauth2/"), 1);
    assert!(count("/versions/") <= 2, "one publication, and one further copy at most");
    Ok(())
}
