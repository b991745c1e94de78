//! Argo CD's release, its repository, and the signs that it manages something.

mod application;

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};
use talos_cloud_core::spec::{ArgoCd, ChartVersion, Repository};
use talos_cloud_core::{Addon, Chart, Error, KubeSecret, Result, Secret};

pub use self::application::{Application, RootApplication, SyncResult};
use crate::git::Credentials;

pub const DEFAULT_CHART_VERSION: ChartVersion = ChartVersion::new(10, 1, 1);
pub const CHART: &str = "argo-cd";

/// The `argo-cd` release with the user's values over ours, and the repository's Secret.
pub fn addon(spec: &ArgoCd, version: &ChartVersion, credentials: &Credentials) -> Addon {
    let values = json!({
        "controller": {"replicas": 1},
        "repoServer": {"replicas": 1},
        "applicationSet": {"replicas": 1},
        "server": {"service": {"type": "ClusterIP"}},
        // The chart's hook for this stalls installs, so we make the Redis password ourselves.
        "redisSecretInit": {"enabled": false},
    });
    let chart = spec.chart.clone().map_or_else(
        || Chart::Published {
            repository: "https://argoproj.github.io/argo-helm".to_owned(),
            name: CHART.to_owned(),
            version: version.clone().into(),
        },
        Chart::Local,
    );
    let secrets = spec.repository.iter().map(|repository| repository_secret(repository, credentials)).collect();
    let mut addon = Addon::new(spec.release(), spec.namespace(), chart, values);
    addon.secrets = secrets;
    if let Some(hosts) = spec.repository.as_ref().and_then(|repository| repository.known_hosts.as_ref()) {
        addon.merge_values(json!({"configs": {"ssh": {"extraHosts": hosts}}}));
    }
    addon.merge_values(Value::Object(spec.values.clone()));
    addon
}

fn repository_secret(repository: &Repository, credentials: &Credentials) -> KubeSecret {
    let mut data = vec![("type", Secret::new("git")), ("url", Secret::new(repository.url.as_str()))];
    match credentials {
        Credentials::None => {}
        Credentials::Password { username, password } => {
            data.extend([("username", Secret::new(username)), ("password", password.clone())]);
        }
        Credentials::SshKey(key) => data.push(("sshPrivateKey", key.clone())),
    }
    let data = data.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let mut secret = KubeSecret::new("root-repository", data);
    secret.labels.insert("argocd.argoproj.io/secret-type".to_owned(), "repository".to_owned());
    secret
}

/// A new Redis password. It is written only if there is none, since running pods hold the old one.
pub fn redis_secret() -> Result<KubeSecret> {
    let mut password = [0; 24];
    aws_lc_rs::rand::fill(&mut password).map_err(|_| Error::permanent("the system gives no random bytes"))?;
    let data = BTreeMap::from([("auth".to_owned(), Secret::new(hex::encode(password)))]);
    Ok(KubeSecret::new("argocd-redis", data))
}

/// Whether Argo CD tracks the object: by annotation from version 3, by label before.
pub(crate) fn manages(object: &ObjectMeta) -> bool {
    object.annotations.as_ref().is_some_and(|all| all.contains_key("argocd.argoproj.io/tracking-id"))
        || object.labels.as_ref().is_some_and(|all| all.contains_key("argocd.argoproj.io/instance"))
}

/// Argo CD never marks a CRD as its own, so that shows only in who has written to it.
pub(crate) fn manages_crd(crd: &ObjectMeta) -> bool {
    crd.managed_fields.iter().flatten().any(|fields| fields.manager.as_deref() == Some("argocd-controller"))
}

/// A Kubernetes Service.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Service {
    /// Where it is.
    pub namespace: String,
    /// Its name there.
    pub name: String,
}

impl Service {
    /// The web interface's, as the chart names it.
    #[doc(hidden)]
    pub fn of_server(spec: &ArgoCd) -> Self {
        let value = |key| spec.values.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
        let (release, chart) = (spec.release(), value("nameOverride").unwrap_or("argocd"));
        let name = match value("fullnameOverride") {
            Some(prefix) => format!("{prefix}-server"),
            None if release.contains(chart) => format!("{release}-server"),
            None => format!("{release}-{chart}-server"),
        };
        Self { namespace: spec.namespace().to_owned(), name }
    }
}
