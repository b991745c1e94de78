//! YAML as it was typed: a tree that keeps each value's place and each scalar's spelling.
//!
//! Errors need the places. Talos patches need the spelling, since `0644` or `yes` means one thing in a string field and
//! another elsewhere.

mod de;
mod parse;
mod spelling;

pub use de::deserialize_with;
pub use parse::{MAX_FILE_BYTES, parse, parse_generated};
use serde::de::DeserializeOwned;
pub use spelling::{nearest, suggest};

use crate::{Place, Problems, Result};

/// A YAML value, with the place where it was written. Providers read one, and never make one.
#[derive(Clone)]
pub struct Node {
    /// Where it starts.
    pub place: Place,
    #[doc(hidden)]
    pub value: Value,
}

#[derive(Clone)]
#[doc(hidden)]
pub enum Value {
    Scalar(Scalar),
    Sequence(Vec<Node>),
    /// Keys are unique. A merge key (`<<`) stands as it was written; see [`Node::entries`].
    Mapping(Vec<Entry>),
}

#[derive(Clone)]
#[doc(hidden)]
pub struct Scalar {
    pub text: String,
    /// Without quotes, a block indicator or a `!!str` tag, so its type depends on its spelling.
    pub plain: bool,
}

#[derive(Clone)]
#[doc(hidden)]
pub struct Entry {
    pub key: Scalar,
    pub key_place: Place,
    pub value: Node,
}

impl Scalar {
    pub fn is_null(&self) -> bool {
        self.plain && matches!(self.text.as_str(), "" | "~" | "null" | "Null" | "NULL")
    }
}

impl Entry {
    pub fn is_merge(&self) -> bool {
        self.key.plain && self.key.text == "<<"
    }
}

impl Node {
    /// Whether it is null, or was left out after its key.
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(scalar) if scalar.is_null())
    }

    /// The spelling of a scalar that is not null.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(scalar) if !scalar.is_null() => Some(&scalar.text),
            _ => None,
        }
    }

    /// The items of a sequence. Anything else has none.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::Sequence(items) => items,
            _ => &[],
        }
    }

    /// The entries of a mapping, with merge keys expanded. Anything else has none.
    #[doc(hidden)]
    pub fn entries(&self) -> Vec<&Entry> {
        let Value::Mapping(written) = &self.value else { return Vec::new() };
        let (merges, mut entries): (Vec<_>, Vec<_>) = written.iter().partition(|entry| entry.is_merge());
        if let Some(merge) = merges.first() {
            let mut seen: std::collections::HashSet<_> = entries.iter().map(|entry| &entry.key.text).collect();
            let sources = std::iter::once(&merge.value).chain(merge.value.items());
            entries.extend(sources.flat_map(Node::entries).filter(|entry| seen.insert(&entry.key.text)));
        }
        entries
    }

    /// The value of a mapping's key.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        let Value::Mapping(written) = &self.value else { return None };
        written.iter().find(|entry| entry.key.text == key && !entry.is_merge()).or_else(|| {
            let merge = &written.iter().find(|entry| entry.is_merge())?.value;
            std::iter::once(merge).chain(merge.items()).find_map(|source| source.entry(key))
        })
    }

    /// About the bytes that it would take with its aliases written out, for limits on what is copied many times.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        const MARKUP: usize = 8;
        let content = match &self.value {
            Value::Scalar(scalar) => scalar.text.len(),
            Value::Sequence(items) => items.iter().map(Self::size).sum(),
            Value::Mapping(entries) => entries.iter().map(|entry| entry.key.text.len() + entry.value.size()).sum(),
        };
        MARKUP + content
    }

    /// The place of the key at the end of a path of keys, or of as much of the path as is written.
    pub fn place_of(&self, path: &[&str]) -> &Place {
        let (mut node, mut place) = (self, &self.place);
        for key in path {
            let Some(entry) = node.entry(key) else { break };
            (node, place) = (&entry.value, &entry.key_place);
        }
        place
    }

    /// Reads the node as a `T`. The error holds every mistake, not only the first.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let mut problems = Problems::default();
        let value = self.salvage(&mut problems);
        problems.finish_with(value)
    }

    /// Reads the node as a `T`, leaving out the entries that are wrong, so that checks of the rest can go on.
    pub fn salvage<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        de::salvage(self, problems)
    }
}

/// Values may be secrets, so only the place is shown.
impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Node({})", self.place)
    }
}
