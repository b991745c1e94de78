//! The folder beside an adopted cluster's file, with the keys and patches that the file lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use talos_cloud_core::spec::Role;
use talos_cloud_core::yaml::{self, Node, Value};
use talos_cloud_core::{ClusterId, ClusterName, Error, NodeName, Problems, Result, Secret};
use talos_cloud_talos::{KUBERNETES_VERSION, Patch};

use crate::Definition;
use crate::definition::only_document;
use crate::files::read_text;
use crate::state::{State, Versions};

pub(super) const INDEX: &str = "adopted.yaml";
/// Of the folder. Every later release must read it.
pub(super) const FORMAT: u32 = 1;
/// Where a rehearsal's adoptions go, out of a real cluster's way.
const REHEARSAL: &str = ".talos-cloud/rehearsal";
pub(super) const EVERY_NODE: &str = "all";
/// The subfolders of the patches that come before the file's own, and after them.
pub(super) const BEFORE: &str = "patches";
pub(super) const AFTER: &str = "overrides";

pub(crate) struct Heritage {
    pub folder: PathBuf,
    index: Index,
    /// The files of one that is only being tried.
    unsaved: BTreeMap<String, Secret>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Index {
    #[serde(rename = "format")]
    _format: u32,
    cluster_id: Option<ClusterId>,
    defaults: Option<Node>,
    left_alone: BTreeSet<String>,
    installers: BTreeMap<String, String>,
    patches: Vec<Node>,
}

/// A heritage's patches, by their paths.
pub(crate) struct Layers(BTreeMap<String, Patch>);

impl Heritage {
    /// That of the cluster in this file, if it has one. `home` is the file's folder. A rehearsal prefers its own.
    pub fn beside(file: &Node, home: &Path, provider: Option<&str>, is_rehearsal: bool) -> Result<Option<Self>> {
        let name = file.get("name").and_then(|name| name.read::<ClusterName>().ok());
        let provider = provider.or_else(|| file.get("provider")?.text());
        let Some((name, provider)) = name.zip(provider) else { return Ok(None) };
        let folders = [is_rehearsal, false].map(|is_rehearsal| folder(home, provider, &name, is_rehearsal));
        folders
            .into_iter()
            .find(|folder| folder.join(INDEX).exists())
            .map(|folder| Self::of(folder, BTreeMap::new()))
            .transpose()
    }

    pub fn folder_of(definition: &Definition) -> PathBuf {
        folder(&definition.folder, &definition.spec.provider, &definition.spec.name, definition.is_rehearsal())
    }

    pub(super) fn of(folder: PathBuf, unsaved: BTreeMap<String, Secret>) -> Result<Self> {
        let mut heritage = Self { folder, index: Index::default(), unsaved };
        let (file, text) = heritage.read(INDEX)?;
        let index = only_document(&file, &text)?;
        if let Some(format) = index.get("format").map(Node::read::<u32>).transpose()?.filter(|it| *it != FORMAT) {
            let error = Error::refused(format!("{file} has format {format}, and this version reads format {FORMAT}"));
            return Err(error.with_hint("use a newer talos-cloud"));
        }
        heritage.index = index.read()?;
        Ok(heritage)
    }

    /// Whether the adoption of this very cluster wrote it. A rehearsal of the same file reads the same folder.
    pub fn came_with(&self, state: &State) -> bool {
        state.inheritance.is_some() && self.index.cluster_id.as_ref() == Some(&state.id)
    }

    /// The YAML documents of all its files, as they are now.
    pub fn documents(&self) -> Result<Vec<Node>> {
        let mut documents = Vec::new();
        for name in [INDEX].into_iter().chain(self.index.patches.iter().filter_map(Node::text)) {
            let (file, text) = self.read(name)?;
            documents.extend(yaml::parse_generated(&file, &text)?);
        }
        Ok(documents)
    }

    /// The file, with the keys that it leaves out.
    pub fn complete(&self, file: &Node) -> Node {
        self.index.defaults.as_ref().map_or_else(|| file.clone(), |defaults| complete(file, defaults, ""))
    }

    pub fn leaves_alone(&self, addon: &str) -> bool {
        self.index.left_alone.contains(addon)
    }

    /// The repository of the node's installer, unless that follows from the file.
    pub fn installer(&self, scopes: &[String]) -> Option<&str> {
        scopes.iter().rev().find_map(|scope| self.index.installers.get(scope)).map(String::as_str)
    }

    pub fn layers(&self, versions: &Versions, problems: &mut Problems) -> Layers {
        let load = |entry: &Node| {
            let path: String = entry.read()?;
            let (file, text) = self.read(&path).map_err(|error| error.at(&entry.place))?;
            let text = text.replace(KUBERNETES_VERSION, &versions.kubernetes.to_string());
            Ok((path, Patch::new(yaml::parse_generated(&file, &text)?, &versions.talos)?.lenient()))
        };
        Layers(self.index.patches.iter().filter_map(|entry| problems.check(load(entry))).collect())
    }

    /// Renames the folder, so that it no longer counts and nothing in it is lost.
    pub fn set_aside(folder: &Path, why: &str) -> Result<PathBuf> {
        let mut names = (1_u32..).map(|number| folder.with_added_extension(format!("{why}-{number}")));
        let aside = names.find(|name| !name.exists()).unwrap_or_default();
        let failed = |cause| Error::permanent(format!("cannot rename {}: {cause}", folder.display()));
        std::fs::rename(folder, &aside).map(|()| aside).map_err(failed)
    }

    /// A file's name for people, and its text.
    fn read(&self, name: &str) -> Result<(String, String)> {
        let path = self.folder.join(name);
        let text = self.unsaved.get(name).map_or_else(|| read_text(&path), |text| Ok(text.expose().to_owned()))?;
        Ok((path.display().to_string(), text))
    }
}

impl Layers {
    /// A node's patches, from those that the file gives it.
    pub fn around(&self, of_file: &[Patch], scopes: &[String]) -> Vec<Patch> {
        let layer = |layer| scopes.iter().filter_map(move |scope| self.0.get(&patch_path(layer, scope)));
        layer(BEFORE).chain(of_file).chain(layer(AFTER)).cloned().collect()
    }
}

/// The groups that a node belongs to, from the widest.
pub(crate) fn scopes(role: Role, pool: &str, node: &NodeName) -> [String; 4] {
    [EVERY_NODE.to_owned(), role.to_string(), format!("pool-{pool}"), node_scope(node)]
}

pub(super) fn node_scope(node: &NodeName) -> String {
    format!("node-{node}")
}

pub(super) fn patch_path(layer: &str, scope: &str) -> String {
    format!("{layer}/{scope}.yaml")
}

fn folder(home: &Path, provider: &str, name: &ClusterName, is_rehearsal: bool) -> PathBuf {
    let home = if is_rehearsal { &home.join(REHEARSAL) } else { home };
    home.join("adopted").join(provider).join(name.as_str())
}

/// `key` is the one that both stand under.
fn complete(written: &Node, defaults: &Node, key: &str) -> Node {
    let (Value::Mapping(_), Value::Mapping(_)) = (&written.value, &defaults.value) else {
        // A block whose keys are all commented out is null.
        let is_empty_block = written.is_null() && !defaults.entries().is_empty();
        return if is_empty_block { defaults.clone() } else { written.clone() };
    };
    let mut entries: Vec<_> = written.entries().into_iter().cloned().collect();
    for default in defaults.entries() {
        let name = default.key.text.as_str();
        match entries.iter_mut().find(|entry| entry.key.text == name) {
            Some(entry) => entry.value = complete(&entry.value, &default.value, name),
            // Whether there is such a pool or a repository is for the file alone to say.
            None if key == "workers" || (key, name) == ("argocd", "repository") => {}
            None => entries.push(default.clone()),
        }
    }
    Node { place: written.place.clone(), value: Value::Mapping(entries) }
}
