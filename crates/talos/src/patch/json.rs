//! RFC 6902 patches, which Talos applies only to a config of one document.

use json_patch::PatchOperation;
use serde_json::{Value as Json, json};
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Place, Problems, Result};

use crate::config::Documents;
use crate::document::{Decoder, MAX_PROBLEMS, free_value};
use crate::emit;
use crate::table::Table;
use crate::value::Value;

const MAX_OPERATIONS: usize = 1000;
const MAX_DEPTH: usize = 64;

pub(super) struct Operations {
    place: Place,
    operations: Vec<(Place, Json)>,
}

impl Operations {
    pub fn new(list: &Node) -> Result<Self> {
        if let Some(extra) = list.items().get(MAX_OPERATIONS) {
            return Err(Error::input("the patch is past the limit of 1,000 operations").at(&extra.place));
        }
        let (operations, mistakes): (Vec<_>, Vec<_>) = list.items().iter().map(operation).partition(Result::is_ok);
        let mut problems = Problems::default();
        mistakes.into_iter().filter_map(Result::err).take(MAX_PROBLEMS).for_each(|error| problems.add(error));
        problems.finish_with(Some(Self {
            place: list.place.clone(),
            operations: operations.into_iter().flatten().collect(),
        }))
    }

    pub fn apply(&self, documents: &mut Documents, table: &'static Table) -> Result<()> {
        let Some(document) = documents.values().next().filter(|_| documents.len() == 1) else {
            return Err(Error::input("Talos applies no JSON patch (RFC 6902) to a config of several documents")
                .with_hint("write the fields as they stand in the config, starting with `machine:` or `cluster:`"));
        };
        let mut json = document.written().to_json();
        for (place, operation) in &self.operations {
            let operation = typed(as_talos_runs_it(operation.clone(), &json), place)?;
            json_patch::patch(&mut json, &[operation])
                .map_err(|error| Error::input(format!("the operation fails: {}", error.kind)).at(place))?;
            // Each copy of a value into itself doubles it.
            if depth(&json) > MAX_DEPTH || json.to_string().len() > yaml::MAX_FILE_BYTES {
                return Err(
                    Error::input("the operation takes the config past the limit of 4 MiB or 64 levels").at(place)
                );
            }
        }
        let mut decoder = Decoder::new(table);
        let mut nodes = yaml::parse_generated(&self.place.file, &emit::document(&Value::from(json)))?;
        nodes.iter_mut().for_each(|node| relocate(node, &self.place));
        let patched = nodes.iter().filter_map(|node| decoder.document(node));
        *documents = patched.map(|document| (document.identity(), document)).collect();
        decoder.finish()
    }
}

fn depth(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn operation(node: &Node) -> Result<(Place, Json)> {
    let json = free_value(node, &node.place)?.to_json();
    typed(json.clone(), &node.place)?;
    Ok((node.place.clone(), json))
}

fn typed(operation: Json, place: &Place) -> Result<PatchOperation> {
    // The library's message could repeat a value.
    serde_json::from_value(operation).map_err(|_| {
        Error::input("a patch that is a list holds JSON patch operations, and this is not one")
            .at(place)
            .with_hint("each has an `op`, a `path` that starts with `/`, and a `value` or `from` if the `op` needs one")
    })
}

/// Talos goes beyond the RFC: a negative index counts from the end, and `replace` and `copy` take an absent key.
fn as_talos_runs_it(mut operation: Json, config: &Json) -> Json {
    let text = |key| operation[key].as_str().unwrap_or_default().to_owned();
    let (op, path, from) = (text("op"), text("path"), text("from"));
    let parent = |path: &str| path.rsplit_once('/').and_then(|(parent, _)| config.pointer(parent));
    let is_lacking = |path| config.pointer(path).is_none() && parent(path).is_some_and(Json::is_object);

    if let (Some(Json::Array(items)), Some((list, last))) = (parent(&path), path.rsplit_once('/'))
        && let Some(back) = last.strip_prefix('-').and_then(|back| back.parse().ok())
        && let Some(index) =
            (items.len() + usize::from(!matches!(&*op, "remove" | "replace" | "test"))).checked_sub(back)
    {
        operation["path"] = format!("{list}/{index}").into();
    }
    match op.as_str() {
        "replace" if is_lacking(&path) => operation["op"] = "add".into(),
        "copy" if is_lacking(&from) => operation = json!({"op": "add", "path": operation["path"], "value": null}),
        _ => {}
    }
    operation
}

/// The patched config is in no file, so all of it is put down to the patch.
fn relocate(node: &mut Node, place: &Place) {
    node.place = place.clone();
    match &mut node.value {
        yaml::Value::Scalar(_) => {}
        yaml::Value::Sequence(items) => items.iter_mut().for_each(|item| relocate(item, place)),
        yaml::Value::Mapping(entries) => entries.iter_mut().for_each(|entry| {
            entry.key_place = place.clone();
            relocate(&mut entry.value, place);
        }),
    }
}
