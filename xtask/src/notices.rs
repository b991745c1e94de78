//! The licences of the crates that the program links, which most of them require to go with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use crate::process::{cargo, output};
use crate::program::NAME;

const PAPER_PREFIXES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];
/// Deep enough for the C library that a crate bundles.
const PAPER_DEPTH: usize = 3;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    repository: Option<String>,
    authors: Vec<String>,
    manifest_path: PathBuf,
}

pub async fn third_party(platform: &str) -> Result<String> {
    // The metadata also has what only the tests and build scripts use. Our own crates' lines end in their path.
    let tree = ["tree", "--locked", "--package", NAME, "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = output(cargo().args(tree)).await?;
    let linked: BTreeSet<_> = tree.lines().collect();
    let metadata = ["metadata", "--locked", "--format-version=1", "--filter-platform", platform];
    let Metadata { mut packages } = serde_json::from_str(&output(cargo().args(metadata)).await?)?;
    packages.retain(|package| linked.contains(package.title().as_str()));
    notices(&packages)
}

impl Package {
    fn title(&self) -> String {
        format!("{} v{}", self.name, self.version)
    }

    fn papers(&self) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
        let is_paper = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy().to_uppercase();
            let is_code = Path::new(&name).extension().is_some_and(|extension| extension == "RS");
            entry.file_type().is_file() && !is_code && PAPER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        let files = WalkDir::new(self.manifest_path.with_file_name("")).max_depth(PAPER_DEPTH);
        files.into_iter().filter(move |entry| entry.as_ref().map_or(true, is_paper))
    }
}

/// Lists the crates, and then gives each text once, under the crates that have it.
fn notices(packages: &[Package]) -> Result<String> {
    let mut notices = format!("{NAME} is built from these crates, unchanged. The texts that they pack follow.\n\n");
    let mut holders = BTreeMap::<String, BTreeSet<String>>::new();
    for package in packages {
        let facts = [package.license.clone(), package.repository.clone()];
        let facts: Vec<_> = facts.into_iter().flatten().chain(package.authors.clone()).collect();
        writeln!(notices, "{}: {}", package.title(), facts.join(", "))?;
        for paper in package.papers() {
            let text = String::from_utf8_lossy(&fs::read(paper?.path())?).trim_end().to_owned();
            holders.entry(text).or_default().insert(package.title());
        }
    }
    for (text, titles) in holders {
        writeln!(notices, "\n==== {} ====\n\n{text}", Vec::from_iter(titles).join(", "))?;
    }
    Ok(notices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_stands_once_under_its_crates_and_a_bundled_librarys_is_found() {
        let root = tempfile::tempdir().unwrap();
        let files = [("a/LICENSE-MIT", "shared"), ("b/license.md", "shared\n"), ("b/xz/COPYING", "bundled")];
        for (path, text) in files.into_iter().chain([("b/src/license.rs", "code")]) {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        let package = |name: &str| Package {
            name: name.to_owned(),
            version: "1.0.0".to_owned(),
            license: Some("MIT".to_owned()),
            repository: None,
            authors: Vec::new(),
            manifest_path: root.path().join(name).join("Cargo.toml"),
        };
        let expected = "talos-cloud is built from these crates, unchanged. The texts that they pack follow.\n\n\
            a v1.0.0: MIT\nb v1.0.0: MIT\n\n\
            ==== b v1.0.0 ====\n\nbundled\n\n==== a v1.0.0, b v1.0.0 ====\n\nshared\n";
        assert_eq!(notices(&[package("a"), package("b")]).unwrap(), expected);
    }
}
