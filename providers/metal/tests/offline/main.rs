//! What follows from the file alone: its mistakes, and the configs that it gives.
#![cfg(test)]

mod configs;
mod mistakes;

use std::path::Path;

use talos_cloud_metal::Metal;
use talos_cloud_sdk::{Cluster, Definition, Environment, Registry, Result};

const HEAD: &str = "{apiVersion: talos-cloud/v1, name: lab, provider: metal,\n";
const CP: &str = "{name: a, ip: 192.0.2.11, role: controlplane}";

fn registry() -> Registry {
    Registry::default().with(Metal)
}

/// `keys` continue a flow mapping, from line 2.
fn cluster(keys: &str) -> Result<Cluster> {
    load_text(&format!("{HEAD}{keys}}}"))
}

fn load_text(text: &str) -> Result<Cluster> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("lab.yaml");
    std::fs::write(&file, text).unwrap();
    load(&file)
}

fn load(file: &Path) -> Result<Cluster> {
    Ok(Cluster::new(Definition::load(file, &registry(), None)?, Environment::default()))
}
