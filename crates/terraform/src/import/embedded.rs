//! The YAML that variables hold as text, such as patches and Helm values, less its secrets.

use talos_cloud_core::yaml::{self, Node, Value};

use super::FindingKind::{Invalid, Obsolete, Secret};
use super::variable::Variable;
use super::yaml::{Data, Yaml};

/// Below `machine.files` or `cluster.etcd`, a part without its secret may not be valid.
const PATCH_DEPTH: usize = 2;
const MAX_TEXTS: usize = 100;
const MAX_BYTES: usize = 1 << 20;
const JSON_PATCH: &str =
    "left out, since Talos takes no JSON patch for a config of several documents: write a merge patch";
const TO_A_FILE: &str = "`adopt` recovers it from the nodes; for a new cluster, put it in a patch file of its own";

/// One patch for each document of a list of patches.
pub fn patches(list: &Variable<'_>) -> Vec<Yaml> {
    let mut patches = Vec::new();
    for (item, documents) in parse_each(list) {
        for mut patch in documents {
            match (&patch.data, patch.get("kind").and_then(Yaml::spelling)) {
                (Data::List(_), _) => item.report(Obsolete, JSON_PATCH),
                (_, Some(kind)) if item.ledger.secrets.is_in(&patch) => {
                    let kind = item.ledger.secrets.shown(kind);
                    item.report(Secret, format!("its {kind} is left out, as it may hold a secret. {TO_A_FILE}"));
                }
                _ => {
                    remove_secrets(&item, &mut patch, PATCH_DEPTH, TO_A_FILE);
                    patches.extend((!patch.is_empty()).then_some(patch));
                }
            }
        }
    }
    patches
}

/// A list of files of values, merged.
pub fn helm_values(list: &Variable<'_>) -> Yaml {
    let mut merged = Yaml::default();
    for (item, documents) in parse_each(list) {
        for mut values in documents {
            if matches!(values.data, Data::Map(_)) {
                remove_secrets(&item, &mut values, usize::MAX, "Helm stores values readably, so name a Secret instead");
                merged.merge(values);
            } else {
                item.report(Invalid, "left out, since it is not a mapping");
            }
        }
    }
    merged
}

/// A program's arguments or the kernel's settings, by name.
pub fn arguments(map: &Variable<'_>) -> Yaml {
    let mut arguments = Yaml::from(map.text_map());
    remove_secrets(map, &mut arguments, 1, TO_A_FILE);
    arguments
}

/// A kernel module's, each as `NAME=VALUE`.
pub fn parameters(list: &Variable<'_>) -> Vec<String> {
    let without_secret = |item: &Variable<'_>| {
        let text = item.text()?;
        if item.ledger.secrets.is_in_text(&text) {
            item.report(Secret, format!("left out, as it may hold a secret. {TO_A_FILE}"));
            return None;
        }
        Some(text)
    };
    list.items().iter().filter_map(without_secret).collect()
}

fn remove_secrets(variable: &Variable<'_>, mapping: &mut Yaml, depth: usize, advice: &str) {
    for path in variable.ledger.secrets.remove_from(mapping, depth) {
        variable.report(Secret, format!("its `{path}` is left out, as it may hold a secret. {advice}"));
    }
}

/// The documents of each text. Aliases let a short one stand for megabytes, so a list has limits of its own.
fn parse_each<'a>(list: &Variable<'a>) -> Vec<(Variable<'a>, Vec<Yaml>)> {
    let (mut parsed, mut size) = (Vec::new(), 0);
    for item in list.items() {
        let nodes = documents(&item);
        size += nodes.iter().map(Node::size).sum::<usize>();
        if parsed.len() == MAX_TEXTS || size > MAX_BYTES {
            list.dismiss(Invalid, format!("left out, since it is past the limit of {MAX_TEXTS} texts or 1 MiB"));
            return Vec::new();
        }
        parsed.push((item, nodes.iter().map(tree).collect()));
    }
    parsed
}

fn documents(variable: &Variable<'_>) -> Vec<Node> {
    let nodes = yaml::parse("the text", &variable.verbatim().unwrap_or_default()).unwrap_or_else(|error| {
        let line = error.place().map_or(1, |place| place.line);
        let cause = variable.ledger.secrets.shown(error.message());
        variable.report(Invalid, format!("left out, because of its line {line}: {cause}"));
        Vec::new()
    });
    let (texts, documents): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| node.text().is_some());
    if !texts.is_empty() {
        variable.report(Invalid, "left out, since it is not a mapping");
    }
    documents
}

fn tree(node: &Node) -> Yaml {
    // `0644` and `yes` mean what the field makes of them. With other characters than these, a scalar is text anywhere.
    let may_be_typed =
        |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-._".contains(letter));
    let data = match &node.value {
        Value::Scalar(scalar) if scalar.is_null() => Data::Plain("null".to_owned()),
        Value::Scalar(scalar) if scalar.plain && may_be_typed(&scalar.text) => Data::Plain(scalar.text.clone()),
        Value::Scalar(scalar) => Data::Text(scalar.text.clone()),
        Value::Sequence(items) => Data::List(items.iter().map(tree).collect()),
        Value::Mapping(_) => {
            Data::Map(node.entries().into_iter().map(|entry| (entry.key.text.clone(), tree(&entry.value))).collect())
        }
    };
    data.into()
}
