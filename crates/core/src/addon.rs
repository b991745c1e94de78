use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Handle, Secret};

/// A Helm release, and the Secrets that must exist before it.
#[derive(Clone, Debug)]
pub struct Addon {
    pub release: String,
    pub namespace: String,
    pub chart: Chart,
    /// Helm stores values where they can be read, so they hold no secrets.
    pub values: serde_json::Value,
    pub secrets: Vec<KubeSecret>,
    /// Further Secrets by name, whose data depends on resources of this run.
    pub late_secrets: Vec<(String, Handle<BTreeMap<String, Secret>>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chart {
    Published {
        repository: String,
        name: String,
        version: String,
    },
    /// A folder or an archive.
    Local(PathBuf),
    /// One that is part of the program, as each file's path and text. `Chart.yaml` is made from the name and version.
    Embedded {
        name: &'static str,
        version: &'static str,
        files: &'static [(&'static str, &'static str)],
    },
}

/// A Kubernetes Secret in its add-on's namespace.
#[derive(Clone, Debug)]
pub struct KubeSecret {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub data: BTreeMap<String, Secret>,
}
