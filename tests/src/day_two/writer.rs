//! A client that writes to Kubernetes throughout, and remembers what was acknowledged.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ListParams, ObjectMeta, PostParams};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tokio::task::JoinHandle;

const PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Writer {
    maps: Api<ConfigMap>,
    acknowledged: Arc<Mutex<BTreeSet<String>>>,
    task: JoinHandle<()>,
}

impl Writer {
    pub async fn start(kubeconfig: &Path) -> Result<Self> {
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        let maps = Api::<ConfigMap>::namespaced(config.try_into()?, "default");
        let acknowledged = Arc::<Mutex<BTreeSet<String>>>::default();
        let (api, names) = (maps.clone(), acknowledged.clone());
        let task = tokio::spawn(async move {
            let metadata = ObjectMeta { generate_name: Some("written-".to_owned()), ..ObjectMeta::default() };
            let map = ConfigMap { metadata, ..ConfigMap::default() };
            loop {
                if let Ok(Ok(made)) = tokio::time::timeout(PATIENCE, api.create(&PostParams::default(), &map)).await {
                    names.lock().unwrap_or_else(PoisonError::into_inner).extend(made.metadata.name);
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
        Ok(Self { maps, acknowledged, task })
    }

    pub fn acknowledged(&self) -> BTreeSet<String> {
        self.acknowledged.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The names of all that Kubernetes holds. A balancer may still lead to a node that has just gone.
    pub async fn stored(&self) -> Result<BTreeSet<String>> {
        let list =
            async || Ok(tokio::time::timeout(PATIENCE * 5, self.maps.list_metadata(&ListParams::default())).await??);
        let mut outcome: Result<_> = list().await;
        for _ in 0..20 {
            if outcome.is_err() {
                tokio::time::sleep(PAUSE * 5).await;
                outcome = list().await;
            }
        }
        Ok(outcome?.into_iter().filter_map(|map| map.metadata.name).collect())
    }

    pub async fn check_stored(&self, written: &BTreeSet<String>) -> Result<()> {
        let lost = written.difference(&self.stored().await?).count();
        ensure!(lost == 0, "{lost} of {} acknowledged writes are lost", written.len());
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
