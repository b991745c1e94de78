//! A Helm repository of stand-in charts: the real charts' names, labels and main values, and little else.

use std::io;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::StatusCode;
use serde_json::{Value, json};

/// The routes of the Helm repository. [`Nodes`](crate::Nodes) serves them by itself.
pub fn repository() -> Router {
    Router::new().route("/index.yaml", get(async || index().to_string())).route("/{name}/{version}/{_}", get(archive))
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
];

/// Far more versions than were ever released, so that whichever one a file pins can be rehearsed.
fn argo_cd_versions() -> Vec<String> {
    let minors = (7..=11).flat_map(|major| (0..10).map(move |minor| (major, minor)));
    minors.flat_map(|(major, minor)| (0..30).map(move |patch| format!("{major}.{minor}.{patch}"))).collect()
}

/// JSON is YAML too, and Helm reads it much faster.
fn index() -> Value {
    let entries = CHARTS.iter().map(|chart| {
        let name = chart.name;
        let entry = |version: String| {
            let url = format!("{name}/{version}/{name}-{version}.tgz");
            json!({"apiVersion": "v2", "name": name, "version": version, "urls": [url]})
        };
        (name, (chart.versions)().into_iter().map(entry).collect::<Value>())
    });
    json!({"apiVersion": "v1", "entries": entries.collect::<Value>()})
}

async fn archive(Path((name, version, _)): Path<(String, String, String)>) -> Result<Vec<u8>, StatusCode> {
    let chart = CHARTS.iter().find(|chart| chart.name == name && (chart.versions)().contains(&version));
    chart.ok_or(StatusCode::NOT_FOUND)?.pack(&version).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

impl Chart {
    fn pack(&self, version: &str) -> io::Result<Vec<u8>> {
        let description = json!({
            "apiVersion": "v2",
            "name": self.name,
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
            archive.append_data(&mut header, format!("{}/{path}", self.name), text.as_bytes())?;
        }
        archive.into_inner()?.finish()
    }
}
