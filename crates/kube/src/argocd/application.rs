//! Argo CD's Applications: the root one that we write, and what any of them reports.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use serde::Serialize;
use serde_json::{Value, json};
use talos_cloud_core::spec::ArgoCd;
use talos_cloud_core::{Addon, Result};

use super::manages;
use crate::list::list;
use crate::{FIELD_MANAGER, Kubernetes, classify};

/// The Application that deploys the repository's `path`.
#[derive(Clone, Debug)]
pub struct RootApplication {
    name: String,
    namespace: String,
    source: Value,
}

impl RootApplication {
    pub fn of(spec: &ArgoCd) -> Option<Self> {
        let repository = spec.repository.as_ref().filter(|_| spec.is_enabled())?;
        let path = repository.path.as_deref()?;
        let source = json!({
            "repoURL": repository.url.as_str(),
            "path": if path.is_empty() { "." } else { path },
            "targetRevision": repository.revision.as_deref().unwrap_or("HEAD"),
        });
        Some(Self { name: spec.root_application().to_owned(), namespace: spec.namespace().to_owned(), source })
    }

    /// It has no finalizer, so deleting it by mistake deletes nothing else. It sets no `directory`, which would stop
    /// Argo CD from recognising a Kustomize or Helm folder.
    fn manifest(&self) -> Value {
        json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {
                "project": "default",
                "source": self.source,
                "destination": {"server": "https://kubernetes.default.svc", "namespace": self.namespace},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
            },
        })
    }

    /// Whether the live Application needs no write from us.
    pub fn is_settled_in(&self, live: &Application) -> bool {
        manages(&live.0.metadata) || self.is_source(&live.0.data["spec"]["source"])
    }

    /// Whether the live Application's status is about an earlier source.
    pub fn is_unseen_in(&self, live: &Application) -> bool {
        let compared = &live.0.data["status"]["sync"]["comparedTo"]["source"];
        !manages(&live.0.metadata) && compared["repoURL"].is_string() && !self.is_source(compared)
    }

    fn is_source(&self, source: &Value) -> bool {
        self.has_folder_of(source) && self.source["targetRevision"] == revision(source)
    }

    fn has_folder_of(&self, source: &Value) -> bool {
        ["repoURL", "path"].into_iter().all(|key| source[key] == self.source[key])
    }
}

fn revision(source: &Value) -> &str {
    source["targetRevision"].as_str().filter(|revision| !revision.is_empty()).unwrap_or("HEAD")
}

/// An Application as Kubernetes holds it.
pub struct Application(DynamicObject);

/// How an Application is doing, in Argo CD's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct SyncResult {
    /// Such as `Synced` or `OutOfSync`.
    pub sync: String,
    /// Such as `Healthy` or `Degraded`.
    pub health: String,
    /// The commit that it was compared with.
    pub revision: Option<String>,
    /// Why Argo CD cannot read or apply it.
    pub error: Option<String>,
}

impl SyncResult {
    /// Whether it is synced and healthy, with no error.
    pub fn is_good(&self) -> bool {
        self.error.is_none() && self.sync == "Synced" && self.health == "Healthy"
    }
}

impl std::fmt::Display for SyncResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.error, &self.revision) {
            (Some(error), _) => f.write_str(error),
            (None, Some(revision)) => write!(f, "{}, {} at {revision:.12}", self.sync, self.health),
            (None, None) => write!(f, "{}, {}", self.sync, self.health),
        }
    }
}

impl Application {
    pub fn sync_result(&self) -> SyncResult {
        let status = &self.0.data["status"];
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let word = |value| text(value).unwrap_or_else(|| "Unknown".to_owned());
        let sync = word(&status["sync"]["status"]);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let condition = conditions.find(|each| each["type"].as_str().is_some_and(|kind| kind.ends_with("Error")));
        let operation = &status["operationState"];
        let failed = sync != "Synced" && matches!(operation["phase"].as_str(), Some("Failed" | "Error"));
        SyncResult {
            error: condition.or(failed.then_some(operation)).map(|cause| word(&cause["message"])),
            health: word(&status["health"]["status"]),
            revision: text(&status["sync"]["revision"]),
            sync,
        }
    }

    /// Whether it deploys this release's chart to the same place in this cluster.
    pub(crate) fn deploys(&self, addon: &Addon) -> bool {
        let spec = &self.0.data["spec"];
        let destination = &spec["destination"];
        let is_here = destination["server"] == "https://kubernetes.default.svc" || destination["name"] == "in-cluster";
        let mut sources = std::iter::once(&spec["source"]).chain(spec["sources"].as_array().into_iter().flatten());
        let is_release = |source: &Value| {
            let name = source["helm"]["releaseName"].as_str().or(self.0.metadata.name.as_deref());
            source["chart"].is_string() && name == Some(&addon.release)
        };
        is_here && destination["namespace"] == addon.namespace.as_str() && sources.any(is_release)
    }
}

impl Kubernetes {
    pub async fn root_application(&self, spec: &ArgoCd) -> Result<Option<Application>> {
        let live = self.application_api(spec.namespace()).get_opt(spec.root_application()).await;
        Ok(live.or_else(before_crd)?.map(Application))
    }

    /// The name and revision of an Application in that namespace which deploys the same folder.
    pub async fn twin_of(&self, root: &RootApplication, namespace: &str) -> Result<Option<(String, String)>> {
        let is_twin = |live: &DynamicObject| {
            live.metadata.namespace.as_deref() == Some(namespace) && root.has_folder_of(&live.data["spec"]["source"])
        };
        let twin = self.applications().await?.into_iter().map(|live| live.0).find(is_twin);
        Ok(twin.and_then(|live| Some((live.metadata.name?, revision(&live.data["spec"]["source"]).to_owned()))))
    }

    pub async fn apply_root_application(&self, root: &RootApplication) -> Result<()> {
        let (params, patch) = (PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(root.manifest()));
        self.application_api(&root.namespace).patch(&root.name, &params, &patch).await.map(drop).map_err(classify)
    }

    /// Those of every namespace, without their statuses, which list each object that they deploy.
    pub(crate) async fn applications(&self) -> Result<Vec<Application>> {
        let without_status = |mut live: DynamicObject| {
            live.data.as_object_mut()?.remove("status");
            Some(Application(live))
        };
        let api = Api::all_with(self.client.clone(), &application_kind());
        list(api, ListParams::default(), without_status).await.or_else(before_crd)
    }

    fn application_api(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &application_kind())
    }
}

fn application_kind() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("argoproj.io", "v1alpha1", "Application"))
}

/// Until the chart is installed, Kubernetes does not know the kind.
fn before_crd<T: Default>(cause: kube::Error) -> Result<T> {
    match cause {
        kube::Error::Api(status) if status.code == 404 => Ok(T::default()),
        other => Err(classify(other)),
    }
}
