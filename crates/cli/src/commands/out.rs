//! The folder that `--out` names, whose files hold a cluster's keys.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use talos_cloud_sdk::{Error, Result, Secret};

use super::Context;

impl Context<'_> {
    /// Writes the files for their owner alone, once Git ignores them, and lists them.
    pub(super) fn write_out(
        &self,
        folder: &Path,
        contents: &[(String, Secret)],
        write: fn(&Path, &Secret) -> Result<()>,
    ) -> Result<()> {
        let rules = folder.join(".gitignore");
        let ignored = ignore(folder, &rules, contents.iter().map(|(name, _)| name));
        ignored.map_err(|cause| Error::permanent(format!("cannot write {}: {cause}", rules.display())))?;
        let mut files = Vec::new();
        for (name, content) in contents {
            let path = folder.join(name);
            write(&path, content)?;
            files.push(path.display().to_string());
        }
        self.terminal.data(&json!({"files": files}), || files.join("\n"));
        Ok(())
    }
}

/// Git ignores all of a folder that is new or empty. In any other, the user's own files stay in its sight.
fn ignore<'a>(folder: &Path, rules: &Path, names: impl Iterator<Item = &'a String>) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    if folder.read_dir()?.next().is_none() {
        return fs::write(rules, "*\n");
    }
    let present = fs::read_to_string(rules).unwrap_or_default();
    let is_missing = |rule: &String| !present.lines().any(|line| line == rule);
    let missing: Vec<_> = names.map(|name| format!("/{name}")).filter(is_missing).collect();
    if missing.is_empty() || present.trim_end() == "*" {
        return Ok(());
    }
    let gap = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
    writeln!(File::options().append(true).create(true).open(rules)?, "{gap}{}", missing.join("\n"))
}
