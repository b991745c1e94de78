//! Rust must be an excerpt of one of the examples, which the workspace compiles.

use anyhow::{Result, bail};
use walkdir::WalkDir;

pub fn check(text: &str) -> Result<String> {
    let excerpt = code_of(text);
    for path in super::files(WalkDir::new(crate::workspace().join("examples")), "rs")? {
        if code_of(&std::fs::read_to_string(&path)?).contains(&excerpt) {
            return Ok(format!("an excerpt of {}", path.strip_prefix(crate::workspace())?.display()));
        }
    }
    bail!("no example has this code: put it into examples/scripts/manual.rs")
}

/// Without comments and layout, which a page may have its own way.
fn code_of(text: &str) -> String {
    let words = text.lines().flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with("//")));
    words.collect()
}
