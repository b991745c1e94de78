//! The module's lists of servers, as pools.

use indexmap::{IndexMap, IndexSet};

use super::former;
use crate::import::FindingKind::{Changed, Invalid, Missing, NoEquivalent, Obsolete};
use crate::import::draft::Draft;
use crate::import::embedded;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

const MOST_SERVERS: usize = 100;
const TOO_MANY: &str = "left out, since a network holds no more than 100 servers";
/// Types that are no longer sold, by the one that follows them.
const SUCCESSORS: [(&str, &[&str]); 8] = [
    ("cx23", &["cx11", "cx21", "cx22"]),
    ("cx33", &["cx31", "cx32"]),
    ("cx43", &["cx41", "cx42"]),
    ("cx53", &["cx51", "cx52"]),
    ("cpx22", &["cpx11", "cpx21"]),
    ("cpx32", &["cpx31"]),
    ("cpx42", &["cpx41"]),
    ("cpx62", &["cpx51"]),
];
const STILL_SELL_FIRST_CPX: [&str; 2] = ["ash", "hil"];

/// What the servers of a pool share.
#[derive(Clone, Default, PartialEq)]
struct Sort {
    /// In order of preference, so a retired type comes last.
    types: Vec<String>,
    labels: IndexMap<String, String>,
    taints: Vec<String>,
}

/// Sorted by the number in their names.
type Servers = Vec<(usize, Sort)>;

pub fn convert(variables: &Variable<'_>, cluster: &str, location: &str, draft: &mut Draft) {
    let list = variables.get("control_plane_nodes");
    let [count, kind] =
        ["control_plane_count", "control_plane_server_type"].map(|name| former(variables, name, "control_plane_nodes"));
    let types = kind.map(|kind| types(&kind, None, location)).unwrap_or_default();
    let mut servers = count.map(|count| counted(&count, types.clone())).unwrap_or_default();
    add_listed(&list, location, &mut servers);
    if servers.is_empty() {
        list.report(Missing, "no control plane is known, so the file has three");
        servers.extend((1..=3).map(|id| (id, Sort { types: types.clone(), ..Sort::default() })));
    }
    control_planes(&list, &servers, cluster, &mut draft.file);
    draft
        .file
        .set_any("controlPlane.patches", embedded::patches(&variables.get("talos_control_plane_extra_config_patches")));

    let mut servers = former_workers(variables, location);
    add_listed(&variables.get("worker_nodes"), location, &mut servers);
    workers(variables, &servers, &mut draft.file);
    if variables.get("control_plane_allow_schedule").flag_or(false) && !servers.is_empty() {
        draft.control_plane_patch.set("cluster.allowSchedulingOnControlPlanes", true);
    }
}

/// In version 2 these come before `worker_nodes`.
fn former_workers(variables: &Variable<'_>, location: &str) -> Servers {
    let (count, kind) = (variables.get("worker_count"), variables.get("worker_server_type"));
    let mut servers = counted(&count, Vec::new());
    if servers.is_empty() {
        kind.unused("worker_count is 0");
    } else {
        let types = types(&kind, Some("cpx11"), location);
        servers.iter_mut().for_each(|(_, sort)| sort.types.clone_from(&types));
        kind.dismiss(Obsolete, "a name from version 2 of the module, read as a part of worker_nodes");
    }
    count.dismiss(Obsolete, "a name from version 2 of the module, read as a part of worker_nodes");
    servers
}

fn counted(count: &Variable<'_>, types: Vec<String>) -> Servers {
    match count.number().unwrap_or(0) {
        count @ ..=MOST_SERVERS => {
            (1..=count).map(|id| (id, Sort { types: types.clone(), ..Sort::default() })).collect()
        }
        _ => {
            count.report(Invalid, TOO_MANY);
            Vec::new()
        }
    }
}

fn add_listed(list: &Variable<'_>, location: &str, servers: &mut Servers) {
    let nodes = list.items();
    if nodes.len() > MOST_SERVERS {
        return list.dismiss(Invalid, TOO_MANY);
    }
    for node in nodes {
        let id = node.get("id").number().unwrap_or(servers.len() + 1);
        let mut taints = Vec::from_iter(node.get("taints").whole_items().iter().map(taint));
        taints.sort();
        let sort =
            Sort { types: types(&node.get("type"), None, location), labels: node.get("labels").text_map(), taints };
        servers.extend(node.is_object().then_some((id, sort)));
    }
    servers.sort_by_key(|(id, _)| *id);
}

fn taint(taint: &Variable<'_>) -> String {
    let [key, value, effect] = ["key", "value", "effect"].map(|field| taint.get(field).text_or(""));
    format!("{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
}

fn types(variable: &Variable<'_>, default: Option<&str>, location: &str) -> Vec<String> {
    let Some(name) = variable.text().or(default.map(str::to_owned)) else { return Vec::new() };
    let is_sold = name.starts_with("cpx") && STILL_SELL_FIRST_CPX.contains(&location);
    match SUCCESSORS.into_iter().find(|(_, retired)| retired.contains(&name.as_str()) && !is_sold) {
        Some((successor, _)) => {
            variable
                .report(Obsolete, format!("{name} is no longer sold. New servers get {successor}; keep {name} listed only while some run on it"));
            vec![successor.to_owned(), name]
        }
        None => vec![name],
    }
}

fn control_planes(list: &Variable<'_>, servers: &Servers, cluster: &str, file: &mut Yaml) {
    let sorts = || servers.iter().map(|(_, sort)| sort);
    let mut shared = sorts().next().cloned().unwrap_or_default();
    if sorts().any(|sort| sort.types != shared.types) {
        list.report(Changed, "control planes share one list of types. Each keeps its own, and new ones get the first");
    }
    shared.types = Vec::from_iter(sorts().flat_map(|sort| sort.types.clone()).collect::<IndexSet<_>>());
    shared.labels.retain(|key, value| sorts().all(|sort| sort.labels.get(key) == Some(value)));
    shared.taints.retain(|taint| sorts().all(|sort| sort.taints.contains(taint)));
    file.set("controlPlane", pool(servers.len(), &shared));
    for (number, (id, sort)) in (1..).zip(servers) {
        let mut labels = sort.labels.clone();
        labels.retain(|key, _| !shared.labels.contains_key(key));
        file.set_any(&format!("nodes.{}-cp-{number}.labels", cluster.replace('.', "-")), labels);
        for taint in sort.taints.iter().filter(|taint| !shared.taints.contains(taint)) {
            list.report(NoEquivalent, format!("control planes share their taints, so {taint} of id {id} is left out"));
        }
    }
}

fn workers(variables: &Variable<'_>, servers: &Servers, file: &mut Yaml) {
    let patches = variables.get("talos_worker_extra_config_patches");
    if servers.is_empty() {
        file.at("workers").note("so the control planes run workloads");
        return patches.unused("the file has no worker");
    }
    let mut pools = Vec::<(&Sort, Vec<usize>)>::new();
    for (id, sort) in servers {
        match pools.iter_mut().find(|(known, _)| *known == sort) {
            Some((_, ids)) => ids.push(*id),
            None => pools.push((sort, vec![*id])),
        }
    }
    let (patches, workers) = (embedded::patches(&patches), file.at("workers"));
    for (sort, ids) in &pools {
        let stem = sort.types.last().filter(|_| pools.len() > 1).map_or("worker", String::as_str);
        let mut names = std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-pool{number}")));
        let name = names.find(|name| workers.get(name).is_none()).unwrap_or_default();
        let mut pool = pool(ids.len(), sort);
        pool.set_any("patches", patches.clone());
        pool.note(format!("the module's {}", Vec::from_iter(ids.iter().map(|id| format!("worker-{id}"))).join(", ")));
        *workers.entry(&name) = pool;
    }
}

fn pool(count: usize, sort: &Sort) -> Yaml {
    let mut pool = Yaml::default();
    pool.set("count", count);
    match &sort.types[..] {
        [only] => pool.set_any("type", only.as_str()),
        types => pool.set_any("type", types.to_vec()),
    }
    pool.set_any("labels", sort.labels.clone());
    pool.set_any("taints", sort.taints.clone());
    pool
}
