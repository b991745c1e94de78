//! One look at everything. It waits for nothing, so it works on a sick cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures::future::join_all;
use serde::Serialize;
use talos_cloud_core::spec::{ArgoCd, Delivery, Role};
use talos_cloud_core::{ClusterName, Error, Machine, NodeName, Result, Survey};
use talos_cloud_kube::argocd::{RootApplication, SyncResult};
use talos_cloud_kube::{Kubernetes, NodeReport};
use time::OffsetDateTime;

use crate::Cluster;
use crate::access::Addresses;
use crate::cloud::Cloud;
use crate::nodes::{Sight, look};
use crate::reach::Reach;
use crate::state::State;

/// How a cluster is doing.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The cluster's name.
    pub name: ClusterName,
    /// Whether every node is ready and there are no problems.
    pub healthy: bool,
    /// The URL of the Kubernetes API.
    pub endpoint: Option<String>,
    /// The voting members, by node name.
    pub etcd_members: Vec<String>,
    /// Those of the definition, and the autoscaled ones.
    pub nodes: Vec<NodeStatus>,
    /// How Argo CD is doing.
    pub argocd: ArgoCdStatus,
    /// When the certificate authorities expire.
    pub certificates: Vec<Certificate>,
    /// What is wrong beyond single nodes.
    pub problems: Vec<String>,
}

/// How a node is doing.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub name: NodeName,
    /// What it is for.
    pub role: Role,
    /// The cloud's id of its machine, if it has one.
    pub machine_id: Option<String>,
    /// Whether it has no problem.
    pub ready: bool,
    /// The version that it runs, if it answers.
    pub talos_version: Option<String>,
    /// That of its kubelet, if it has joined.
    pub kubernetes_version: Option<String>,
    /// Where it is reached from outside, best first.
    pub public_addresses: Vec<IpAddr>,
    /// The address to give `talosctl --nodes`.
    pub private_address: Option<IpAddr>,
    /// Why it is not ready.
    pub problem: Option<String>,
}

/// How Argo CD is doing.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArgoCdStatus {
    /// The file leaves it out, or to whoever has installed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unmanaged: bool,
    /// Whether it is installed and its workloads are available.
    pub ready: bool,
    /// `None` if there is no root Application.
    pub root_application: Option<SyncResult>,
    /// That result is not about the source that the file names.
    #[serde(skip)]
    pub(crate) is_root_behind: bool,
}

/// One of the cluster's certificate authorities.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Certificate {
    /// What it signs for.
    pub name: &'static str,
    /// The end of its validity.
    #[serde(with = "time::serde::rfc3339")]
    pub expires: OffsetDateTime,
}

#[derive(Default)]
struct Workloads {
    nodes: Option<BTreeMap<String, NodeReport>>,
    argocd: ArgoCdStatus,
    problems: Vec<String>,
}

impl Cluster {
    /// Looks at the cluster once. A sick cluster is no error: its status says what is wrong.
    pub async fn status(&self) -> Result<Status> {
        self.cancel.guard(Box::pin(self.look_at_everything())).await
    }

    async fn look_at_everything(&self) -> Result<Status> {
        let state = self.load_state().await?;
        let Cloud { survey, provider, .. } = self.observe(state.as_ref()).await?;
        self.status_of(state, &survey, provider.left_alone()).await
    }

    /// Asks nothing of the cloud. Limited to a region, it leaves out the others, which may be yet to follow the file.
    pub(crate) async fn status_of(
        &self,
        state: Option<State>,
        survey: &Survey,
        left_alone: Vec<String>,
    ) -> Result<Status> {
        let spec = self.definition.spec();
        let is_whole = spec.only_region.is_none();
        let endpoint = Addresses::new(spec, survey.endpoints.as_ref(), &survey.machines).kubernetes_url();

        let (mut sights, mut workloads, mut certificates) = (BTreeMap::new(), Workloads::default(), Vec::new());
        match state {
            None if !left_alone.is_empty() => workloads.problems.push("the cluster has no state".to_owned()),
            None => workloads.problems.push("the cluster does not exist; `up` creates it".to_owned()),
            Some(state) => {
                certificates.extend(
                    state.secrets.authorities().into_iter().map(|(name, expires)| Certificate { name, expires }),
                );
                let reach = self.reach(state.secrets)?;
                (sights, workloads) =
                    futures::join!(self.sights(&reach, survey), look_at_workloads(&reach, survey, &spec.argocd));
            }
        }

        let node_status = |role, name: &NodeName| {
            let machine = survey.machines.get(name).or(survey.autoscaled.get(name));
            node_status(name, role, machine, sights.get(name), &workloads)
        };
        let mut nodes: Vec<_> = spec.nodes_in_scope().map(|(pool, node)| node_status(pool.role, &node.name)).collect();
        nodes.extend(survey.autoscaled.keys().filter(|_| is_whole).map(|name| node_status(Role::Worker, name)));
        let mut problems = workloads.problems;
        // They can explain a node's trouble, and are no fault by themselves.
        if nodes.iter().any(|node| !node.ready) {
            problems.extend(left_alone);
        }
        let etcd_members = etcd_members(&nodes, &sights, is_whole, &mut problems);
        let surplus = survey.machines.keys().filter(|name| is_whole && nodes.iter().all(|node| node.name != **name));
        problems.extend(surplus.map(|name| format!("the machine {name} is not in the file")));
        let expired = certificates.iter().filter(|certificate| certificate.expires < OffsetDateTime::now_utc());
        problems.extend(expired.map(|certificate| format!("the {} authority has expired", certificate.name)));
        Ok(Status {
            name: spec.name.clone(),
            healthy: problems.is_empty() && nodes.iter().all(|node| node.ready),
            endpoint,
            etcd_members,
            nodes,
            argocd: workloads.argocd,
            certificates,
            problems,
        })
    }

    async fn sights(&self, reach: &Reach, survey: &Survey) -> BTreeMap<NodeName, Sight> {
        let spec = self.definition.spec();
        reach.add_control_planes(spec, survey);
        let only_delivery = self.definition.plugin.layout(spec).ok().and_then(|layout| layout.only_delivery);
        let declared = spec.nodes_in_scope().filter_map(|(pool, node)| {
            let way = (pool.role, only_delivery.or(pool.delivery).unwrap_or(Delivery::UserData));
            Some((survey.machines.get_key_value(&node.name)?, way))
        });
        let autoscaled = survey.autoscaled.iter().map(|entry| (entry, (Role::Worker, Delivery::UserData)));
        let mut looks = Vec::new();
        for ((name, machine), way) in declared.chain(autoscaled) {
            looks.push(async move {
                match survey.silent.get(name) {
                    Some(cause) => (name.clone(), Sight::Silent(cause.clone())),
                    None => (name.clone(), look(reach, machine, way, None).await),
                }
            });
        }
        join_all(looks).await.into_iter().collect()
    }
}

async fn look_at_workloads(reach: &Reach, survey: &Survey, argocd: &ArgoCd) -> Workloads {
    let look = async {
        let endpoints = survey.endpoints.as_ref().ok_or_else(|| Error::transient("the cluster has no API endpoint"))?;
        read_workloads(&reach.kubernetes(endpoints).await?, argocd).await
    };
    look.await.unwrap_or_else(|error| Workloads { problems: vec![error.message().to_owned()], ..Workloads::default() })
}

async fn read_workloads(kubernetes: &Kubernetes, argocd: &ArgoCd) -> Result<Workloads> {
    let (nodes, is_installed, obstacle, root) = futures::try_join!(
        kubernetes.nodes(),
        kubernetes.has_workloads(argocd.namespace(), argocd.release()),
        kubernetes.release_obstacle(argocd.namespace(), argocd.release()),
        kubernetes.root_application(argocd),
    )?;
    let obstacle = if is_installed { obstacle } else { Some("it is not installed".to_owned()) };
    let wanted = RootApplication::of(argocd).zip(root.as_ref());
    let is_root_behind = wanted.is_some_and(|(wanted, live)| !wanted.is_settled_in(live) || wanted.is_unseen_in(live));
    let root_application = root.map(|root| root.sync_result());
    let root_error = root_application.as_ref().and_then(|root| root.error.as_ref());
    let mut problems: Vec<_> = obstacle.iter().map(|obstacle| format!("Argo CD is not ready: {obstacle}")).collect();
    problems.extend(root_error.map(|error| format!("the root Application fails: {error}")));
    problems.retain(|_| argocd.is_enabled());
    let argocd =
        ArgoCdStatus { unmanaged: !argocd.is_enabled(), ready: obstacle.is_none(), root_application, is_root_behind };
    Ok(Workloads { nodes: Some(nodes), argocd, problems })
}

fn node_status(
    name: &NodeName,
    role: Role,
    machine: Option<&Machine>,
    sight: Option<&Sight>,
    workloads: &Workloads,
) -> NodeStatus {
    let report = workloads.nodes.as_ref().map(|nodes| nodes.get(name.as_str()));
    let (talos_version, talos_problem) = match sight {
        None => (None, Some("it is not set up".to_owned())),
        Some(Sight::Silent(error)) => (None, Some(error.clone())),
        Some(Sight::Maintenance) => (None, Some("it is in maintenance mode".to_owned())),
        Some(Sight::Configured(facts)) => (Some(facts.version.clone()), facts.ailment(role)),
    };
    let problem = talos_problem.or_else(|| match report {
        None => Some("Kubernetes does not answer".to_owned()),
        Some(None) => Some("it is not registered in Kubernetes".to_owned()),
        Some(Some(report)) => report.obstacle(),
    });
    NodeStatus {
        name: name.clone(),
        role,
        machine_id: machine.map(|machine| machine.id.clone()),
        ready: problem.is_none(),
        talos_version,
        kubernetes_version: report.flatten().and_then(|report| report.kubelet_version.clone()),
        public_addresses: machine.map(|machine| machine.public.clone()).unwrap_or_default(),
        private_address: machine.and_then(|machine| machine.private),
        problem,
    }
}

/// The voting members. Their lists must agree with each other and with the file.
fn etcd_members(
    nodes: &[NodeStatus],
    sights: &BTreeMap<NodeName, Sight>,
    is_whole: bool,
    problems: &mut Vec<String>,
) -> Vec<String> {
    let voters = |sight: &Sight| match sight {
        Sight::Configured(facts) if !facts.members.is_empty() => {
            let voting = facts.members.iter().filter(|member| !member.is_learner);
            Some(voting.map(|member| member.hostname.clone()).collect::<BTreeSet<_>>())
        }
        _ => None,
    };
    let lists: BTreeSet<_> = sights.values().filter_map(voters).collect();
    let expected: BTreeSet<_> =
        nodes.iter().filter(|node| node.role == Role::ControlPlane).map(|node| node.name.to_string()).collect();
    let members: BTreeSet<_> = lists.iter().flatten().cloned().collect();
    if lists.len() > 1 {
        problems.push("the control planes disagree on etcd's members".to_owned());
    } else if (!members.is_superset(&expected) || is_whole && members != expected) && !sights.is_empty() {
        problems.push("etcd's voting members are not the control planes".to_owned());
    }
    members.into_iter().collect()
}
