//! Reads `fields.txt`, whose head describes the format.

use std::collections::HashMap;
use std::sync::Arc;

use talos_cloud_core::{Error, Result};

use super::{Enum, Field, Group, Kind, Rule, Scalar, Table, Type};
use crate::compatibility::Release;

pub(super) fn table(text: &'static str, release: Release) -> Result<Table> {
    let written = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = written.map(Line::new).collect();
    let mut reader = Reader { release, named: HashMap::new() };
    let mut table = Table { release, kinds: Vec::new(), later_kinds: Vec::new() };
    for definition in ["enum", "shape", "kind"] {
        for (line, below) in blocks(&lines).filter(|(line, _)| line.first == definition) {
            let name = line.second;
            if let Some(since) = line.later_than(release)? {
                table.later_kinds.extend((definition == "kind").then_some((name, since)));
            } else if definition == "enum" {
                reader.named.insert(name, Type::Scalar(Scalar::Enum(Arc::new(words(line)))));
            } else if definition == "shape" {
                reader.named.insert(name, reader.group(line, below)?);
            } else {
                let (ty, names) = (reader.group(line, below)?, line.option("names"));
                table.kinds.push(Kind { name, ty, names, control_plane_only: line.has("control-plane") });
            }
        }
    }
    Ok(table)
}

struct Line {
    indent: usize,
    first: &'static str,
    second: &'static str,
    rest: Vec<&'static str>,
}

impl Line {
    fn new(text: &'static str) -> Self {
        let trimmed = text.trim_ascii_start();
        let mut words = trimmed.split(' ');
        let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        Self { indent: text.len() - trimmed.len(), first, second, rest: words.collect() }
    }

    fn has(&self, flag: &str) -> bool {
        self.rest.contains(&flag)
    }

    fn option(&self, name: &str) -> Option<&'static str> {
        self.rest.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn list(&self, name: &str) -> Option<Vec<&'static str>> {
        self.option(name).map(|keys| keys.split(',').collect())
    }

    fn release(&self, name: &str) -> Result<Option<Release>> {
        let find = |text| Release::ALL.into_iter().find(|release| release.to_string() == text);
        self.option(name).map(|text| find(text).ok_or_else(|| self.fault())).transpose()
    }

    fn later_than(&self, release: Release) -> Result<Option<Release>> {
        Ok(self.release("since")?.filter(|since| *since > release))
    }

    fn fault(&self) -> Error {
        Error::permanent(format!("the field table has a mistake at `{} {}`", self.first, self.second))
    }
}

/// Each outermost line, with the lines that are indented below it.
fn blocks(mut lines: &[Line]) -> impl Iterator<Item = (&Line, &[Line])> {
    std::iter::from_fn(move || {
        let (head, rest) = lines.split_first()?;
        let (below, after) = rest.split_at(rest.iter().take_while(|line| line.indent > head.indent).count());
        lines = after;
        Some((head, below))
    })
}

fn words(line: &Line) -> Enum {
    let expand = |word: &&str| match word.split_once("..").map(|(low, high)| (low.parse::<u8>(), high.parse())) {
        Some((Ok(low), Ok(high))) => (low..=high).map(|number| number.to_string()).collect(),
        _ => vec![(*word).to_owned()],
    };
    let words = line.rest.iter().skip_while(|word| **word != "=").filter(|word| !["=", "-"].contains(word));
    Enum { words: words.flat_map(expand).collect(), has_default: !line.has("-"), numbered: line.has("numbered") }
}

struct Reader {
    release: Release,
    named: HashMap<&'static str, Type>,
}

impl Reader {
    fn group(&self, head: &Line, below: &[Line]) -> Result<Type> {
        let empty_without = head.list("empty-without").unwrap_or_default();
        let mut group = Group { whole: head.has("whole"), empty_without, ..Group::default() };
        for (line, below) in blocks(below) {
            if let Some(since) = line.later_than(self.release)? {
                group.later_fields.push((line.first, since));
            } else if line.release("until")?.is_none_or(|until| self.release <= until) {
                let rule = match (line.list("by"), line.option("replace-by")) {
                    (Some(keys), _) => Rule::MergeBy(keys),
                    (_, Some(key)) => Rule::ReplaceBy(key),
                    _ if line.has("replace") => Rule::Replace,
                    _ => Rule::Merge,
                };
                let ty = self.ty(line.second, line, below)?;
                group.fields.push(Field { key: line.first, ty, rule, always_written: line.has("always") });
            }
        }
        Ok(Type::Group(Arc::new(group)))
    }

    fn ty(&self, name: &str, line: &Line, below: &[Line]) -> Result<Type> {
        let wrappers: [(_, fn(_) -> Type); 3] = [("?", Type::Optional), ("[]", Type::List), ("{}", Type::Map)];
        if let Some((inner, wrap)) = wrappers.iter().find_map(|(mark, wrap)| Some((name.strip_prefix(mark)?, wrap))) {
            return Ok(wrap(Box::new(self.ty(inner, line, below)?)));
        }
        match name {
            "group" => self.group(line, below),
            "free" => Ok(Type::Free),
            _ => {
                let scalar = Scalar::named(name).map(Type::Scalar);
                scalar.or_else(|| self.named.get(name).cloned()).ok_or_else(|| line.fault())
            }
        }
    }
}
