//! RFC 6902 patches, which Talos applies only to a config of one document.

use json_patch::{AddOperation, PatchOperation};
use serde_json::Value as Json;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Place, Problems, Result};

use crate::config::Documents;
use crate::document::{Decoder, free_value};
use crate::emit;
use crate::table::Table;
use crate::value::Value;

pub(super) struct Operations {
    place: Place,
    operations: Vec<(Place, PatchOperation)>,
}

impl Operations {
    pub fn new(list: &Node) -> Result<Self> {
        let mut problems = Problems::default();
        let operations = list.items().iter().filter_map(|item| problems.check(operation(item))).collect();
        problems.finish_with(Some(Self { place: list.place.clone(), operations }))
    }

    pub fn apply(&self, documents: &mut Documents, table: &'static Table) -> Result<()> {
        let Some(document) = documents.values().next().filter(|_| documents.len() == 1) else {
            return Err(Error::input("Talos applies no JSON patch (RFC 6902) to a config of several documents")
                .with_hint("write the fields as they stand in the config, starting with `machine:` or `cluster:`"));
        };
        let mut json = document.written().to_json();
        for (place, operation) in &self.operations {
            json_patch::patch(&mut json, &[as_talos_runs_it(operation)])
                .map_err(|error| Error::input(format!("the operation fails: {}", error.kind)).at(place))?;
        }
        let mut decoder = Decoder::new(table);
        let mut nodes = yaml::parse(&self.place.file, &emit::document(&Value::from(json)))?;
        nodes.iter_mut().for_each(|node| relocate(node, &self.place));
        let patched = nodes.iter().filter_map(|node| decoder.document(node));
        *documents = patched.map(|document| (document.identity(), document)).collect();
        decoder.finish()
    }
}

fn operation(node: &Node) -> Result<(Place, PatchOperation)> {
    let json: Json = free_value(node, &node.place)?.to_json();
    // The library's message could repeat a value.
    let operation = serde_json::from_value(json).map_err(|_| {
        Error::input("a patch that is a list holds JSON patch operations, and this is not one")
            .at(&node.place)
            .with_hint("each has an `op`, a `path` that starts with `/`, and a `value` or `from` if the `op` needs one")
    })?;
    Ok((node.place.clone(), operation))
}

/// Talos lets `replace` set a key that does not exist yet.
fn as_talos_runs_it(operation: &PatchOperation) -> PatchOperation {
    match operation.clone() {
        PatchOperation::Replace(replace) if replace.path.last().is_some_and(|last| last.to_index().is_err()) => {
            PatchOperation::Add(AddOperation { path: replace.path, value: replace.value })
        }
        other => other,
    }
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
