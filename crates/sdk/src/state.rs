//! What cannot be observed. This is a stored format: every later release must read it.

use serde::{Deserialize, Serialize};
use talos_cloud_core::spec::ChartVersion;
use talos_cloud_core::{ClusterId, ClusterName, ClusterSpec, Error, KubernetesVersion, NodeName, Result, TalosVersion};
use talos_cloud_kube::argocd;
use talos_cloud_talos::Secrets;
use talos_cloud_talos::compatibility::{DEFAULT_TALOS, default_kubernetes};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct State {
    pub id: ClusterId,
    pub name: ClusterName,
    pub provider: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_digest: Option<String>,
    pub config_contract: ConfigContract,
    pub versions: Versions,
    // Required although it may be null, so that a file that has lost the key counts as damaged.
    #[serde(deserialize_with = "Option::deserialize")]
    pub bootstrap: Option<Bootstrap>,
    pub secrets: Secrets,
}

impl State {
    /// Whether etcd has ever been seen running.
    pub fn has_etcd(&self) -> bool {
        self.bootstrap.as_ref().is_some_and(|record| record.confirmed)
    }
}

/// The form of the machine configs. An upgrade of Talos never moves it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum ConfigContract {
    #[serde(rename = "1.12")]
    V1_12,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Versions {
    pub talos: TalosVersion,
    pub kubernetes: KubernetesVersion,
    pub argocd_chart: ChartVersion,
}

impl Versions {
    /// The file's versions, or else those pinned at creation, or else today's defaults.
    pub fn choose(spec: &ClusterSpec, state: Option<&State>) -> Self {
        let pinned = state.map(|state| state.versions.clone());
        let (talos, kubernetes, chart) = match pinned {
            Some(pinned) => (pinned.talos, Some(pinned.kubernetes), pinned.argocd_chart),
            None => (DEFAULT_TALOS, None, argocd::DEFAULT_CHART_VERSION),
        };
        let talos = spec.talos_version.clone().unwrap_or(talos);
        Self {
            kubernetes: spec.kubernetes_version.clone().or(kubernetes).unwrap_or_else(|| default_kubernetes(&talos)),
            argocd_chart: spec.argocd.chart_version.clone().unwrap_or(chart),
            talos,
        }
    }
}

/// Written before `Bootstrap` is first sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bootstrap {
    pub node: NodeName,
    /// etcd has been seen running, so `Bootstrap` is never sent again.
    pub confirmed: bool,
}

pub(crate) fn new_cluster_id() -> Result<ClusterId> {
    let mut bytes = [0; 12];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::permanent("the system gives no random bytes"))?;
    ClusterId::new(hex::encode(bytes))
}
