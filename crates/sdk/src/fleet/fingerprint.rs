//! Digests that tell one change from another. Comments, the order of keys and the checkout's folder do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aws_lc_rs::digest::{Context, SHA256, digest};
use serde_json::{Value, json};
use talos_cloud_core::spec::AddonSource;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Chart, Error, Result};

use super::Fleet;
use super::definition::Member;
use super::waves::Wave;
use crate::addons::Manifests;
use crate::files::read_text;

pub(super) fn of_tree(tree: &Node) -> String {
    of(&canonical(tree))
}

/// A member's keys, and the patches, charts and manifests that they name, as these are on the disk now.
pub(super) fn of_files(Member { definition, keys }: &Member) -> Result<String> {
    let (spec, folder) = (definition.spec(), &definition.folder);
    let mut parts = vec![keys.clone()];
    let of_pools = spec
        .pools
        .iter()
        .flat_map(|pool| pool.patches.iter().chain(pool.configured().iter().flat_map(|node| &node.patches)));
    let mut seen = BTreeSet::new();
    for path in spec.patches.iter().chain(of_pools).filter_map(Node::text).filter(|path| seen.insert(*path)) {
        let path = folder.join(path.strip_prefix('@').unwrap_or(path));
        parts.extend(yaml::parse(&path.display().to_string(), &read_text(&path)?)?.iter().map(of_tree));
    }
    if let Some(heritage) = &definition.heritage {
        parts.extend(heritage.documents()?.iter().map(of_tree));
    }
    parts.extend(spec.argocd.chart.as_deref().map(of_content).transpose()?);
    for entry in spec.addons.entries.iter().filter(|entry| entry.enabled != Some(false)) {
        let chart = match &entry.source {
            AddonSource::BuiltIn { chart, .. } => chart.as_ref(),
            AddonSource::Chart(addon) => match &addon.chart {
                Chart::Local(path) => Some(path),
                _ => None,
            },
            AddonSource::Manifests { paths, urls, namespace } => {
                parts.push(Manifests::load(folder, paths, urls, namespace.as_deref())?.digest);
                None
            }
        };
        parts.extend(chart.map(|chart| of_content(&folder.join(chart))).transpose()?);
    }
    Ok(of(&json!(parts)))
}

/// What a wave's gate asks of a cluster.
pub(super) fn of_gate(fleet: &Fleet, wave: &Wave) -> Result<String> {
    let check = wave.check.as_ref();
    let script = check.and_then(|check| check.script()).as_deref().map(of_content).transpose()?;
    let own: Vec<_> = fleet.own_gates.iter().map(|(name, _)| name).collect();
    Ok(of(&json!([wave.soak.as_secs_f64(), check.map(|check| (&check.program, &check.arguments)), script, own])))
}

/// Of a file, or of all the files in a folder.
fn of_content(path: &Path) -> Result<String> {
    let unreadable = |cause: std::io::Error| Error::input(format!("cannot read {}: {cause}", path.display()));
    let mut all = Context::new(&SHA256);
    for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|cause| unreadable(cause.into()))?;
        if entry.file_type().is_file() {
            all.update(entry.path().strip_prefix(path).unwrap_or(path).as_os_str().as_encoded_bytes());
            all.update(&std::fs::read(entry.path()).map_err(unreadable)?);
        }
    }
    Ok(hex::encode(all.finish()))
}

fn canonical(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Scalar(_) => json!(node.text()),
        yaml::Value::Sequence(items) => items.iter().map(canonical).collect(),
        yaml::Value::Mapping(_) => {
            let entries = node.entries().into_iter().map(|entry| (entry.key.text.clone(), canonical(&entry.value)));
            entries.collect::<BTreeMap<_, _>>().into_iter().collect()
        }
    }
}

fn of(value: &Value) -> String {
    hex::encode(digest(&SHA256, value.to_string().as_bytes()))
}
