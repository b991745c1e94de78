use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, Tag};

use super::{Entry, Node, Scalar, Value};
use crate::{Error, Place, Result};

#[doc(hidden)]
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// Limits on a file with its aliases expanded.
const MAX_VALUES: usize = 250_000;
const MAX_TEXT_BYTES: usize = 4 * MAX_FILE_BYTES;
const MAX_DEPTH: usize = 64;
/// Limits on a mapping, whose keys are searched one by one and repeated in names and messages.
const MAX_KEYS: usize = 10_000;
const MAX_KEY_BYTES: usize = 4096;
/// Text copied from a web page has these, and YAML takes them for letters.
const NO_BREAK_SPACE: char = '\u{a0}';
const NO_BREAK_HINT: &str = "replace the no-break space (U+00A0) with a plain one";

/// Parses every document of a file, expanding aliases. Empty documents are left out.
#[doc(hidden)]
pub fn parse(file: &str, text: &str) -> Result<Vec<Node>> {
    read(file, text, Builder { is_typed: true, ..Builder::default() })
}

/// The same for what a program wrote, in which a no-break space is meant.
#[doc(hidden)]
pub fn parse_generated(file: &str, text: &str) -> Result<Vec<Node>> {
    read(file, text, Builder::default())
}

fn read(file: &str, text: &str, mut builder: Builder) -> Result<Vec<Node>> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Error::input(format!("{file} is larger than the limit of 4 MiB")));
    }
    builder.file = file.into();
    for item in Parser::new_from_str(text) {
        let (event, span) = item.map_err(|error| {
            let place = builder.place(error.marker());
            let error = Error::input(format!("not valid YAML: {}", error.info())).at(&place);
            let mut near = text.lines().skip(place.line.saturating_sub(2)).take(2);
            if near.any(|line| line.contains(NO_BREAK_SPACE)) { error.with_hint(NO_BREAK_HINT) } else { error }
        })?;
        let place = builder.place(&span.start);
        builder.accept(event, place.clone()).map_err(|error| error.at(&place))?;
    }
    Ok(builder.documents)
}

#[derive(Default)]
struct Builder {
    file: Arc<str>,
    /// By a person.
    is_typed: bool,
    documents: Vec<Node>,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
}

struct Collection {
    place: Place,
    anchor: usize,
    children: Vec<Node>,
    size: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn include(&mut self, part: Size) {
        self.values += part.values;
        self.bytes += part.bytes;
        self.depth = self.depth.max(part.depth + 1);
    }
}

impl Builder {
    fn place(&self, marker: &Marker) -> Place {
        Place { file: self.file.clone(), line: marker.line(), column: marker.col() + 1 }
    }

    fn accept(&mut self, event: Event<'_>, place: Place) -> Result<()> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !is_string_tag(tag.as_deref())?;
                if plain && self.is_typed && has_misplaced_no_break_space(&value) {
                    return Err(
                        Error::input("a no-break space stands where YAML needs a space").with_hint(NO_BREAK_HINT)
                    );
                }
                // The parser spells a value that was left out as `~`.
                let text = if plain && value == "~" { String::new() } else { value.into_owned() };
                let size = Size { values: 1, bytes: text.len(), depth: 0 };
                self.count(size)?;
                self.add(Node { place, value: Value::Scalar(Scalar { text, plain }) }, size, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (node, size) = anchored.ok_or_else(|| Error::input("an alias stands inside its own anchor"))?;
                self.count(size)?;
                self.add(node, size, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let size = Size { values: 1, ..Size::default() };
                self.open.push(Collection { place, anchor: anchor_id, children: Vec::new(), size });
                self.count(size)
            }
            Event::SequenceEnd { .. } => self.close(|children| Ok(Value::Sequence(children))),
            Event::MappingEnd { .. } => self.close(mapping),
            _ => Ok(()),
        }
    }

    fn count(&mut self, size: Size) -> Result<()> {
        self.total.include(size);
        if self.total.values > MAX_VALUES || self.total.bytes > MAX_TEXT_BYTES {
            return Err(Error::input(
                "with its aliases expanded, the file is past the limit of 250,000 values or 16 MiB",
            ));
        }
        if self.open.len() + size.depth > MAX_DEPTH {
            return Err(Error::input(format!("values are nested past the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    fn close(&mut self, build: fn(Vec<Node>) -> Result<Value>) -> Result<()> {
        let Some(Collection { place, anchor, children, size }) = self.open.pop() else { return Ok(()) };
        let node = Node { place, value: build(children)? };
        if size.values > MAX_KEYS && node.entries().len() > MAX_KEYS {
            return Err(Error::input("the mapping is past the limit of 10,000 keys").at(&node.place));
        }
        self.add(node, size, anchor)
    }

    fn add(&mut self, node: Node, size: Size, anchor: usize) -> Result<()> {
        if anchor != 0 {
            self.count(size)?;
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.size.include(size);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None => self.documents.push(node),
        }
        Ok(())
    }
}

fn has_misplaced_no_break_space(plain: &str) -> bool {
    plain.match_indices(NO_BREAK_SPACE).any(|(at, _)| matches!(&plain[..at], "" | "-") || plain[..at].ends_with(':'))
}

fn is_string_tag(tag: Option<&Tag>) -> Result<bool> {
    match tag.map(Tag::core_suffix) {
        None => Ok(false),
        Some(Some(suffix)) => Ok(suffix == "str"),
        // The tag is not repeated, as it may be the start of a password.
        Some(None) => Err(Error::input("a value that starts with `!` is a YAML tag").with_hint("put it in quotes")),
    }
}

fn mapping(children: Vec<Node>) -> Result<Value> {
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    let mut children = children.into_iter();
    while let (Some(Node { place: key_place, value: key }), Some(value)) = (children.next(), children.next()) {
        let Value::Scalar(key) = key else {
            let error = Error::input("a key must be text, not a list or a mapping");
            return Err(error.at(&key_place).with_hint("put a value such as {{ name }} in quotes"));
        };
        if key.text.len() > MAX_KEY_BYTES {
            return Err(Error::input("the key is past the limit of 4 KiB").at(&key_place));
        }
        if !seen.insert(key.text.clone()) {
            return Err(Error::input(format!("the key `{}` is given twice", key.text)).at(&key_place));
        }
        let entry = Entry { key, key_place, value };
        let is_mapping = |node: &Node| matches!(node.value, Value::Mapping(_));
        let is_list_of_mappings = matches!(&entry.value.value, Value::Sequence(items) if items.iter().all(is_mapping));
        if entry.is_merge() && !is_mapping(&entry.value) && !is_list_of_mappings {
            return Err(Error::input("`<<` merges a mapping or a list of mappings").at(&entry.key_place));
        }
        entries.push(entry);
    }
    Ok(Value::Mapping(entries))
}
