//! The ways to log in. The provider's own tests have managed identity, with no network under it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use talos_cloud_conformance::Lab;
use talos_cloud_sdk::{Cluster, Definition, Environment, ErrorClass, Stage};

use crate::{ONE_NODE, azure};

/// An empty value unsets a variable.
fn cluster(lab: &Lab, changes: &[(&str, &str)]) -> Result<Cluster> {
    cluster_in(&Environment::default(), lab, changes)
}

fn cluster_in(shared: &Environment, lab: &Lab, changes: &[(&str, &str)]) -> Result<Cluster> {
    lab.cluster("lab", ONE_NODE)?;
    let mut variables: BTreeMap<_, _> = lab.sandbox.variables(None)?;
    variables.extend(changes.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    let mut environment = shared.with_variables(variables);
    environment.pace = lab.environment.pace;
    Ok(Cluster::new(Definition::load(lab.path("lab.yaml"), &azure().registry, None)?, environment))
}

#[tokio::test(flavor = "multi_thread")]
async fn workload_identity_and_the_cli_log_in_and_a_rejected_token_is_renewed() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let (emulator, folder) = (lab.sandbox.azure(), lab.path("").display().to_string());
    std::fs::write(lab.path("token"), emulator.federated_token())?;
    let file = format!("{folder}token");
    cluster(&lab, &[("AZURE_CLIENT_SECRET", ""), ("AZURE_FEDERATED_TOKEN_FILE", &file)])?.status().await?;

    let script = format!(
        r#"#!/bin/sh
token=stale; [ -e {folder}calls ] && token={}
echo "$*" >> {folder}calls
echo '{{"accessToken": "'$token'", "expires_on": 4102444800, "tokenType": "Bearer"}}'"#,
        emulator.token()
    );
    std::fs::write(lab.path("az"), script)?;
    std::fs::set_permissions(lab.path("az"), PermissionsExt::from_mode(0o700))?;
    cluster(&lab, &[("AZURE_CLIENT_SECRET", ""), ("PATH", &folder)])?.status().await?;
    let (endpoint, subscription) = (emulator.endpoint(), emulator.subscription());
    let call = format!("account get-access-token -o json --scope {endpoint}/.default --subscription {subscription}\n");
    assert_eq!(std::fs::read_to_string(lab.path("calls"))?, call.repeat(2));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_share_the_clis_token_only_within_a_subscription() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let (emulator, folder) = (lab.sandbox.azure(), lab.path("").display().to_string());
    let script = format!(
        r#"#!/bin/sh
echo "$*" >> {folder}calls
echo '{{"accessToken": "{}", "expires_on": 4102444800, "tokenType": "Bearer"}}'"#,
        emulator.token()
    );
    std::fs::write(lab.path("az"), script)?;
    std::fs::set_permissions(lab.path("az"), PermissionsExt::from_mode(0o700))?;

    let (ours, other) = (emulator.subscription().to_string(), "99999999-9999-9999-9999-999999999999");
    let shared = Environment::default();
    for subscription in [ours.as_str(), &ours, other] {
        let changes = [("AZURE_CLIENT_SECRET", ""), ("PATH", &folder), ("AZURE_SUBSCRIPTION_ID", subscription)];
        let status = cluster_in(&shared, &lab, &changes)?.status().await;
        assert_eq!(status.is_ok(), subscription == ours, "{status:?}");
    }
    let calls = std::fs::read_to_string(lab.path("calls"))?;
    let asked_for: Vec<_> = calls.lines().filter_map(|call| call.rsplit(' ').next()).collect();
    assert_eq!(asked_for, [ours.as_str(), other]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_credentials_are_named_and_not_repeated() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let (folder, unknown) = (lab.path("").display().to_string(), "99999999-9999-9999-9999-999999999999");
    for (changes, words) in [
        (&[("AZURE_CLIENT_SECRET", "hunter2")][..], "AADSTS7000215"),
        (&[("AZURE_TENANT_ID", unknown)], "cannot log in to Azure with a client secret"),
        (&[("AZURE_CLIENT_ID", "")], "AZURE_CLIENT_ID is not set"),
        (&[("AZURE_SUBSCRIPTION_ID", unknown)], "cannot see the subscription"),
        (&[("AZURE_SUBSCRIPTION_ID", "hunter2")], "given by its id"),
        (&[("AZURE_CLIENT_SECRET", ""), ("AZURE_FEDERATED_TOKEN_FILE", &format!("{folder}none"))], "workload identity"),
        (&[("AZURE_CLIENT_SECRET", ""), ("PATH", &folder)], "not found on PATH"),
    ] {
        let error = cluster(&lab, changes)?.plan(Stage::Infrastructure).await.unwrap_err();
        assert!(error.class() == ErrorClass::Input && error.message().contains(words), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    Ok(())
}
