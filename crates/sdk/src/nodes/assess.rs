//! Reduces the file, the state and a census to the planner's view. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use talos_cloud_core::spec::{NodeSpec, Pool, Role};
use talos_cloud_core::{ClusterSpec, Machine, NodeName};
use talos_cloud_kube::{Marks, NodeReport, NodeTaint, StaticPod};
use talos_cloud_talos::{Component, MachineConfig};
use talos_cloud_talos_api::EtcdMember;

use super::census::{Census, Registry, Seen};
use super::examine::Examined;
use super::look::Sight;
use super::planner::{Etcd, Member, Node, Presence, Purpose, Registration, Replacement, Running, View};
use crate::state::{Intent, NodeRecord, State};

/// What a run is after, beyond the state.
pub(crate) struct Goal<'a> {
    /// With the extra nodes.
    pub spec: &'a ClusterSpec,
    pub extras: &'a BTreeSet<NodeName>,
    pub asked: &'a BTreeSet<NodeName>,
    pub outdated: &'a BTreeMap<NodeName, String>,
    pub drained: &'a BTreeSet<NodeName>,
    /// Without a CNI or a cloud controller, no Node becomes usable, so that is not waited for.
    pub expects_usable_nodes: bool,
}

pub(crate) fn assess(goal: &Goal<'_>, state: &State, census: &Census) -> View {
    let registry = census.kubernetes.as_ref().ok();
    let of_file = goal.spec.nodes().map(|(pool, node)| (node.name.clone(), Some((pool, node))));
    let of_file: Vec<_> = of_file.collect();
    // After a restore, Kubernetes may hold Nodes of ours that nothing else remembers.
    let marked = registry.iter().flat_map(|registry| &registry.nodes);
    let marked = marked.filter(|(_, node)| node.machine_id().is_some() && node.not_ready.is_some());
    let mut others: BTreeSet<_> = marked.filter_map(|(name, _)| NodeName::new(name).ok()).collect();
    others.extend(state.nodes.keys().chain(census.nodes.keys()).cloned());
    of_file.iter().for_each(|(name, _)| _ = others.remove(name));

    let members = members(state, census);
    let all = of_file.into_iter().chain(others.into_iter().map(|name| (name, None)));
    let mut nodes: Vec<_> = all.map(|(name, entry)| node(goal, state, census, name, entry)).collect();
    for node in &mut nodes {
        if members.iter().flatten().any(|member| member.name == node.name.as_str()) {
            node.role = Role::ControlPlane;
        }
    }
    nodes.sort_by_key(|node| node.role);
    let kubernetes_silence = census.kubernetes.as_ref().err().map(|error| error.message().to_owned());
    View { nodes, members, kubernetes_silence, manifests_are_due: state.manifests_are_due }
}

fn node(goal: &Goal<'_>, state: &State, census: &Census, name: NodeName, entry: Option<(&Pool, &NodeSpec)>) -> Node {
    let record = state.nodes.get(&name).cloned();
    let intent = record.as_ref().map_or(Some(Intent::Joining), |record| record.intent);
    let NodeRecord { role, pool, region, .. } = record.unwrap_or_else(NodeRecord::of_no_pool);
    let in_file = goal.spec.pools.iter().find(|other| other.name == pool && other.region == region);
    let size = in_file.map_or(0, |pool| pool.nodes.iter().filter(|node| !goal.extras.contains(&node.name)).count());
    let seen = census.nodes.get(&name);
    let registry = census.kubernetes.as_ref().ok();
    Node {
        role,
        max_unavailable: in_file.and_then(|pool| pool.max_unavailable).map_or(1, |limit| limit.of(size)),
        purpose: match entry {
            None => Purpose::Surplus,
            Some(_) if goal.extras.contains(&name) => Purpose::Extra,
            Some(_) => Purpose::Wanted,
        },
        is_in_scope: goal.spec.only_region.is_none() || goal.spec.only_region == region,
        pool: (pool, region),
        intent,
        is_drained: goal.drained.contains(&name),
        replacement: match goal.outdated.get(&name) {
            _ if goal.asked.contains(&name) => Some(Replacement::Asked),
            how => how.cloned().map(Replacement::Outdated),
        },
        machine: seen.map_or(Presence::Missing, |seen| presence(seen, !goal.extras.contains(&name))),
        registration: registry.and_then(|registry| {
            let report = registry.nodes.get(name.as_str())?;
            let machine = seen.map(|seen| &seen.machine);
            let marks = entry.zip(machine).map(|((pool, node), machine)| marks(pool, node, machine));
            Some(Registration {
                kubelet_is_ready: report.not_ready.is_none(),
                obstacle: (report.obstacle().filter(|_| goal.expects_usable_nodes))
                    .or_else(|| lag(&name, seen?, report, registry)),
                is_stale: machine.is_some_and(|machine| is_stale(report, machine)),
                is_unmarked: marks.is_some_and(|marks| !report.is_marked(&marks)),
            })
        }),
        name,
    }
}

/// An extra node is not kept for long enough to be changed.
fn presence(seen: &Seen, is_kept_current: bool) -> Presence {
    match &seen.sight {
        Sight::Silent(error) => Presence::Silent(error.clone()),
        Sight::Maintenance => Presence::Maintenance,
        Sight::Configured(examined) => {
            let comparison = seen.comparison.as_ref().filter(|_| is_kept_current);
            Presence::Running(Running {
                ailment: examined.ailment(seen.role),
                etcd: if seen.role == Role::ControlPlane { examined.etcd() } else { Etcd::Stopped },
                needs_upgrade: comparison.is_some_and(|it| it.needs_upgrade),
                config: comparison.and_then(|it| it.work),
                old_components: comparison.map(|it| it.old_components.clone()).unwrap_or_default(),
            })
        }
    }
}

/// The list that the healthy members agree on. With none healthy, that of any who has one.
fn members(state: &State, census: &Census) -> Option<Vec<Member>> {
    let witnesses = || census.examined().map(|(.., examined)| examined).filter(|it| !it.facts.members.is_empty());
    let is_healthy = |examined: &&Examined| matches!(examined.etcd(), Etcd::Healthy(_));
    let has_healthy = witnesses().any(|it| is_healthy(&it));
    let mut lists = witnesses().filter(|it| is_healthy(it) || !has_healthy).map(|it| &it.facts.members);
    let first = lists.next()?;
    let ids = |list: &[EtcdMember]| list.iter().map(|it| (it.id, it.is_learner)).collect::<BTreeSet<_>>();
    // A member has no name until it has started.
    let name_of = |member: &EtcdMember| {
        let is_at = |record: &NodeRecord| record.address.is_some_and(|address| member.addresses.contains(&address));
        match state.nodes.iter().find(|(_, record)| is_at(record)) {
            _ if !member.hostname.is_empty() => member.hostname.clone(),
            Some((name, _)) => name.to_string(),
            None => format!("{:x}", member.id),
        }
    };
    let member = |member: &EtcdMember| Member { id: member.id, name: name_of(member), is_learner: member.is_learner };
    lists.all(|list| ids(list) == ids(first)).then(|| first.iter().map(member).collect())
}

/// Where Kubernetes still shows the node as it was before its last restart or change.
fn lag(name: &NodeName, seen: &Seen, report: &NodeReport, registry: &Registry) -> Option<String> {
    let examined = seen.examined()?;
    if report.boot_id.as_ref().is_some_and(|id| *id != examined.boot_id) {
        return Some("its kubelet has not reported since it booted".to_owned());
    }
    let live: &MachineConfig = &seen.comparison.as_ref()?.live;
    if let Some(version) = live.version_of(Component::Kubelet)
        && report.kubelet_version.as_ref().is_some_and(|reported| *reported != version.to_string())
    {
        return Some(format!("its kubelet does not report {version} yet"));
    }
    let static_pods = [Component::ApiServer, Component::ControllerManager, Component::Scheduler].into_iter();
    static_pods.filter(|&component| seen.role == Role::ControlPlane && live.runs(component)).find_map(|component| {
        let app = component.name();
        let manifest = examined.static_pods.iter().find(|pod| pod["metadata"]["labels"]["k8s-app"] == app);
        let is_current = |pod: &StaticPod| {
            Some(pod.image.as_str()) == live.image(component) && manifest.is_some_and(|manifest| pod.follows(manifest))
        };
        match registry.static_pods.iter().find(|pod| pod.node == name.as_str() && pod.app == app) {
            Some(pod) if is_current(pod) => (!pod.is_ready).then(|| format!("{app} is not ready")),
            _ => Some(format!("{app} has not started with its present config")),
        }
    })
}

pub(crate) fn is_stale(report: &NodeReport, machine: &Machine) -> bool {
    report.machine_id().is_some_and(|id| id != machine.id)
}

/// What a Node gets through Kubernetes. A worker may give itself neither reserved labels nor, once it has joined, taints.
pub(crate) fn marks(pool: &Pool, node: &NodeSpec, machine: &Machine) -> Marks {
    let is_worker = pool.role == Role::Worker;
    let labels =
        ClusterSpec::labels_of(pool, node).into_iter().filter(|(key, _)| is_worker && !key.is_settable_by_kubelet());
    let taints = pool.taints.iter().filter(|_| is_worker).map(|taint| NodeTaint {
        key: taint.key.as_str().to_owned(),
        value: taint.value.as_str().to_owned(),
        effect: taint.effect.to_string(),
    });
    Marks {
        machine_id: machine.id.clone(),
        labels: labels.map(|(key, value)| (key.as_str().to_owned(), value.as_str().to_owned())).collect(),
        taints: taints.collect(),
        provider_id: machine.provider_id.clone(),
    }
}
