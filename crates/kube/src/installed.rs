//! What others have put into the cluster.

use std::io::{BufReader, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ListParams};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talos_cloud_core::Result;

use crate::list::list;
use crate::{Kubernetes, classify};

const MAX_RECORD_BYTES: u64 = 64 << 20;

/// A Helm release, from Helm's own record. Its values may hold secrets.
#[derive(Deserialize)]
pub struct Installed {
    pub name: String,
    pub namespace: String,
    chart: Chart,
    /// Those that it was given, without the chart's defaults.
    #[serde(rename = "config")]
    pub values: Option<Map<String, Value>>,
    apply_method: Option<String>,
}

#[derive(Deserialize)]
struct Chart {
    metadata: ChartName,
}

#[derive(Deserialize)]
struct ChartName {
    name: String,
    version: String,
}

impl Installed {
    pub fn chart(&self) -> &str {
        &self.chart.metadata.name
    }

    pub fn version(&self) -> &str {
        &self.chart.metadata.version
    }

    /// Helm 3 knows no other way than the client's, and Helm 4 keeps to that of the last revision.
    pub(crate) fn is_applied_server_side(&self) -> bool {
        self.apply_method.as_deref() == Some("ssa")
    }

    pub(crate) fn decode(record: Secret) -> Option<Self> {
        let packed = STANDARD.decode(&record.data?.get("release")?.0).ok()?;
        serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]).take(MAX_RECORD_BYTES))).ok()
    }
}

impl Kubernetes {
    /// The deployed Helm releases of every namespace.
    pub async fn installed(&self) -> Result<Vec<Installed>> {
        let deployed = ListParams::default().labels("owner=helm,status=deployed");
        list(Api::all(self.client.clone()), deployed, Installed::decode).await.map_err(classify)
    }

    /// Whether each of them exists. `namespace` is for those that name none.
    pub async fn has_objects(&self, objects: &[Value], namespace: &str) -> Result<bool> {
        // The kinds of the others may not be served unless the definitions exist.
        for object in crate::objects::in_order(objects) {
            let (api, name, _) = self.locate(object, namespace).await?;
            if api.get_metadata_opt(&name).await.map_err(classify)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `name` is the plural and the group, such as `applications.argoproj.io`.
    pub async fn has_definition(&self, name: &str) -> Result<bool> {
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        });
        self.has_objects(&[definition], "").await
    }

    /// Whether the Argo CD in that namespace has a Secret for the repository.
    pub async fn has_repository(&self, namespace: &str, url: &str) -> Result<bool> {
        let of_repositories = ListParams::default().labels("argocd.argoproj.io/secret-type=repository");
        let secrets = self.secrets(namespace).list(&of_repositories).await.map_err(classify)?;
        Ok(secrets.iter().filter_map(|secret| secret.data.as_ref()?.get("url")).any(|own| own.0 == url.as_bytes()))
    }
}
