//! The Hetzner provider through the SDK, against the sandbox.
#![cfg(test)]

mod endpoints;
mod moving_addresses;
mod sdk;

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use talos_cloud_conformance::{Lab, Machines, Subject};
use talos_cloud_sandbox::Sandbox;
use talos_cloud_sandbox::hetzner::Options;
use talos_cloud_sdk::Stage;

/// Kubernetes runs for real, and one cluster at a time is enough for a small machine.
static KUBERNETES: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(1);

fn hetzner() -> Subject {
    let mut subject = Subject::new(talos_cloud_hetzner::Hetzner, Machines::Made(["cpx22", "cpx32"]));
    subject.hasten = |sandbox| {
        let moment = Duration::from_millis(30);
        sandbox.hetzner().set_options(Options {
            action_time: moment,
            selector_lag: moment,
            shutdown_delay: moment,
            ..Options::INSTANT
        });
    };
    subject.add_strangers = |sandbox| Box::pin(add_strangers(sandbox));
    subject
}

async fn get(lab: &Lab, path: &str) -> Result<Value> {
    let cloud = lab.sandbox.hetzner();
    let request = reqwest::Client::builder().no_proxy().build()?.get(format!("{}/{path}", cloud.endpoint()));
    Ok(request.bearer_auth(cloud.token()).send().await?.error_for_status()?.json().await?)
}

async fn add_strangers(sandbox: &Sandbox) -> Result<()> {
    let labels = json!({"cluster": "lab", "role": "controlplane"});
    for (path, body) in [
        ("servers", json!({"name": "lab-cp-9", "server_type": "cpx22", "image": "debian-13", "labels": labels})),
        ("networks", json!({"name": "lab-old", "ip_range": "10.0.0.0/16", "labels": labels})),
        ("firewalls", json!({"name": "lab-old", "labels": labels})),
    ] {
        let request =
            reqwest::Client::builder().no_proxy().build()?.post(format!("{}/{path}", sandbox.hetzner().endpoint()));
        request.bearer_auth(sandbox.hetzner().token()).json(&body).send().await?.error_for_status()?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn life_cycle() -> Result<()> {
    let _turn = KUBERNETES.acquire().await?;
    talos_cloud_conformance::life_cycle(&hetzner()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn interruptions_converge() -> Result<()> {
    talos_cloud_conformance::interruptions_converge(&hetzner()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn later_stages_survive_interruption() -> Result<()> {
    let _turn = KUBERNETES.acquire().await?;
    talos_cloud_conformance::later_stages_survive_interruption(&hetzner()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_api_has_its_own_list() -> Result<()> {
    talos_cloud_conformance::each_api_has_its_own_list(&hetzner()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_share_one_image() -> Result<()> {
    talos_cloud_conformance::clusters_share_one_image(&hetzner(), "/create_image").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_that_no_list_shows_yet_is_not_built_again() -> Result<()> {
    let lab = Lab::start(&hetzner()).await?;
    lab.sandbox.hetzner().set_options(Options { list_lag: Duration::from_hours(1), ..Options::INSTANT });
    for name in ["a", "b"] {
        talos_cloud_conformance::up(&lab.cluster(name, &lab.size(name, 1))?, Stage::Infrastructure).await?;
    }
    assert_eq!(lab.sandbox.hetzner().rescue_commands().len(), 1);
    Ok(())
}
