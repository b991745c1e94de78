//! A member's keys over the base's. Each value keeps its place, so a mistake is reported in the file that has it.

use std::path::Path;

use talos_cloud_core::yaml::{Entry, Node, Scalar, Value};
use talos_cloud_core::{ClusterName, Error, Place, Problems};

/// Paths of keys, in which `*` is any key or any item of a list.
type Patterns = &'static [&'static str];

const SECRETS: Patterns =
    &["argocd.repository.password", "argocd.repository.sshKey", "registries.*.password", "tailscale.authKey"];
const HELM_VALUES: Patterns = &["argocd.values", "addons.*.values", "addons.charts.*.values"];
const PATCHES: Patterns =
    &["talos.patches.*", "controlPlane.patches.*", "workers.*.patches.*", "nodes.*.patches.*", "*.nodes.*.patches.*"];
const OTHER_FILES: Patterns =
    &["argocd.chart", "addons.*.chart", "addons.charts.*.chart", "addons.manifests.*.paths.*"];

/// The cluster file of the member whose name stands at `place`.
pub(super) fn member(
    base: &Node,
    name: &ClusterName,
    place: &Place,
    overrides: &Node,
    problems: &mut Problems,
) -> Node {
    if !overrides.is_null() && !is_mapping(overrides) {
        let error = Error::input("expected a mapping of the keys that differ from the base's");
        problems.add(error.at(&overrides.place).with_hint("write `{}` if none does"));
    }
    if overrides.get("name").is_some_and(|other| other.text() != Some(name.as_str())) {
        let error = Error::input("a cluster's name is its key under `clusters`").at(overrides.place_of(&["name"]));
        problems.add(error.with_hint("take `name` out"));
    }
    let text = |text: &str| Scalar { text: text.to_owned(), plain: false };
    let value = Node { place: place.clone(), value: Value::Scalar(text(name.as_str())) };
    let mut entries = merge(base.entries(), overrides, &[], problems);
    entries.retain(|entry| entry.key.text != "name");
    entries.push(Entry { key: text("name"), key_place: place.clone(), value });
    Node { place: base.place.clone(), value: Value::Mapping(entries) }
}

fn merge(base: Vec<&Entry>, overrides: &Node, above: &[&str], problems: &mut Problems) -> Vec<Entry> {
    let mut entries: Vec<Entry> = base.into_iter().cloned().collect();
    for entry in overrides.entries() {
        let path = [above, &[entry.key.text.as_str()]].concat();
        let index = entries.iter().position(|known| known.key.text == entry.key.text);
        let old = index.map(|index| entries.remove(index));
        // Helm has its own use for null.
        let is_for_helm = (1..path.len()).any(|length| matches(HELM_VALUES, &path[..length]));
        let value = match &entry.value.value {
            Value::Scalar(scalar) if scalar.is_null() && !is_for_helm => match (scalar.text.is_empty(), old) {
                (false, _) => continue,
                (true, None) => entry.value.clone(),
                (true, Some(old)) => {
                    let error = Error::input(format!("`{}` has no value", entry.key.text)).at(&entry.key_place);
                    problems.add(error.with_hint("leave the key out to keep the base's, or write `null` to remove it"));
                    old.value
                }
            },
            // `workers: {}` means here what it means in a cluster file.
            Value::Mapping(own) if !(matches(SECRETS, &path) || own.is_empty() && path == ["workers"]) => {
                let inherited = old.as_ref().map(|old| old.value.entries()).unwrap_or_default();
                let value = Value::Mapping(merge(inherited, &entry.value, &path, problems));
                Node { place: entry.value.place.clone(), value }
            }
            _ => entry.value.clone(),
        };
        let merged = Entry { key: entry.key.clone(), key_place: entry.key_place.clone(), value };
        entries.insert(index.unwrap_or(entries.len()), merged);
    }
    entries
}

/// The overrides with their relative paths starting at `folder`, since a member's start at the base's folder.
pub(super) fn anchored(node: &Node, folder: &Path, path: &[&str]) -> Node {
    let below = |node: &Node, key: &str| anchored(node, folder, &[path, &[key]].concat());
    let value = match &node.value {
        Value::Mapping(_) => {
            let entry = |entry: &Entry| Entry { value: below(&entry.value, &entry.key.text), ..entry.clone() };
            Value::Mapping(node.entries().into_iter().map(entry).collect())
        }
        Value::Sequence(items) => {
            Value::Sequence(items.iter().enumerate().map(|(index, item)| below(item, &index.to_string())).collect())
        }
        Value::Scalar(_) => match node.text().and_then(|text| file_named(text, path)) {
            Some(file) => Value::Scalar(Scalar { text: folder.join(file).display().to_string(), plain: false }),
            None => node.value.clone(),
        },
    };
    Node { place: node.place.clone(), value }
}

fn file_named<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    match path {
        [secret @ .., "file"] if matches(SECRETS, secret) => (!text.starts_with("~/")).then_some(text),
        [secret @ .., "command", "0"] if matches(SECRETS, secret) => text.contains('/').then_some(text),
        _ if matches(PATCHES, path) => Some(text.strip_prefix('@').unwrap_or(text)),
        _ => matches(OTHER_FILES, path).then_some(text),
    }
}

fn matches(patterns: Patterns, path: &[&str]) -> bool {
    patterns.iter().any(|pattern| {
        pattern.split('.').count() == path.len()
            && pattern.split('.').zip(path).all(|(wanted, key)| wanted == "*" || wanted == *key)
    })
}

fn is_mapping(node: &Node) -> bool {
    matches!(node.value, Value::Mapping(_))
}
