//! A Helm repository of stand-in charts: the real charts' names, labels and main values, and little else.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::StatusCode;
use serde_json::{Value, json};

use crate::fleet::lock;

/// The routes of the Helm repository. [`Nodes`](crate::Nodes) serves them by itself.
pub fn repository() -> Router {
    Shelf::default().routes()
}

/// The further charts and versions that cluster files have named, so that any file can be rehearsed.
#[derive(Clone, Default)]
pub(crate) struct Shelf(Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>);

impl Shelf {
    pub fn routes(&self) -> Router {
        let router = Router::new().route("/index.yaml", get(index)).route("/{name}/{version}/{_}", get(archive));
        router.route("/manifests/{*url}", get(manifest)).with_state(self.clone())
    }

    /// `addons` is that key of a cluster file.
    pub fn stock(&self, addons: &Value) {
        let mut shelf = lock(&self.0);
        for (release, entry) in addons["charts"].as_object().into_iter().flatten() {
            let name = entry["name"].as_str().unwrap_or(release);
            shelf.entry(name.to_owned()).or_default().extend(entry["version"].as_str().map(str::to_owned));
        }
        for version in addons.as_object().into_iter().flatten().filter_map(|(_, entry)| entry["version"].as_str()) {
            for chart in CHARTS {
                shelf.entry(chart.name.to_owned()).or_default().insert(version.trim_start_matches('v').to_owned());
            }
        }
    }

    fn versions(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut all = lock(&self.0).clone();
        CHARTS.iter().for_each(|chart| all.entry(chart.name.to_owned()).or_default().extend((chart.versions)()));
        all
    }
}

struct Chart {
    name: &'static str,
    versions: fn() -> Vec<String>,
    app_version: fn(&str) -> String,
    files: &'static [(&'static str, &'static str)],
}

macro_rules! files {
    ($chart:literal: $($path:literal),+) => {
        &[$(($path, include_str!(concat!("../charts/", $chart, "/", $path)))),+]
    };
}

const CHARTS: &[Chart] = &[
    Chart {
        name: "argo-cd",
        versions: argo_cd_versions,
        app_version: |version| if version.starts_with("7.") { "v2.13.3" } else { "v3.4.4" }.to_owned(),
        files: files!("argo-cd": "values.yaml", "templates/_helpers.tpl", "templates/crds.yaml",
            "templates/redis-secret-init.yaml", "templates/services.yaml", "templates/workloads.yaml"),
    },
    Chart {
        name: "azuredisk-csi-driver",
        versions: || vec!["1.34.5".to_owned()],
        app_version: |version| format!("v{version}"),
        files: files!("azuredisk-csi-driver": "values.yaml", "templates/workloads.yaml"),
    },
    Chart {
        name: "cilium",
        versions: || vec!["1.20.0".to_owned()],
        app_version: |version| format!("v{version}"),
        files: files!("cilium": "values.yaml", "templates/config.yaml", "templates/workloads.yaml"),
    },
    Chart {
        name: "cloud-provider-azure",
        versions: || vec!["1.36.0".to_owned()],
        app_version: |version| format!("v{version}"),
        files: files!("cloud-provider-azure": "values.yaml", "templates/workloads.yaml"),
    },
    Chart {
        name: "cluster-autoscaler",
        versions: || vec!["9.59.0".to_owned()],
        app_version: |_| "1.35.0".to_owned(),
        files: files!("cluster-autoscaler": "values.yaml", "templates/deployment.yaml"),
    },
    Chart {
        name: "hcloud-cloud-controller-manager",
        versions: || vec!["1.35.0".to_owned()],
        app_version: |version| format!("v{version}"),
        files: files!("hcloud-cloud-controller-manager": "values.yaml", "templates/deployment.yaml"),
    },
    Chart {
        name: "hcloud-csi",
        versions: || vec!["2.22.1".to_owned()],
        app_version: |version| format!("v{version}"),
        files: files!("hcloud-csi": "values.yaml", "templates/workloads.yaml"),
    },
    Chart {
        name: "prometheus-operator-crds",
        versions: || vec!["29.0.0".to_owned()],
        app_version: |_| "v0.91.0".to_owned(),
        files: files!("prometheus-operator-crds": "templates/crds.yaml"),
    },
    Chart {
        name: "talos-cloud-controller-manager",
        versions: || vec!["0.5.4".to_owned()],
        app_version: |_| "v1.12.0".to_owned(),
        files: files!("talos-cloud-controller-manager": "values.yaml", "templates/workload.yaml"),
    },
];

/// Stands in for every other chart, with a ConfigMap of its values.
const ANY: Chart =
    Chart { name: "", versions: Vec::new, app_version: str::to_owned, files: files!("any": "templates/values.yaml") };

/// Far more versions than were ever released, so that whichever one a file pins can be rehearsed.
fn argo_cd_versions() -> Vec<String> {
    let minors = (7..=11).flat_map(|major| (0..10).map(move |minor| (major, minor)));
    minors.flat_map(|(major, minor)| (0..30).map(move |patch| format!("{major}.{minor}.{patch}"))).collect()
}

/// JSON is YAML too, and Helm reads it much faster.
async fn index(State(shelf): State<Shelf>) -> String {
    let entries = shelf.versions().into_iter().map(|(name, versions)| {
        let entry = |version: String| {
            let url = format!("{name}/{version}/{name}-{version}.tgz");
            json!({"apiVersion": "v2", "name": name, "version": version, "urls": [url]})
        };
        let entries: Value = versions.into_iter().map(entry).collect();
        (name, entries)
    });
    json!({"apiVersion": "v1", "entries": entries.collect::<Value>()}).to_string()
}

async fn archive(
    State(shelf): State<Shelf>,
    Path((name, version, _)): Path<(String, String, String)>,
) -> Result<Vec<u8>, StatusCode> {
    shelf.versions().get(&name).filter(|versions| versions.contains(&version)).ok_or(StatusCode::NOT_FOUND)?;
    let chart = CHARTS.iter().find(|chart| chart.name == name).unwrap_or(&ANY);
    chart.pack(&name, &version).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// Stands in for whatever is at a URL.
async fn manifest(Path(url): Path<String>) -> String {
    let name = format!("stand-in-{:.8}", hex::encode(digest(&SHA256, url.as_bytes())));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"url": url}}).to_string()
}

impl Chart {
    fn pack(&self, name: &str, version: &str) -> io::Result<Vec<u8>> {
        let description = json!({
            "apiVersion": "v2",
            "name": name,
            "version": version,
            "appVersion": (self.app_version)(version),
            "description": "The sandbox's stand-in for the chart of this name",
        })
        .to_string();
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, text) in [("Chart.yaml", description.as_str())].iter().chain(self.files) {
            let mut header = tar::Header::new_ustar();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("{name}/{path}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()
    }
}
