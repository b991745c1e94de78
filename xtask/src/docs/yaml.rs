//! YAML goes through the real `validate`, as it is written, with whatever keys a whole file needs besides.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use talos_cloud_core::yaml::{self, Node};

use super::folder::Folder;
use crate::program::CLUSTER_FILE;

/// The least that each provider's block must hold.
const PROVIDERS: [(&str, &str); 5] = [
    ("hetzner", "{}"),
    ("oci", "{}"),
    ("azure", "{region: uksouth}"),
    ("libvirt", "{}"),
    ("metal", "{nodes: [{name: cp-1, ip: 192.0.2.11, role: controlplane}]}"),
];
const FLEET: [(&str, &str); 4] = [
    ("apiVersion", "talos-cloud/v1"),
    ("base", CLUSTER_FILE),
    (
        "clusters",
        "{uk: {provider: azure, endpoint: {host: api.example.com}, \
         azure: {region: uksouth, regions: {uksouth: {}, ukwest: {controlPlane: {count: 0}}}}}}",
    ),
    ("waves", "[]"),
];

pub async fn check(text: &str, page: &Path, program: &Path) -> Result<String> {
    let documents = yaml::parse("the block", text)?;
    let top = documents.first().context("it is empty")?;
    let has = |keys: &[&str]| keys.iter().any(|key| top.get(key).is_some());
    let entries = top.entries();
    ensure!(!entries.is_empty(), "it is no mapping");
    if entries.iter().all(|entry| entry.key.text.contains('/') && entry.value.text().is_some()) {
        return Ok("Kubernetes annotations, parsed".to_owned());
    }

    let folder = Folder::new(program)?;
    let (kind, file) = if has(&["base", "clusters", "waves"]) {
        folder.furnish_cluster()?;
        ("fleet", completed(text, top, &FLEET))
    } else if has(&["machine", "cluster", "kind"]) {
        folder.write("patch.yaml", text)?;
        let head = "apiVersion: talos-cloud/v1\nname: lab\nprovider: hetzner";
        ("patch", format!("{head}\ncontrolPlane: {{patches: [patch.yaml]}}\n"))
    } else {
        let (provider, block) = provider(top, page);
        let needed = [("apiVersion", "talos-cloud/v1"), ("name", "lab"), ("provider", provider), (provider, block)];
        ("cluster", completed(text, top, &needed))
    };
    folder.write("example.yaml", &file)?;
    folder.run(&["validate", "--file", "example.yaml"]).await?;
    Ok(format!("a {kind}, validated"))
}

/// The one that the example names, or has a block for, or that its page is about.
fn provider(top: &Node, page: &Path) -> (&'static str, &'static str) {
    let named = |name: Option<&str>| PROVIDERS.into_iter().find(|(provider, _)| Some(*provider) == name);
    named(top.get("provider").and_then(Node::text))
        .or_else(|| PROVIDERS.into_iter().find(|(provider, _)| top.get(provider).is_some()))
        .or_else(|| named(page.file_stem()?.to_str()))
        .unwrap_or(PROVIDERS[0])
}

/// The additions come last, so that an error's line is the block's.
fn completed(text: &str, top: &Node, needed: &[(&str, &str)]) -> String {
    let missing = needed.iter().filter(|(key, _)| top.get(key).is_none());
    missing.fold(text.to_owned(), |file, (key, value)| format!("{file}{key}: {value}\n"))
}
