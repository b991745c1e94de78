//! Gives each running node a place in the file's pools.

use std::cmp::Reverse;

use serde_json::{Value, json};
use talos_cloud_core::spec::{Host, NodeSpec, Pool, Role};
use talos_cloud_core::{ClusterSpec, Error, Result, RunningNode};

use super::search::{Live, LiveNode};

/// The counts of pools that the file leaves to their default.
pub(super) fn counts(spec: &ClusterSpec, live: &Live, keys: &mut Value) {
    for role in [Role::ControlPlane, Role::Worker] {
        let pools = spec.pools.iter().filter(|pool| pool.role == role && pool.autoscale.is_none());
        let is_counted = |pool: &&Pool| {
            path_of(pool).iter().chain(&["count"]).try_fold(spec.file(), |it, key| it.get(key)).is_some()
        };
        let (counted, open): (Vec<_>, Vec<_>) = pools.partition(is_counted);
        let running = live.nodes.iter().filter(|node| node.config.role() == role).count();
        let rest = running.saturating_sub(counted.iter().map(|pool| pool.nodes.len()).sum());
        match open[..] {
            [_] if rest == 0 && role == Role::Worker && spec.file().get("workers").is_none() => {
                keys["workers"] = json!({})
            }
            [only] => keys_of(only, keys)["count"] = json!(rest),
            _ => {}
        }
    }
}

/// The nodes in the order of the file's, or why the two do not match.
pub(super) fn assign<'a>(spec: &ClusterSpec, live: &'a Live) -> Result<Vec<(RunningNode, &'a LiveNode)>> {
    let mut free: Vec<_> = live.nodes.iter().collect();
    // The first control plane is the one that may stand for the endpoint.
    free.sort_by_key(|node| (!is_at(node, &live.endpoint.0), node.name.as_str().len(), node.name.clone()));
    for role in [Role::ControlPlane, Role::Worker] {
        check_count(spec, &free, role)?;
    }
    let mut places: Vec<_> = spec.nodes().enumerate().collect();
    places.sort_by_key(|(_, (pool, node))| {
        (pool.types.is_empty(), Reverse(ClusterSpec::labels_of(pool, node).len() + pool.taints.len()), pool.types.len())
    });
    let mut assigned = Vec::new();
    for (index, (pool, node)) in places {
        let rank = |(_, live): &(usize, &&LiveNode)| {
            let has_own_place = spec.nodes().any(|(_, other)| other.name == live.name);
            (live.name != node.name, has_own_place, !carries(live, pool, node))
        };
        let best = free.iter().enumerate().filter(|(_, live)| suits(live, pool)).min_by_key(rank);
        let live = free.remove(best.map(|(position, _)| position).ok_or_else(|| misfit(pool, node, &free))?);
        let (name, machine, system_disk) =
            (live.name.clone(), live.candidate.machine.clone(), live.system_disk.clone());
        assigned.push((
            index,
            RunningNode { name, role: pool.role, pool: pool.name.clone(), machine, system_disk },
            live,
        ));
    }
    assigned.sort_by_key(|(index, ..)| *index);
    Ok(assigned.into_iter().map(|(_, node, live)| (node, live)).collect())
}

/// The names that each counted pool's nodes keep, and the types that its new ones get.
pub(super) fn describe(spec: &ClusterSpec, assigned: &[(RunningNode, &LiveNode)], keys: &mut Value) {
    for pool in spec.pools.iter().filter(|pool| !pool.nodes.is_empty()) {
        let members = || assigned.iter().filter(|(node, _)| node.pool == pool.name).map(|(_, live)| live);
        let mut types = Vec::new();
        for machine_type in members().filter_map(|live| live.candidate.machine_type.as_ref()) {
            types.extend((!types.contains(&machine_type)).then_some(machine_type));
        }
        keys_of(pool, keys)["names"] = members().map(|live| json!(live.name)).collect();
        if pool.types.is_empty() && !types.is_empty() {
            keys_of(pool, keys)["type"] = json!(types);
        }
    }
}

fn check_count(spec: &ClusterSpec, nodes: &[&LiveNode], role: Role) -> Result<()> {
    let names: Vec<_> = nodes.iter().filter(|node| node.config.role() == role).map(|node| node.name.as_str()).collect();
    let in_file = spec.nodes().filter(|(pool, _)| pool.role == role).count();
    if names.len() == in_file {
        return Ok(());
    }
    let (what, key) = if role == Role::Worker { ("workers", "workers") } else { ("control planes", "controlPlane") };
    let fate = if in_file < names.len() { "remove" } else { "add" };
    let problem =
        format!("the file counts {in_file} {what}, and the cluster has {}: [{}]", names.len(), names.join(", "));
    let hint = format!("the next `up` would {fate} some: adopt the cluster as it is, and scale it afterwards");
    Err(Error::refused(problem).at(spec.place_of(&[key])).with_hint(hint))
}

fn is_at(node: &LiveNode, host: &Host) -> bool {
    let machine = &node.candidate.machine;
    machine.public.iter().chain(&machine.private).any(|address| Host::Address(*address) == *host)
}

fn suits(node: &LiveNode, pool: &Pool) -> bool {
    let is_of_type = |own: &String| pool.types.is_empty() || pool.types.contains(own);
    node.config.role() == pool.role && node.candidate.machine_type.as_ref().is_none_or(is_of_type)
}

/// Whether its Node has the labels and taints of that place.
fn carries(LiveNode { report, .. }: &LiveNode, pool: &Pool, node: &NodeSpec) -> bool {
    let mut labels = ClusterSpec::labels_of(pool, node).into_iter();
    labels.all(|(key, value)| report.labels.get(key.as_str()).is_some_and(|own| own == value.as_str()))
        && pool.taints.iter().all(|taint| report.taints.iter().any(|own| own.key == taint.key.as_str()))
}

fn misfit(pool: &Pool, node: &NodeSpec, free: &[&LiveNode]) -> Error {
    let of_role = free.iter().filter(|live| live.config.role() == pool.role);
    let left: Vec<_> = of_role
        .map(|live| format!("{} is a {}", live.name, live.candidate.machine_type.as_deref().unwrap_or("?")))
        .collect();
    let problem =
        format!("no machine is a {} to stand for {}: {}", pool.types.join(" or "), node.name, left.join(", "));
    Error::refused(problem).at(&pool.type_place).with_hint("the next `up` would rebuild it: list its type, or none")
}

fn path_of(pool: &Pool) -> Vec<&str> {
    if pool.role == Role::ControlPlane { vec!["controlPlane"] } else { vec!["workers", &pool.name] }
}

fn keys_of<'a>(pool: &Pool, keys: &'a mut Value) -> &'a mut Value {
    path_of(pool).into_iter().fold(keys, |parent, key| &mut parent[key])
}
