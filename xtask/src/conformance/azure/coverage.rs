//! Which of the models' operations the emulator has, found by asking it for each.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::Value;
use talos_cloud_emulator_azure::Options;

use super::{Emulator, Models};

pub async fn emulated(models: &Models) -> Result<BTreeSet<&str>> {
    let emulator = Emulator::start(Options::INSTANT, |_| Ok(())).await?;
    let (azure, client) = (&emulator.azure, reqwest::Client::builder().no_proxy().build()?);
    let mut emulated = BTreeSet::new();
    for operation in models.operations() {
        let [method, version] = ["method", "apiVersion"].map(|key| operation.text(key).unwrap_or_default());
        let url = format!("{}{}?api-version={version}", azure.endpoint(), operation.example(azure.subscription()));
        let reply = client.request(method.parse()?, url).bearer_auth(azure.token()).send().await;
        let body = reply.with_context(|| operation.name.clone())?.bytes().await?;
        if serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"]["code"] != "NotEmulated" {
            emulated.insert(operation.name.as_str());
        }
    }
    Ok(emulated)
}
