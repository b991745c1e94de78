//! Where a Helm release stands, read from the labels of Helm's own records.

use aws_lc_rs::digest::{Context, SHA256};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use serde_json::json;
use talos_cloud_core::{Addon, BuiltIn, Chart, Error, Result, Values};

use crate::{Installed, Kubernetes, argocd, classify};

/// The release label that says which chart and values we installed.
pub(crate) const DIGEST_LABEL: &str = "talos-cloud/digest";

/// An add-on with the digest of its chart and values.
#[derive(Clone, Debug)]
pub struct Release {
    pub addon: Addon,
    pub(crate) digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Absent,
    /// The first install failed or was cut off.
    Unfinished,
    /// Installed from another chart or other values, or its last upgrade did not end.
    Outdated,
    /// Somebody else has installed it with Helm, and we have never upgraded it.
    Inherited,
    Current,
    /// Argo CD manages it, so it is no longer ours to change.
    HandedOver,
}

struct Record {
    secret: String,
    status: String,
    /// This revision or an earlier one.
    has_ever_run: bool,
    digest: Option<String>,
}

impl Release {
    pub fn new(mut addon: Addon) -> Result<Self> {
        addon.values.sort_all_objects();
        let mut digest = Context::new(&SHA256);
        digest.update(addon.values.to_string().as_bytes());
        match &addon.chart {
            Chart::Published { name, version, .. } => digest.update(format!("{name} {version}").as_bytes()),
            Chart::Embedded { name, version, files } => {
                digest.update(json!([name, version, files]).to_string().as_bytes())
            }
            Chart::Local(path) => {
                let unreadable = |cause| Error::input(format!("cannot read the chart {}: {cause}", path.display()));
                for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
                    let entry = entry.map_err(|cause| unreadable(std::io::Error::from(cause)))?;
                    if entry.file_type().is_file() {
                        digest.update(entry.path().strip_prefix(path).unwrap_or(path).as_os_str().as_encoded_bytes());
                        digest.update(&std::fs::read(entry.path()).map_err(unreadable)?);
                    }
                }
            }
        }
        // A label's value holds at most 63 characters.
        Ok(Self { addon, digest: hex::encode(digest.finish()).chars().take(32).collect() })
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The autoscaler reads its Secrets only as it starts. With their digest on its pods, a change restarts it.
    pub fn following_secrets(&self, values: &Values) -> Result<Self> {
        if self.addon.part_of != Some(BuiltIn::Autoscaler) {
            return Ok(self.clone());
        }
        let mut digest = Context::new(&SHA256);
        for (_, data) in &self.addon.late_secrets {
            for (key, value) in values.peek(data)?.unwrap_or_default() {
                digest.update(json!([key, value.expose()]).to_string().as_bytes());
            }
        }
        let mut addon = self.addon.clone();
        addon.merge_values(json!({"podAnnotations": {"talos-cloud/secrets": hex::encode(digest.finish())}}));
        Self::new(addon)
    }
}

impl Kubernetes {
    pub async fn standing(&self, release: &Release) -> Result<Standing> {
        let addon = &release.addon;
        let (record, workloads, applications) = futures::try_join!(
            self.last_record(addon),
            self.workloads(&addon.namespace, &addon.release),
            self.applications(),
        )?;
        let tracked = match workloads.is_empty() && record.is_some() {
            true => self.has_managed_crd(addon).await?,
            false => workloads.iter().any(|workload| argocd::manages(&workload.metadata)),
        };
        if tracked || applications.iter().any(|application| application.deploys(addon)) {
            return Ok(Standing::HandedOver);
        }
        Ok(match record {
            None => Standing::Absent,
            Some(record) if !record.has_ever_run => Standing::Unfinished,
            Some(record) if record.status == "deployed" && record.digest.as_ref() == Some(&release.digest) => {
                Standing::Current
            }
            Some(Record { digest: None, .. }) => Standing::Inherited,
            Some(_) => Standing::Outdated,
        })
    }

    async fn has_managed_crd(&self, addon: &Addon) -> Result<bool> {
        let crds =
            Api::<CustomResourceDefinition>::all(self.client.clone()).list_metadata(&ListParams::default()).await;
        let is_its_own =
            |crd: &_| ResourceExt::annotations(crd).get("meta.helm.sh/release-name") == Some(&addon.release);
        Ok(crds.map_err(classify)?.iter().any(|crd| is_its_own(crd) && argocd::manages_crd(&crd.metadata)))
    }

    /// A killed Helm leaves a record that blocks every later install. Its objects are taken over again.
    pub(crate) async fn forget_interrupted_run(&self, addon: &Addon) -> Result<()> {
        let is_stuck = |record: &Record| record.status.starts_with("pending") || record.status == "uninstalling";
        if let Some(record) = self.last_record(addon).await?.filter(is_stuck) {
            self.secrets(&addon.namespace).delete(&record.secret, &DeleteParams::default()).await.map_err(classify)?;
        }
        Ok(())
    }

    /// Whether Helm 4 will apply the release's next revision server-side.
    pub(crate) async fn applies_server_side(&self, addon: &Addon) -> Result<bool> {
        let Some(record) = self.last_record(addon).await? else { return Ok(true) };
        let secret = self.secrets(&addon.namespace).get(&record.secret).await.map_err(classify)?;
        Ok(Installed::decode(secret).is_some_and(|revision| revision.is_applied_server_side()))
    }

    async fn last_record(&self, addon: &Addon) -> Result<Option<Record>> {
        let selector = ListParams::default().labels(&format!("owner=helm,name={}", addon.release));
        let records = self.secrets(&addon.namespace).list_metadata(&selector).await.map_err(classify)?;
        let has_run = |status: &String| status == "deployed" || status == "superseded";
        let has_ever_run = records.iter().any(|record| record.labels().get("status").is_some_and(has_run));
        let last = records.into_iter().max_by_key(|record| record.labels().get("version")?.parse::<u64>().ok());
        Ok(last.map(|record| Record {
            has_ever_run,
            secret: record.name_any(),
            status: record.labels().get("status").cloned().unwrap_or_default(),
            digest: record.labels().get(DIGEST_LABEL).cloned(),
        }))
    }
}
