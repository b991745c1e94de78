//! What needs no sandbox: the block, the configs, and what a broken host is told.
#![cfg(test)]

mod configs;
mod hosts;
mod input;

use talos_cloud_libvirt::Libvirt;
use talos_cloud_sdk::{Cluster, Definition, Environment, Error, Registry, Result};
use tempfile::TempDir;

/// A folder for a cluster file, whose fourth line starts the keys.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn definition(&self, name: &str, keys: &str) -> Result<Definition> {
        let file = self.0.path().join("talos-cloud.yaml");
        std::fs::write(&file, format!("apiVersion: talos-cloud/v1\nname: {name}\nprovider: libvirt\n{keys}")).unwrap();
        Definition::load(&file, &Registry::default().with(Libvirt), None)
    }

    fn cluster(&self, keys: &str, environment: Environment) -> Result<Cluster> {
        Ok(Cluster::new(self.definition("lab", keys)?, environment))
    }
}

#[track_caller]
fn assert_says(error: &Error, words: &[&str]) {
    let said: String = error.problems().map(|it| format!("{it}\n{}\n", it.hint().unwrap_or_default())).collect();
    assert!(words.iter().all(|word| said.contains(word)), "expected {words:?} in:\n{said}");
}
