//! Secrets are made outside Helm, which would keep them readable in its release record.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, Patch, PatchParams};
use talos_cloud_core::{KubeSecret, Result};

use crate::{FIELD_MANAGER, Kubernetes, argocd, classify};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretStanding {
    Absent,
    Outdated,
    /// As wanted, or managed by Argo CD.
    Settled,
}

impl Kubernetes {
    pub async fn secret_standing(&self, namespace: &str, wanted: &KubeSecret) -> Result<SecretStanding> {
        let Some(live) = self.secrets(namespace).get_opt(&wanted.name).await.map_err(classify)? else {
            return Ok(SecretStanding::Absent);
        };
        let holds = |key: &String, value: &str| {
            live.data.as_ref().and_then(|data| data.get(key)).is_some_and(|live| live.0 == value.as_bytes())
        };
        let current = !wanted.data.is_empty() && wanted.data.iter().all(|(key, value)| holds(key, value.expose()));
        Ok(if current || argocd::manages(&live.metadata) { SecretStanding::Settled } else { SecretStanding::Outdated })
    }

    /// Writes the Secret, and its namespace if that is missing.
    pub async fn apply_secret(&self, namespace: &str, wanted: &KubeSecret) -> Result<()> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        self.prepare_namespace(namespace, None).await?;
        let data = wanted.data.iter().map(|(key, value)| (key.clone(), ByteString(value.expose().into())));
        let object = Secret {
            metadata: ObjectMeta {
                name: Some(wanted.name.clone()),
                labels: Some(wanted.labels.clone()),
                ..ObjectMeta::default()
            },
            data: Some(data.collect()),
            ..Secret::default()
        };
        self.secrets(namespace).patch(&wanted.name, &params, &Patch::Apply(object)).await.map(drop).map_err(classify)
    }

    pub(crate) fn secrets(&self, namespace: &str) -> Api<Secret> {
        Api::namespaced(self.client.clone(), namespace)
    }
}
