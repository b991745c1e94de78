//! A cluster file that is written in code.

use std::path::PathBuf;

use serde_json::{Value as Json, json};
use talos_cloud_core::yaml::{Entry, Node, Scalar, Value};
use talos_cloud_core::{Place, Result};

use crate::{Definition, Registry};

/// The keys of a cluster file, set in code. [`Definition::builder`] starts one.
///
/// Nothing is checked until [`build`](Self::build). A later value replaces an earlier one.
#[derive(Clone)]
#[must_use]
pub struct DefinitionBuilder {
    keys: Json,
    folder: PathBuf,
}

impl Definition {
    /// Starts a definition with a file's defaults, except that it has no workers until some are added.
    pub fn builder(name: &str, provider: &str) -> DefinitionBuilder {
        let keys = json!({"apiVersion": "talos-cloud/v1", "name": name, "provider": provider, "workers": {}});
        DefinitionBuilder { keys, folder: PathBuf::new() }
    }
}

impl DefinitionBuilder {
    /// Sets `controlPlane.count`.
    pub fn control_planes(self, count: usize) -> Self {
        self.set("controlPlane.count", count)
    }

    /// Adds a pool of workers, or sets its count.
    pub fn workers(self, pool: &str, count: usize) -> Self {
        self.set_at(["workers", pool, "count"], count.into())
    }

    /// Sets `talos.version`.
    pub fn talos_version(self, version: &str) -> Self {
        self.set("talos.version", version)
    }

    /// Sets `kubernetes.version`.
    pub fn kubernetes_version(self, version: &str) -> Self {
        self.set("kubernetes.version", version)
    }

    /// Sets any key of the cluster file, such as `hetzner.location`.
    ///
    /// Dots part the keys of the path. So a key with a dot of its own, such as a label's, goes into the value:
    /// `set("workers.web.labels", json!({"example.com/tier": "web"}))`.
    pub fn set(self, path: &str, value: impl Into<Json>) -> Self {
        self.set_at(path.split('.'), value.into())
    }

    /// Where relative paths start, and where `.talos-cloud` is kept. Default: the working directory.
    pub fn in_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = folder.into();
        self
    }

    /// Reads the keys as a file's are read. The error holds every problem, each with its key's path as its place.
    pub fn build(self, registry: &Registry) -> Result<Definition> {
        Definition::from_tree(tree(self.keys, &[]), &self.folder, registry, None)
    }

    fn set_at<'a>(mut self, path: impl IntoIterator<Item = &'a str>, value: Json) -> Self {
        let slot = path.into_iter().fold(&mut self.keys, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        });
        *slot = value;
        self
    }
}

/// Strings count as quoted, so `"no"` and `"1.10"` stay text.
fn tree(json: Json, path: &[&str]) -> Node {
    let quoted = |text| Scalar { text, plain: false };
    let child = |key: &str, value| tree(value, &[path, &[key]].concat());
    let entry = |(key, value): (String, Json)| {
        let value = child(&key, value);
        Entry { key: quoted(key), key_place: value.place.clone(), value }
    };
    let item = |(index, value): (usize, Json)| child(&index.to_string(), value);
    let value = match json {
        Json::Object(entries) => Value::Mapping(entries.into_iter().map(entry).collect()),
        Json::Array(items) => Value::Sequence(items.into_iter().enumerate().map(item).collect()),
        Json::String(text) => Value::Scalar(quoted(text)),
        other => Value::Scalar(Scalar { text: other.to_string(), plain: true }),
    };
    let name = if path.is_empty() { "the definition".to_owned() } else { path.join(".") };
    Node { place: Place::new(name, 0, 0), value }
}
