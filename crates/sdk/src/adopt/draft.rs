//! A heritage while it is being worked out, and its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use talos_cloud_core::{Action, ClusterId, Error, Result, Secret};
use talos_cloud_engine::Change;
use talos_cloud_talos::{Edit, to_yaml};

use super::heritage::{FORMAT, Heritage, INDEX};
use crate::files::write_private;

/// A file that has none of these is taken to hold no secret.
const SECRET_WORDS: [&str; 11] =
    ["auth", "content", "credential", "env", "header", "hook", "key", "pass", "secret", "token", "@"];
const PATCH_HEAD: &str = "# How the adopted nodes' configs differ from those that talos-cloud makes.\n";

#[derive(Default)]
pub(super) struct Draft {
    pub cluster_id: Option<ClusterId>,
    /// Keys of the cluster file.
    pub defaults: Value,
    pub left_alone: BTreeSet<String>,
    pub installers: BTreeMap<String, String>,
    /// By path.
    pub patches: BTreeMap<String, Vec<Edit>>,
}

impl Draft {
    /// As it will be read once it is saved.
    pub fn heritage(&self, folder: PathBuf) -> Result<Heritage> {
        Heritage::of(folder, self.files())
    }

    /// Adds keys, which prevail over those that it has.
    pub fn add_defaults(&mut self, keys: Value) {
        merge(&mut self.defaults, keys);
    }

    pub fn changes(&self, folder: &Path) -> Vec<Change> {
        let change = |(name, text): (String, Secret)| {
            let detail = if may_hold_secrets(&text) { "may hold secrets, so Git ignores it" } else { "" };
            let mut change = Change::new(Action::Create, "file", folder.join(&name).display(), detail);
            let line =
                |edit: &Edit| format!("{} {}", if edit.only_deletes() { "without" } else { "with" }, edit.path());
            change.fields = self.patches.get(&name).into_iter().flatten().map(line).collect();
            change
        };
        self.files().into_iter().map(change).collect()
    }

    /// Writes the folder in one step. If it exists with other files, it is set aside, and its new name is returned.
    pub fn save(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let mut files = self.files();
        let secret = files.iter().filter(|(_, text)| may_hold_secrets(text));
        let ignored: String = secret.map(|(name, _)| format!("/{name}\n")).collect();
        files.insert(".gitignore".to_owned(), Secret::new(ignored));
        let is_saved = |(name, text): (&String, &Secret)| {
            std::fs::read(folder.join(name)).is_ok_and(|saved| saved == text.expose().as_bytes())
        };
        if files.iter().all(is_saved) {
            return Ok(None);
        }
        let failed = |cause| Error::permanent(format!("cannot write {}: {cause}", folder.display()));
        let parent = folder.parent().unwrap_or(folder);
        let temporary = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent)).map_err(failed)?;
        // `.gitignore` sorts first, so it is there before any secret.
        files.iter().try_for_each(|(name, text)| write_private(&temporary.path().join(name), text))?;
        let former = folder.exists().then(|| Heritage::set_aside(folder, "replaced")).transpose()?;
        std::fs::rename(temporary.keep(), folder).map(|()| former).map_err(failed)
    }

    pub fn files(&self) -> BTreeMap<String, Secret> {
        let patch = |edits| Secret::new(format!("{PATCH_HEAD}{}", Edit::patch(edits).expose()));
        let patches = self.patches.iter().map(|(path, edits)| (path.clone(), patch(edits)));
        patches.chain([(INDEX.to_owned(), self.index())]).collect()
    }

    fn index(&self) -> Secret {
        let mut text = "# What `talos-cloud adopt` found. Every command reads it with the cluster file.\n".to_owned();
        for (key, value, comment) in [
            ("format", json!(FORMAT), "Of this folder."),
            ("clusterId", json!(self.cluster_id), "The cluster that it was found in."),
            ("defaults", self.defaults.clone(), "Each of these counts where the cluster file leaves it out."),
            ("leftAlone", json!(self.left_alone), "Add-ons that others have installed, and that `up` never touches."),
            ("installers", json!(self.installers), "What nodes are upgraded with. The tag follows `talos.version`."),
            (
                "patches",
                json!(Vec::from_iter(self.patches.keys())),
                "The file's own come between patches and overrides.",
            ),
        ] {
            if ![Value::Null, json!([]), json!({})].contains(&value) {
                text += &format!("\n# {comment}\n{}", to_yaml(json!({key: value})).expose());
            }
        }
        Secret::new(text)
    }
}

fn may_hold_secrets(text: &Secret) -> bool {
    let mut lines = text.expose().lines().filter(|line| !line.starts_with('#')).map(str::to_lowercase);
    lines.any(|line| SECRET_WORDS.iter().any(|word| line.contains(word)))
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}
