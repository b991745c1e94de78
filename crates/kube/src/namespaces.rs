use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::{Api, Patch, PatchParams, PostParams};
use serde_json::json;
use talos_cloud_core::spec::PodSecurity;
use talos_cloud_core::{Action, Result};

use crate::{FIELD_MANAGER, Kubernetes, argocd, classify};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

impl Kubernetes {
    /// What it takes for the namespace to exist with this level. One that Argo CD tracks stays as it is.
    pub async fn namespace_change(&self, name: &str, level: Option<PodSecurity>) -> Result<Option<Action>> {
        let Some(live) = self.namespaces().get_opt(name).await.map_err(classify)? else {
            return Ok(Some(Action::Create));
        };
        let differs = |level: PodSecurity| live.labels().get(ENFORCE).is_none_or(|live| live != level.as_str());
        Ok((level.is_some_and(differs) && !argocd::manages(&live.metadata)).then_some(Action::Update))
    }

    /// It does not apply the namespace, as that would drop the fields that a user's manifest of it has set.
    pub async fn prepare_namespace(&self, name: &str, level: Option<PodSecurity>) -> Result<()> {
        let (api, field_manager) = (self.namespaces(), Some(FIELD_MANAGER.to_owned()));
        let written = match self.namespace_change(name, level).await? {
            None => return Ok(()),
            Some(Action::Create) => {
                let mut object = Namespace::default();
                object.metadata.name = Some(name.to_owned());
                object.labels_mut().extend(level.map(|level| (ENFORCE.to_owned(), level.as_str().to_owned())));
                api.create(&PostParams { field_manager, ..PostParams::default() }, &object).await
            }
            Some(_) => {
                let patch = Patch::Merge(json!({"metadata": {"labels": {ENFORCE: level.map(PodSecurity::as_str)}}}));
                api.patch(name, &PatchParams { field_manager, ..PatchParams::default() }, &patch).await
            }
        };
        written.map(drop).map_err(classify)
    }

    fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.client.clone())
    }
}
