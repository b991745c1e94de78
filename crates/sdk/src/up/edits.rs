//! The edits that a running cluster cannot take, because they would lose data, lock people out or skip a version.

use std::collections::{BTreeMap, BTreeSet};

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, KubernetesVersion, NodeName, Result};
use talos_cloud_talos::{Component, Effect, FieldChange, compatibility};

use crate::addons;
use crate::blueprint::{Blueprint, KUBELET_SKEW};
use crate::nodes::Census;
use crate::nodes::planner::{Node, View};
use crate::state::{Intent, State};

/// The version that every API server has reached. One that is being changed has not proved its own yet.
pub(super) fn kubernetes_floor(state: &State, census: &Census) -> KubernetesVersion {
    let control_planes = census.nodes.iter().filter(|(_, seen)| seen.role == Role::ControlPlane);
    let versions: BTreeSet<_> = control_planes
        .map(|(name, seen)| {
            let comparison = seen.comparison.as_ref().filter(|_| state.intent(name).is_none())?;
            comparison.live.version_of(Component::ApiServer)
        })
        .collect();
    let recorded = &state.versions.kubernetes;
    match versions.iter().flatten().next() {
        // Further apart than one step, the cluster was upgraded by other means and the record says nothing.
        Some(live) if versions.contains(&None) && live.release().1 <= recorded.release().1 + 1 => live.min(recorded),
        Some(live) => live,
        None => recorded,
    }
    .clone()
}

/// Checks the step from what each node runs, or from the record if none answers.
pub(super) fn check_versions(
    blueprint: &Blueprint,
    state: &State,
    floor: &KubernetesVersion,
    census: &Census,
) -> Result<()> {
    let (spec, wanted) = (&blueprint.spec, &blueprint.versions);
    let comparisons = || census.nodes.values().filter_map(|seen| seen.comparison.as_ref());
    // A patch may name other images than the file's version.
    let patched = comparisons().find_map(|it| it.wanted.version_of(Component::ApiServer));
    let kubernetes = patched.as_ref().unwrap_or(&wanted.kubernetes);
    let mut running: BTreeSet<_> = census.examined().map(|(.., examined)| &examined.version).collect();
    if running.is_empty() {
        running.insert(&state.versions.talos);
    }
    for talos in running {
        let key = if talos.release() == wanted.talos.release() { "kubernetes" } else { "talos" };
        let checked = compatibility::check_upgrade((talos, floor), (&wanted.talos, kubernetes));
        checked.map_err(|error| error.at(spec.place_of(&[key, "version"])))?;
    }

    // Only a node whose upgrade has not ended well may go back.
    let settled = census.nodes.iter().filter(|(name, _)| state.intent(name) != Some(Intent::Away));
    let newest = settled.filter_map(|(_, seen)| seen.comparison.as_ref()?.live.version_of(Component::ApiServer)).max();
    if let Some(newest) = newest.filter(|newest| newest > kubernetes) {
        let checked = compatibility::check_upgrade((&wanted.talos, &newest), (&wanted.talos, kubernetes));
        checked.map_err(|error| error.at(spec.place_of(&["kubernetes", "version"])))?;
    }

    // Kubelets go last, so the oldest must bear the new Talos and the new API servers.
    let reported = census.kubernetes.iter().flat_map(|registry| &registry.nodes);
    let reported = reported.filter_map(|(name, node)| Some((node.kubelet_version.as_ref()?.parse().ok()?, name)));
    let is_moving = floor.release() < kubernetes.release() || comparisons().any(|it| it.needs_upgrade);
    let Some((kubelet, node)) = reported.min().filter(|_| is_moving) else { return Ok(()) };
    let is_borne = KubernetesVersion::release(&kubelet).1 + KUBELET_SKEW >= kubernetes.release().1;
    if is_borne && compatibility::check(&wanted.talos, &kubelet).is_ok() {
        return Ok(());
    }
    let error = Error::refused(format!(
        "the kubelet of {node} is at {kubelet}, which is too old for Talos {} with Kubernetes {kubernetes}",
        wanted.talos
    ));
    Err(error.with_hint("raise that pool's `kubeletVersion` in a run of its own first"))
}

/// One refusal for each field that cannot change, however many nodes have it.
pub(super) fn config_refusals(blueprint: &Blueprint, view: &View, census: &Census) -> Vec<Error> {
    // Wiping a listed machine leaves Talos on its disk.
    let stays_installed = |change: &FieldChange| blueprint.layout.lists_machines && change.is_of_install();
    let mut fields: BTreeMap<_, (&FieldChange, Vec<&NodeName>)> = BTreeMap::new();
    for node in view.in_scope() {
        let comparison = census.nodes.get(&node.name).and_then(|seen| seen.comparison.as_ref());
        for (change, effect) in comparison.iter().flat_map(|it| &it.changes) {
            let is_refused = match effect {
                Effect::NewMachine(_) => !view.is_leaving(node) || stays_installed(change),
                other => matches!(other, Effect::Forbidden(_)),
            };
            if is_refused {
                let (_, nodes) = fields.entry(*effect).or_insert((change, Vec::new()));
                nodes.extend((nodes.last() != Some(&&node.name)).then_some(&node.name));
            }
        }
    }
    let refusal = |(effect, (change, nodes)): (Effect, (&FieldChange, Vec<&NodeName>))| {
        let names: Vec<_> = nodes.iter().map(|name| name.as_str()).collect();
        let (reason, hint) = match effect {
            Effect::NewMachine(reason) if stays_installed(change) => {
                (reason, "take the node out of the file, run `up`, erase its old disk, and put it back".to_owned())
            }
            Effect::NewMachine(reason) => (reason, format!("rebuild them with it: `replace {}`", names.join(" "))),
            Effect::Forbidden(reason) => (reason, "undo the edit; only a new cluster can have it".to_owned()),
            _ => return None,
        };
        Some(
            Error::refused(format!("`{}` cannot change on {}: {reason}", change.path, some_of(&names))).with_hint(hint),
        )
    };
    fields.into_iter().filter_map(refusal).chain(addons::refusals(&blueprint.spec, census)).collect()
}

/// Refuses to delete or wipe a living node with the only copy of a claim's data.
pub(super) async fn check_volumes(view: &View, census: &Census, is_erased: impl Fn(&Node) -> bool) -> Result<()> {
    let leaving: Vec<_> = view.nodes.iter().filter(|node| is_erased(node) && node.running().is_some()).collect();
    let Some(registry) = census.kubernetes.as_ref().ok().filter(|_| !leaving.is_empty()) else { return Ok(()) };
    let volumes = registry.client.local_volumes().await?;
    let Some((node, claims)) = leaving.iter().find_map(|node| volumes.get_key_value(node.name.as_str())) else {
        return Ok(());
    };
    let claims: Vec<_> = claims.iter().map(String::as_str).collect();
    Err(Error::refused(format!("the data of the volume claim {} is on {node} alone", some_of(&claims)))
        .with_hint("move or delete it first, or give it up with --force"))
}

pub(super) fn some_of(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => (*only).to_owned(),
        [first, others @ ..] => format!("{first} and {} more", others.len()),
    }
}
