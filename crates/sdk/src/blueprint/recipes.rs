//! Reads the user's patches, and lists those of each node.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use talos_cloud_core::yaml::{self, MAX_FILE_BYTES, Node};
use talos_cloud_core::{Error, NodeName, Problems, Result, TalosVersion};
use talos_cloud_talos::Patch;

use super::NodeRecipe;
use crate::Definition;
use crate::files::read_text;

const MAX_PATCHES: usize = 500;

pub(super) fn recipes(
    definition: &Definition,
    talos: &TalosVersion,
    problems: &mut Problems,
) -> BTreeMap<NodeName, NodeRecipe> {
    let mut loader = Loader { folder: &definition.folder, talos, files: HashMap::new(), problems };
    let shared = loader.stack(&Stack::default(), &definition.spec.patches);
    let mut recipes = BTreeMap::new();
    for (pool_index, pool) in definition.spec.pools.iter().enumerate() {
        let of_pool = loader.stack(&shared, &pool.patches);
        for (node_index, node) in pool.configured().iter().enumerate() {
            let Stack { patches, .. } = loader.stack(&of_pool, &node.patches);
            recipes.insert(node.name.clone(), NodeRecipe { position: (pool_index, node_index), patches });
        }
    }
    recipes
}

/// Patches in the order to apply them.
#[derive(Clone, Default)]
struct Stack {
    patches: Vec<Patch>,
    size: usize,
}

struct Loader<'a> {
    folder: &'a Path,
    talos: &'a TalosVersion,
    /// Each with its size. Many nodes may name one file.
    files: HashMap<PathBuf, Result<(Patch, usize)>>,
    problems: &'a mut Problems,
}

impl Loader<'_> {
    fn stack(&mut self, below: &Stack, entries: &[Node]) -> Stack {
        let mut stack = below.clone();
        for entry in entries {
            let loaded = self.load(entry);
            let Some((patch, size)) = self.problems.check(loaded) else { continue };
            stack.patches.push(patch);
            stack.size += size;
            // A larger config could not be read back from its node.
            if stack.patches.len() > MAX_PATCHES || stack.size > MAX_FILE_BYTES {
                let error =
                    Error::input(format!("a node's patches are past the limit of {MAX_PATCHES}, or 4 MiB in all"));
                self.problems.add(error.at(&entry.place));
                return Stack::default();
            }
        }
        stack
    }

    fn load(&mut self, entry: &Node) -> Result<(Patch, usize)> {
        let decode = |documents: Vec<Node>| {
            let size = documents.iter().map(Node::size).sum();
            Ok((Patch::new(documents, self.talos)?, size))
        };
        match entry.text() {
            // It is not repeated, as it may hold secrets.
            Some(text) if text.contains('\n') || text.contains(": ") => {
                let error = Error::input("a patch written as text is taken for a path").at(&entry.place);
                Err(error.with_hint("write it as a mapping, without `|` or quotes, or move it to a file"))
            }
            Some(path) => {
                // talosctl marks a path with `@`.
                let path = self.folder.join(path.strip_prefix('@').unwrap_or(path));
                let read = |path: &PathBuf| decode(yaml::parse(&path.display().to_string(), &read_text(path)?)?);
                self.files.entry(path).or_insert_with_key(read).clone().map_err(|error| error.at(&entry.place))
            }
            None if entry.is_null() => decode(Vec::new()),
            None => decode(vec![entry.clone()]),
        }
    }
}
