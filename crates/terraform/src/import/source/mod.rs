//! A file's variables as plain values, whichever syntax it has.

mod hcl;
mod json;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use indexmap::IndexMap;
use talos_cloud_core::{Error, Result};

const MAX_BYTES: u64 = 1 << 20;
/// Of the keys that lead to a value, which is accounted for under all of them.
const MAX_PATH_BYTES: usize = 1024;
const MAX_ENTRIES: usize = 10_000;

/// The variables of a file, or the arguments of one `module` block.
pub struct Inputs {
    pub module: Option<String>,
    pub variables: Value,
}

pub enum Value {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(String),
    List(Vec<Value>),
    Object(IndexMap<String, Value>),
    /// What sort of expression it is. Its source is not kept, as that may hold a secret.
    Expression(String),
}

pub fn read(path: &Path) -> Result<Vec<Inputs>> {
    let (file, text) = (path.display().to_string(), text_of(path)?);
    // No HCL file starts with a brace.
    let is_json = text.trim_start().starts_with('{') || file.ends_with(".json");
    let all = if is_json { json::parse(&file, &text) } else { hcl::parse(&file, &text) }?;
    let is_too_large = |value: &Value| matches!(value, Value::Object(entries) if entries.len() > MAX_ENTRIES);
    if all.iter().any(|it| it.variables.longest_path() > MAX_PATH_BYTES || it.variables.any(&is_too_large)) {
        let limits = "10,000 keys in an object, or 1 KiB of keys above a value";
        return Err(Error::input(format!("{file} is past the limit of {limits}")));
    }
    Ok(all)
}

fn text_of(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::input(format!("cannot read {name}: {cause}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::input(format!("{name} is larger than the limit of 1 MiB")));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
        Error::input(format!("{name} is not UTF-8 text"))
            .with_hint("save it as UTF-8: Notepad's \"Unicode\" and Windows PowerShell's `>` write UTF-16")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

impl Value {
    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Self::Object(entries) = self { entries.get(key) } else { None }
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The text that Terraform makes of a single value.
    pub fn spelling(&self) -> Option<String> {
        match self {
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Number(number) => Some(number.to_string()),
            Self::Text(text) => Some(text.clone()),
            _ => None,
        }
    }

    /// Whether this value, or any inside it, passes the test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::List(items) => items.iter().any(|item| item.any(test)),
                Self::Object(entries) => entries.values().any(|value| value.any(test)),
                _ => false,
            }
    }

    fn longest_path(&self) -> usize {
        match self {
            Self::List(items) => items.iter().map(Self::longest_path).max(),
            Self::Object(entries) => entries.iter().map(|(key, value)| key.len() + value.longest_path()).max(),
            _ => None,
        }
        .unwrap_or(0)
    }

    pub fn has_text_starting(&self, start: &str) -> bool {
        self.any(&|value| matches!(value, Self::Text(text) if text.starts_with(start)))
    }
}
