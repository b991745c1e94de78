//! The add-ons that a cluster has from before its adoption, and that must not be installed over.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use talos_cloud_core::{BuiltIn, Chart, KubeSecret, Result, Stage};
use talos_cloud_kube::{Installed, Kubernetes, Release, Standing};

use super::Errand;
use super::addons::ARGO_CD;
use crate::Cluster;
use crate::addons::Content;

impl Cluster {
    /// The names of the add-ons to leave alone for good, and the digests of what Argo CD has in its own way.
    pub(crate) async fn running_addons(
        &self,
        kubernetes: &Kubernetes,
        releases: &[Installed],
        knows_repository: bool,
    ) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
        let (run, _) = Box::pin(self.prepare(Stage::Infrastructure, Errand::default())).await?;
        let (mut left_alone, mut settled) = (BTreeSet::new(), BTreeSet::new());
        for item in run.addons.until(Stage::ArgoCd) {
            let runs = match &item.content {
                Content::Release(release) if item.name == ARGO_CD => {
                    settled.insert(release.digest().to_owned());
                    settled.extend(release.addon.secrets.iter().filter(|_| knows_repository).map(secret_digest));
                    false
                }
                _ if run.tasks(Some(kubernetes), item, &run.round.values).await?.is_empty() => false,
                Content::Release(release) => is_anothers(kubernetes, release, releases).await?,
                Content::Manifests(manifests) => {
                    let objects = manifests.objects(&self.environment).await?;
                    kubernetes.has_objects(objects, &manifests.namespace).await.unwrap_or(false)
                }
            };
            left_alone.extend(runs.then(|| item.name.clone()));
        }
        Ok((left_alone, settled))
    }
}

/// Whether something does the release's job, however it was installed and whatever it is called.
async fn is_anothers(kubernetes: &Kubernetes, release: &Release, releases: &[Installed]) -> Result<bool> {
    let addon = &release.addon;
    match kubernetes.standing(release).await? {
        Standing::Inherited | Standing::HandedOver => return Ok(true),
        Standing::Absent => {}
        Standing::Unfinished | Standing::Outdated | Standing::Current => return Ok(false),
    }
    let has_effect = match addon.part_of {
        Some(BuiltIn::Cilium) => kubernetes.nodes().await?.values().any(|node| node.not_ready.is_none()),
        Some(BuiltIn::CloudController) => kubernetes.nodes().await?.values().any(|node| node.provider_id.is_some()),
        Some(BuiltIn::PrometheusCrds) => kubernetes.has_definition("servicemonitors.monitoring.coreos.com").await?,
        _ => false,
    };
    let has_its_chart =
        |other: &Installed| matches!(&addon.chart, Chart::Published { name, .. } if name == other.chart());
    Ok(has_effect
        || addon.part_of.is_some() && releases.iter().any(has_its_chart)
        || kubernetes.has_workloads(&addon.namespace, &addon.release).await?)
}

pub(super) fn secret_digest(secret: &KubeSecret) -> String {
    let data: Vec<_> = secret.data.iter().map(|(key, value)| [key, value.expose()]).collect();
    hex::encode(digest(&SHA256, json!([secret.name, data]).to_string().as_bytes()))
}
