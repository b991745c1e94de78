//! What cannot be observed. This is a stored format: every later release must read it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
pub(crate) use talos_cloud_core::spec::ConfigContract;
use talos_cloud_core::spec::{ChartVersion, Pool, Role};
use talos_cloud_core::{
    ClusterId, ClusterName, ClusterSpec, Error, KubernetesVersion, LeavingNode, Machine, NodeName, Result, TalosVersion,
};
use talos_cloud_kube::argocd;
use talos_cloud_talos::Secrets;
use talos_cloud_talos::compatibility::{DEFAULT_TALOS, default_kubernetes};

use crate::addons;
use crate::adopt::Inheritance;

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
    /// Each node from before its machine is made until nothing of it is left, whether or not the file still has it.
    #[serde(default)]
    pub nodes: BTreeMap<NodeName, NodeRecord>,
    /// What the bootstrap manifests are made from has changed, and Kubernetes does not have them yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub manifests_are_due: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// The nodes that an interrupted `replace` is done with, so that repeating the command leaves them alone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub replaced: BTreeSet<NodeName>,
    /// The fleet whose rollout made the last change. Any other change clears it, which makes that fleet's gates due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_out_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inheritance: Option<Inheritance>,
    pub secrets: Secrets,
}

impl State {
    /// Whether etcd has ever been seen running.
    pub fn has_etcd(&self) -> bool {
        self.bootstrap.as_ref().is_some_and(|record| record.confirmed)
    }

    pub fn addresses(&self) -> BTreeMap<NodeName, IpAddr> {
        self.nodes.iter().filter_map(|(name, record)| Some((name.clone(), record.address?))).collect()
    }

    /// Brings the records up to date with the file and the cloud. A node that is new has yet to join.
    pub fn enrol(&mut self, spec: &ClusterSpec, machines: &BTreeMap<NodeName, Machine>) {
        for (pool, node) in spec.nodes() {
            let new = NodeRecord { intent: Some(Intent::Joining), ..NodeRecord::of(pool) };
            let record = self.nodes.entry(node.name.clone()).or_insert(new);
            (record.role, record.pool, record.region) = (pool.role, pool.name.clone(), pool.region.clone());
        }
        // An older copy of the state lacks machines that were made since, and may doom one that has been rebuilt.
        for (name, machine) in machines {
            let record = self.nodes.entry(name.clone()).or_insert_with(|| NodeRecord::by_name(name, spec));
            if record.doomed_machine.as_ref().is_some_and(|id| *id != machine.id) {
                self.set_intent(name, None);
            }
        }
        self.record_addresses(machines);
    }

    /// The nodes that the file no longer has.
    pub fn leaving(&self, spec: &ClusterSpec) -> Vec<LeavingNode> {
        let staying: BTreeSet<_> = spec.nodes().map(|(_, node)| &node.name).collect();
        let others = self.nodes.iter().filter(|(name, _)| !staying.contains(name));
        others.filter_map(|(name, it)| Some(LeavingNode::new(name.clone(), it.role, it.address?))).collect()
    }

    pub fn record_addresses(&mut self, machines: &BTreeMap<NodeName, Machine>) {
        for (name, record) in &mut self.nodes {
            record.address = machines.get(name).and_then(|machine| machine.private).or(record.address);
        }
    }

    pub fn intent(&self, node: &NodeName) -> Option<Intent> {
        self.nodes.get(node)?.intent
    }

    pub fn set_intent(&mut self, node: &NodeName, intent: Option<Intent>) {
        if let Some(record) = self.nodes.get_mut(node) {
            (record.intent, record.doomed_machine) = (intent, None);
        }
    }

    pub fn doom(&mut self, node: &NodeName, machine: Option<&Machine>) {
        if let Some(record) = self.nodes.get_mut(node) {
            (record.intent, record.doomed_machine) = (Some(Intent::Doomed), machine.map(|it| it.id.clone()));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeRecord {
    pub role: Role,
    pub pool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Its private address, which a rebuilt machine gets again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent: Option<Intent>,
    /// The id of the machine that `Doomed` means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    doomed_machine: Option<String>,
}

impl NodeRecord {
    fn of(pool: &Pool) -> Self {
        Self { role: pool.role, pool: pool.name.clone(), region: pool.region.clone(), ..Self::of_no_pool() }
    }

    fn by_name(node: &NodeName, spec: &ClusterSpec) -> Self {
        let stem = node.as_str().trim_end_matches(|letter: char| letter.is_ascii_digit());
        let names_it = |pool: &&Pool| {
            let region = pool.region.as_ref().map(|region| format!("{region}-")).unwrap_or_default();
            stem == format!("{}-{}-{region}", spec.name.prefix(), pool.name)
        };
        spec.pools.iter().find(names_it).map_or_else(Self::of_no_pool, Self::of)
    }

    pub fn of_no_pool() -> Self {
        Self {
            role: Role::Worker,
            pool: String::new(),
            region: None,
            address: None,
            intent: None,
            doomed_machine: None,
        }
    }
}

/// A change to a node that has begun and not ended. It is on the disk before the change's first write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Intent {
    /// It has not been in service yet, or not since its last machine was deleted.
    Joining,
    /// It may be cordoned, restarting or trying a new config.
    Away,
    /// It is drained and may have left etcd, so its machine will be deleted even if the edit is undone.
    Doomed,
    /// Its kubelet must restart, since Kubernetes no longer has the Node that it knows.
    Reregister,
}

/// A restore that has begun. It ends when etcd has been seen running again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Restore {
    pub snapshot_sha256: String,
    /// No control plane has etcd data from before the restore.
    pub is_wiped: bool,
}

/// The form that was recorded when the cluster was created or adopted, or else the file's. Nothing moves it.
pub(crate) fn choose_contract(spec: &ClusterSpec, state: Option<&State>) -> Result<ConfigContract> {
    match (state.map(|state| state.config_contract), spec.config_contract) {
        (Some(is), Some(wanted)) if is != wanted => Err(Error::refused(format!(
            "the cluster has the {is} config form, and cannot change to {wanted}: that would rewrite every node's \
             config, with the keys that decrypt its Secrets"
        ))
        .at(spec.place_of(&["talos", "configContract"]))
        .with_hint("undo the edit; only a new cluster can have it")),
        (recorded, wanted) => Ok(recorded.or(wanted).unwrap_or_default()),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Versions {
    /// In the state, an upgrade moves it once every node has it.
    pub talos: TalosVersion,
    /// In the state, the version that every API server has reached. New nodes join with it.
    pub kubernetes: KubernetesVersion,
    pub argocd_chart: ChartVersion,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cilium_chart: Option<ChartVersion>,
}

impl Versions {
    /// The file's versions, or else those pinned at creation, or else today's defaults.
    pub fn choose(spec: &ClusterSpec, state: Option<&State>) -> Self {
        let pinned = state.map(|state| state.versions.clone());
        let cilium_chart = addons::cilium_version(spec, pinned.as_ref().and_then(|it| it.cilium_chart.clone()));
        let (talos, kubernetes, chart) = match pinned {
            Some(pinned) => (pinned.talos, Some(pinned.kubernetes), pinned.argocd_chart),
            None => (DEFAULT_TALOS, None, argocd::DEFAULT_CHART_VERSION),
        };
        let talos = spec.talos_version.clone().unwrap_or(talos);
        Self {
            kubernetes: spec.kubernetes_version.clone().or(kubernetes).unwrap_or_else(|| default_kubernetes(&talos)),
            argocd_chart: spec.argocd.chart_version.clone().unwrap_or(chart),
            cilium_chart,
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

#[cfg(test)]
pub(crate) mod tests {
    use std::path::Path;

    use serde::de::DeserializeOwned;
    use serde_json::Value;
    use talos_cloud_store::Store;

    use super::*;

    /// Opens an entry among the fixtures, and saves it elsewhere.
    pub async fn assert_nothing_is_lost<T: Serialize + DeserializeOwned>(store: &str, group: &str, name: &str) {
        let (fixtures, elsewhere) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"), tempfile::tempdir());
        let [old, new] = [&fixtures.join(store), elsewhere.as_ref().unwrap().path()].map(Store::in_folder);
        let [old, new] = [old, new].map(|store| store.entry(group, name));
        let state: T = old.load().await.unwrap().unwrap();
        new.lock().await.unwrap().save(&state).await.unwrap();
        let [old, new] = [old, new].map(|entry| std::fs::read(entry.location().path().unwrap()).unwrap());
        assert_eq!(serde_json::from_slice::<Value>(&new).unwrap(), serde_json::from_slice::<Value>(&old).unwrap());
    }

    #[tokio::test]
    async fn states_of_format_1_lose_nothing() {
        for (provider, name) in [("metal", "lab"), ("azure", "busy")] {
            assert_nothing_is_lost::<State>("format-1/state", provider, name).await;
        }
    }
}
