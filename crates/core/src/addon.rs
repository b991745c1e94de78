use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Handle, Secret};

/// A Helm release, and the Secrets that must exist before it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Addon {
    /// The entry under `addons` that governs it. Its `version`, `chart` and `values` go to the first release of several.
    pub part_of: Option<BuiltIn>,
    /// The release's name.
    pub release: String,
    /// It is made if it is missing.
    pub namespace: String,
    /// What is installed.
    pub chart: Chart,
    /// Helm stores values where they can be read, so they hold no secrets.
    pub values: Value,
    /// Those whose data is known already.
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
        let chart = Chart::published(repository, name, version);
        Self { part_of: Some(part_of), ..Self::new(name, "kube-system", chart, values) }
    }

    /// Merges as Helm does. A null stays, since it tells Helm to drop the chart's default.
    #[doc(hidden)]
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
    /// The Prometheus operator's resource definitions.
    PrometheusCrds,
    /// The CNI, in place of Flannel and kube-proxy.
    Cilium,
    /// The cloud's controller manager.
    CloudController,
    /// Approves kubelets' serving certificates.
    CertificateApprover,
    /// The cloud's volume driver.
    Csi,
    /// The cluster autoscaler.
    Autoscaler,
}

impl BuiltIn {
    /// Its key under `addons`.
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

/// Where a Helm chart comes from. It is made by its functions, and never matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chart {
    #[doc(hidden)]
    Published {
        /// An `https://` or `oci://` URL.
        repository: String,
        name: String,
        version: String,
    },
    /// A folder or an archive.
    #[doc(hidden)]
    Local(PathBuf),
    #[doc(hidden)]
    Embedded { name: &'static str, version: &'static str, files: &'static [(&'static str, &'static str)] },
}

impl Chart {
    /// One in a repository, whose URL starts with `https://` or `oci://`.
    pub fn published(repository: &str, name: &str, version: &str) -> Self {
        Self::Published { repository: repository.into(), name: name.into(), version: version.into() }
    }

    /// One that is part of the program, as each file's path and text. `Chart.yaml` is made from the name and version.
    pub fn embedded(name: &'static str, version: &'static str, files: &'static [(&'static str, &'static str)]) -> Self {
        Self::Embedded { name, version, files }
    }
}

/// A Kubernetes Secret in its add-on's namespace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KubeSecret {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its values by key, not encoded.
    pub data: BTreeMap<String, Secret>,
}

impl KubeSecret {
    /// One with no labels.
    pub fn new(name: impl Into<String>, data: BTreeMap<String, Secret>) -> Self {
        Self { name: name.into(), labels: BTreeMap::new(), data }
    }
}
