//! The conformance suite, and the custom CLI.
#![cfg(test)]

use std::path::Path;
use std::process::{Command, Output};

use anyhow::Result;
use serde_json::{Value, json};
use talos_cloud_acme::{Acme, emulator};
use talos_cloud_conformance::{Act, DayTwo, Kills, Lab, Machines, Subject, up};
use talos_cloud_sandbox::{Rehearsal, Sandbox};
use talos_cloud_sdk::provider::http::reqwest;
use talos_cloud_sdk::{Definition, Stage};

fn acme() -> Subject {
    let mut subject = Subject::new(Acme, Machines::Made(["small", "large"]));
    subject.emulator = Some(emulator::start);
    subject.add_strangers = |sandbox| Box::pin(add_strangers(sandbox));
    subject
}

async fn add_strangers(sandbox: &Sandbox) -> Result<()> {
    let variables = sandbox.variables(None)?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let create = async |path: &str, body: Value| -> Result<Value> {
        let request = client.post(format!("{}/{path}", variables["ACME_ENDPOINT"]));
        Ok(request.bearer_auth(&variables["ACME_TOKEN"]).json(&body).send().await?.error_for_status()?.json().await?)
    };
    let labels = json!({"cluster": "lab"});
    let network =
        create("networks", json!({"name": "lab-old", "labels": labels, "zone": "north", "rules": []})).await?;
    let server = json!({
        "name": "lab-cp-9", "labels": labels, "size": "small", "image": "debian",
        "network": network["id"], "private": "10.0.0.3", "balanced": false,
    });
    create("servers", server).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn life_cycle() -> Result<()> {
    talos_cloud_conformance::life_cycle(&acme()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn interruptions_converge() -> Result<()> {
    talos_cloud_conformance::interruptions_converge(&acme()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_api_has_its_own_list() -> Result<()> {
    talos_cloud_conformance::each_api_has_its_own_list(&acme()).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it takes a minute; run it with --ignored"]
async fn later_stages_survive_interruption() -> Result<()> {
    talos_cloud_conformance::later_stages_survive_interruption(&acme()).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it takes a minute; run it with --ignored"]
async fn machines_come_and_go() -> Result<()> {
    let mut cluster = DayTwo::start(&acme(), Kills::Never).await?;
    for act in Act::MACHINES {
        cluster.play(*act).await?;
    }
    cluster.end().await
}

#[tokio::test(flavor = "multi_thread")]
async fn another_zone_is_refused() -> Result<()> {
    let lab = Lab::start(&acme()).await?;
    up(&lab.cluster("lab", &lab.size("lab", 1))?, Stage::Infrastructure).await?;
    let moved = lab.cluster("lab", &(lab.size("lab", 1) + "acme: {zone: south}"))?;
    let error = up(&moved, Stage::Infrastructure).await.unwrap_err();
    assert_eq!(error.message(), "network lab: it cannot move to another zone");
    Ok(())
}

#[tokio::test]
async fn a_sandbox_without_the_emulator_refuses_to_rehearse() -> Result<()> {
    let definition = Definition::builder("lab", "acme").build(&acme().registry)?;
    let error = Rehearsal::start().await?.cluster(definition.clone()).err().unwrap();
    assert!(error.message().contains("no emulator for the provider `acme`"), "{error}");
    let rehearsal = Rehearsal::start_with(&[emulator::start]).await?;
    assert_eq!(rehearsal.cluster(definition)?.status().await?.nodes.len(), 3);
    Ok(())
}

/// Its sandbox ends when the folder is deleted.
#[test]
fn the_custom_cli_rehearses_its_starter_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let inventory = || serde_json::from_slice::<Vec<Value>>(&cli(folder.path(), "sandbox inventory -o json").stdout);
    cli(folder.path(), "up --provider acme --sandbox --yes --until infrastructure");
    let kinds: Vec<_> = inventory()?.iter().map(|item| item["kind"].clone()).collect();
    assert_eq!(kinds, ["network", "server", "server", "server", "server", "server", "server"]);
    cli(folder.path(), "down --sandbox --yes");
    assert_eq!(inventory()?.len(), 0);
    cli(folder.path(), "sandbox stop");
    Ok(())
}

#[track_caller]
fn cli(folder: &Path, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_talos-cloud-acme"));
    let output =
        command.args(line.split(' ')).current_dir(folder).env_remove("TALOS_CLOUD_SANDBOX_DIR").output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    output
}
