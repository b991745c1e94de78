use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Handle, Secret};

/// A Helm release, and the Secrets that must exist before it.
#[derive(Clone, Debug)]
pub struct Addon {
    /// The entry under `addons` that governs it. Its `version`, `chart` and `values` go to the first release of several.
    pub part_of: Option<BuiltIn>,
    pub release: String,
    pub namespace: String,
    pub chart: Chart,
    /// Helm stores values where they can be read, so they hold no secrets.
    pub values: Value,
    pub secrets: Vec<KubeSecret>,
    /// Further Secrets by name, whose data depends on resources of this run.
    pub late_secrets: Vec<(String, Handle<BTreeMap<String, Secret>>)>,
}

impl Addon {
    /// A release with no Secrets, which no built-in entry governs.
    pub fn new(release: &str, namespace: &str, chart: Chart, values: Value) -> Self {
        let (release, namespace) = (release.to_owned(), namespace.to_owned());
        Self { part_of: None, release, namespace, chart, values, secrets: Vec::new(), late_secrets: Vec::new() }
    }

    /// A built-in add-on's release in `kube-system`, named after its published chart.
    pub fn published(part_of: BuiltIn, repository: &str, name: &str, version: &str, values: Value) -> Self {
        let chart = Chart::Published { repository: repository.into(), name: name.into(), version: version.into() };
        Self { part_of: Some(part_of), ..Self::new(name, "kube-system", chart, values) }
    }

    /// Merges as Helm does. A null stays, since it tells Helm to drop the chart's default.
    pub fn merge_values(&mut self, over: Value) {
        merge(&mut self.values, over);
    }
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// The add-ons that have a key of their own under `addons`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuiltIn {
    PrometheusCrds,
    Cilium,
    CloudController,
    CertificateApprover,
    Csi,
    Autoscaler,
}

impl BuiltIn {
    pub fn key(self) -> &'static str {
        match self {
            Self::PrometheusCrds => "prometheusCrds",
            Self::Cilium => "cilium",
            Self::CloudController => "cloudController",
            Self::CertificateApprover => "certificateApprover",
            Self::Csi => "csi",
            Self::Autoscaler => "autoscaler",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chart {
    Published {
        /// An `https://` or `oci://` URL.
        repository: String,
        name: String,
        version: String,
    },
    /// A folder or an archive.
    Local(PathBuf),
    /// One that is part of the program, as each file's path and text. `Chart.yaml` is made from the name and version.
    Embedded { name: &'static str, version: &'static str, files: &'static [(&'static str, &'static str)] },
}

/// A Kubernetes Secret in its add-on's namespace.
#[derive(Clone, Debug)]
pub struct KubeSecret {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub data: BTreeMap<String, Secret>,
}
