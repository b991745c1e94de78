use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams, ObjectMeta};
use serde_json::Value;
use talos_cloud_core::Result;

use crate::list::list;
use crate::{Kubernetes, classify};

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
/// The update strategy that leaves old pods until somebody deletes them.
const ON_DELETE: &str = "OnDelete";

/// A Deployment, StatefulSet or DaemonSet.
pub(crate) struct Workload {
    pub metadata: ObjectMeta,
    wanted: i32,
    /// Ready pods that no rollout will replace.
    ready: i32,
    observed_generation: Option<i64>,
}

impl Workload {
    fn is_ready(&self) -> bool {
        self.observed_generation >= self.metadata.generation && self.ready >= self.wanted
    }

    fn belongs_to(&self, release: &str) -> bool {
        let annotation = self.metadata.annotations.as_ref().and_then(|all| all.get("meta.helm.sh/release-name"));
        let label = self.metadata.labels.as_ref().and_then(|all| all.get("app.kubernetes.io/instance"));
        // A chart that was rendered and applied may have left neither.
        annotation.or(label).or(self.metadata.name.as_ref()).is_some_and(|name| name == release)
    }
}

impl Kubernetes {
    /// Why a release's pods are not all ready, or `None` if they are.
    pub async fn release_obstacle(&self, namespace: &str, release: &str) -> Result<Option<String>> {
        self.obstacle(namespace, &self.workloads(namespace, release).await?).await
    }

    /// The same for the workloads among these objects. `namespace` is for those that name none.
    pub async fn objects_obstacle(&self, objects: &[Value], namespace: &str) -> Result<Option<String>> {
        let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for object in objects.iter().filter(|object| KINDS.iter().any(|kind| object["kind"] == *kind)) {
            let own = object["metadata"]["namespace"].as_str().filter(|own| !own.is_empty());
            names.entry(own.unwrap_or(namespace)).or_default().push(object["metadata"]["name"].as_str());
        }
        for (namespace, names) in names {
            let mut workloads = self.all_workloads(namespace).await?;
            workloads.retain(|workload| names.contains(&workload.metadata.name.as_deref()));
            if let Some(obstacle) = self.obstacle(namespace, &workloads).await? {
                return Ok(Some(obstacle));
            }
        }
        Ok(None)
    }

    async fn obstacle(&self, namespace: &str, workloads: &[Workload]) -> Result<Option<String>> {
        let Some(slow) = workloads.iter().find(|workload| !workload.is_ready()) else { return Ok(None) };
        let name = slow.metadata.name.as_deref().unwrap_or_default();
        let pods = Api::namespaced(self.client.clone(), namespace);
        let is_its_pod = |pod: &Pod| pod.metadata.name.as_ref().is_some_and(|pod| pod.starts_with(name));
        let causes = list(pods, ListParams::default(), |pod| Some(pod).filter(is_its_pod).and_then(pod_obstacle)).await;
        let cause = causes.map_err(classify)?.into_iter().next();
        let counts = format!("{name} has {} of {} pods ready", slow.ready, slow.wanted);
        Ok(Some(cause.map_or_else(|| counts.clone(), |cause| format!("{counts}: {cause}"))))
    }

    /// The image tag of a DaemonSet's first container, which may be empty. `None` if there is no such DaemonSet.
    pub async fn daemon_set_tag(&self, namespace: &str, name: &str) -> Result<Option<String>> {
        let set = Api::<DaemonSet>::namespaced(self.client.clone(), namespace).get_opt(name).await.map_err(classify)?;
        let tag = |set: DaemonSet| {
            let image = set.spec?.template.spec?.containers.into_iter().next()?.image?;
            Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1.to_owned())
        };
        Ok(set.map(|set| tag(set).unwrap_or_default()))
    }

    pub async fn has_workloads(&self, namespace: &str, release: &str) -> Result<bool> {
        Ok(!self.workloads(namespace, release).await?.is_empty())
    }

    pub(crate) async fn workloads(&self, namespace: &str, release: &str) -> Result<Vec<Workload>> {
        Ok(self.all_workloads(namespace).await?.into_iter().filter(|each| each.belongs_to(release)).collect())
    }

    async fn all_workloads(&self, namespace: &str) -> Result<Vec<Workload>> {
        let (deployments, stateful_sets, daemon_sets) = futures::try_join!(
            list(Api::namespaced(self.client.clone(), namespace), ListParams::default(), |it| Some(deployment(it))),
            list(Api::namespaced(self.client.clone(), namespace), ListParams::default(), |it| Some(stateful_set(it))),
            list(Api::namespaced(self.client.clone(), namespace), ListParams::default(), |it| Some(daemon_set(it))),
        )
        .map_err(classify)?;
        Ok(deployments.into_iter().chain(stateful_sets).chain(daemon_sets).collect())
    }
}

fn deployment(Deployment { metadata, spec, status }: Deployment) -> Workload {
    let status = status.unwrap_or_default();
    // Old pods count as ready during a rollout, so only the surplus of ready over old ones is sure to be new.
    let old = status.replicas.unwrap_or(0) - status.updated_replicas.unwrap_or(0);
    let ready = (status.ready_replicas.unwrap_or(0) - old).max(0);
    let wanted = spec.and_then(|spec| spec.replicas).unwrap_or(1);
    Workload { metadata, wanted, ready, observed_generation: status.observed_generation }
}

fn stateful_set(StatefulSet { metadata, spec, status }: StatefulSet) -> Workload {
    let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
    let (wanted, strategy) = (spec.replicas.unwrap_or(1), spec.update_strategy.unwrap_or_default());
    let held_back = match strategy.type_.as_deref() {
        Some(ON_DELETE) => wanted,
        _ => strategy.rolling_update.and_then(|rolling| rolling.partition).unwrap_or(0),
    };
    let ready = status.ready_replicas.unwrap_or(0).min(status.updated_replicas.unwrap_or(0).saturating_add(held_back));
    Workload { metadata, wanted, ready, observed_generation: status.observed_generation }
}

fn daemon_set(DaemonSet { metadata, spec, status }: DaemonSet) -> Workload {
    let status = status.unwrap_or_default();
    let ready = match spec.and_then(|spec| spec.update_strategy?.type_).as_deref() {
        Some(ON_DELETE) => status.number_ready,
        _ => status.number_ready.min(status.updated_number_scheduled.unwrap_or(0)),
    };
    let wanted = status.desired_number_scheduled;
    Workload { metadata, wanted, ready, observed_generation: status.observed_generation }
}

fn pod_obstacle(pod: Pod) -> Option<String> {
    let status = pod.status?;
    let containers = status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
    let waiting = containers.filter_map(|container| container.state?.waiting).map(|why| (why.reason, why.message));
    let unmet = status.conditions.into_iter().flatten().filter(|condition| condition.status == "False");
    waiting.chain(unmet.map(|condition| (condition.reason, condition.message))).find_map(|words| match words {
        (Some(reason), Some(message)) => Some(format!("{reason}, {message}")),
        (reason, message) => reason.or(message),
    })
}
