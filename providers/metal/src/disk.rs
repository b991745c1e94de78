//! A disk as the file names it: how Talos is told, and which of a machine's disks it means.

use std::borrow::Cow;
use std::fmt;

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use talos_cloud_core::yaml::{Node, deserialize_with};
use talos_cloud_core::{Error, Result};
use talos_cloud_talos_api::Disk;

#[derive(Clone, PartialEq, Eq)]
pub enum DiskChoice {
    Path(String),
    Selector(Selector),
}

/// The one disk that meets every condition. In text, `*` stands for any characters.
#[derive(Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "DiskSelector")]
pub struct Selector {
    serial: Option<String>,
    model: Option<String>,
    wwid: Option<String>,
    /// Such as 500GB or 1TiB.
    min_size: Option<Size>,
    max_size: Option<Size>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
struct Size(u64);

impl DiskChoice {
    /// The disk that Talos will take, if that is certain.
    pub fn find<'a>(&self, disks: impl IntoIterator<Item = &'a Disk>) -> Result<&'a Disk> {
        let (usable, unusable): (Vec<_>, Vec<_>) =
            disks.into_iter().filter(|disk| self.matches(disk)).partition(|disk| !disk.is_read_only && !disk.is_cdrom);
        let complaint = match (&usable[..], unusable.first()) {
            ([disk], _) => return Ok(disk),
            ([], None) => "is not there".to_owned(),
            ([], Some(disk)) if disk.is_cdrom => "is a CD-ROM drive".to_owned(),
            ([], Some(_)) => "is read-only".to_owned(),
            (several, _) => {
                format!("could be {}", several.iter().map(|disk| &*disk.path).collect::<Vec<_>>().join(" or "))
            }
        };
        Err(Error::refused(format!("{self} {complaint}")))
    }

    fn matches(&self, disk: &Disk) -> bool {
        let selector = match self {
            Self::Path(path) => return disk.path == *path || disk.symlinks.contains(path),
            Self::Selector(selector) => selector,
        };
        let meets = |pattern: &Option<String>, text| pattern.as_ref().is_none_or(|pattern| glob(pattern, text));
        !disk.transport.is_empty()
            && meets(&selector.serial, &disk.serial)
            && meets(&selector.model, &disk.model)
            && meets(&selector.wwid, &disk.wwid)
            && selector.min_size.is_none_or(|Size(least)| disk.size >= least)
            && selector.max_size.is_none_or(|Size(most)| disk.size <= most)
    }

    /// Such as /dev/sdb, which may be another disk after the next boot.
    pub fn is_kernel_name(&self) -> bool {
        matches!(self, Self::Path(_)) && !self.is_deliberate()
    }

    /// What tells `disk` from the others in every boot, if anything does.
    pub fn lasting(disk: &Disk, all: &[Disk]) -> Option<Self> {
        let by_serial = Selector { serial: Some(disk.serial.clone()), ..Selector::default() };
        let by_wwid = Selector { wwid: Some(disk.wwid.clone()), ..Selector::default() };
        let choices = [by_serial, by_wwid].into_iter().flat_map(Selector::checked);
        choices.map(Self::Selector).find(|choice| choice.find(all).is_ok_and(|found| found == disk))
    }

    /// Whether it names a device, where a kernel name or a size may mean whatever happens to be plugged in.
    pub fn is_deliberate(&self) -> bool {
        match self {
            Self::Path(path) => path.starts_with("/dev/disk/"),
            Self::Selector(selector) => selector.patterns().next().is_some(),
        }
    }

    /// Its keys in `machine.install`.
    pub fn as_install(&self) -> Value {
        let selector = match self {
            Self::Path(path) => return json!({"disk": path}),
            Self::Selector(selector) => selector,
        };
        let patterns = selector.patterns().map(|(key, pattern)| (key.to_owned(), json!(pattern)));
        let size = selector.bounds().next().map(|(sign, bytes)| ("size".to_owned(), json!(format!("{sign} {bytes}"))));
        json!({"diskSelector": patterns.chain(size).collect::<Map<_, _>>()})
    }

    /// `machine.install` takes one condition on the size, so a range must give way to the size of the disk itself.
    pub fn is_size_range(&self) -> bool {
        matches!(self, Self::Selector(selector) if selector.bounds().count() > 1)
    }

    /// As the CEL expression of a volume's disk selector.
    pub fn as_expression(&self) -> String {
        // Every JSON string is a CEL string with the same meaning.
        let quoted = |text: &str| json!(text).to_string();
        let mut terms = vec!["!system_disk".to_owned()];
        match self {
            Self::Path(path) => terms.push(format!("(disk.dev_path == {0} || {0} in disk.symlinks)", quoted(path))),
            Self::Selector(selector) => {
                terms.extend(["disk.transport != \"\"", "!disk.cdrom"].map(str::to_owned));
                terms.extend(selector.patterns().map(|(key, text)| format!("glob({}, disk.{key})", quoted(text))));
                terms.extend(selector.bounds().map(|(sign, bytes)| format!("disk.size {sign} {bytes}u")));
            }
        }
        terms.join(" && ")
    }

    fn read(node: &Node) -> Result<Self> {
        let Some(path) = node.text() else { return node.read().and_then(Selector::checked).map(Self::Selector) };
        if path.strip_prefix("/dev/").is_none_or(str::is_empty) || path.contains(char::is_control) {
            return Err(Error::input("a disk is a path such as /dev/sda, or a selector such as {serial: S4EWNX0R}"));
        }
        Ok(Self::Path(path.to_owned()))
    }
}

impl Selector {
    fn checked(self) -> Result<Self> {
        if self == Self::default() {
            return Err(Error::input("a disk selector needs one of serial, model, wwid, minSize and maxSize"));
        }
        // Talos would skip an empty condition, and take any disk.
        if let Some((key, _)) = self.patterns().find(|(_, text)| text.is_empty() || text.contains(char::is_control)) {
            return Err(Error::input(format!("a disk's `{key}` is one line of text, and not empty")));
        }
        if self.min_size.zip(self.max_size).is_some_and(|(least, most)| least > most) {
            return Err(Error::input("`minSize` is above `maxSize`"));
        }
        Ok(self)
    }

    fn patterns(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("serial", &self.serial), ("model", &self.model), ("wwid", &self.wwid)];
        all.into_iter().filter_map(|(key, pattern)| Some((key, pattern.as_deref()?)))
    }

    fn bounds(&self) -> impl Iterator<Item = (&'static str, u64)> {
        [(">=", self.min_size), ("<=", self.max_size)].into_iter().filter_map(|(sign, size)| Some((sign, size?.0)))
    }
}

/// Talos's patterns, in which only `*` is special.
fn glob(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// A disk with all that a person needs to recognise it, or to select it.
pub fn describe(disk: &Disk) -> String {
    let mut facts = vec![readable(disk.size)];
    let texts = [("", &disk.transport), ("model ", &disk.model), ("serial ", &disk.serial), ("wwid ", &disk.wwid)];
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    facts.extend(texts.map(|(key, text)| format!("{key}{}", text.escape_debug())));
    facts.extend(disk.is_cdrom.then(|| "CD-ROM".to_owned()));
    facts.extend(disk.is_read_only.then(|| "read-only".to_owned()));
    format!("{} ({})", disk.path, facts.join(", "))
}

pub fn readable(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

impl fmt::Display for DiskChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let selector = match self {
            Self::Path(path) => return f.write_str(path),
            Self::Selector(selector) => selector,
        };
        let patterns = selector.patterns().map(|(key, pattern)| format!("{key} {pattern}"));
        let bounds = selector.bounds().map(|(sign, bytes)| format!("size {sign} {}", readable(bytes)));
        write!(f, "{{{}}}", patterns.chain(bounds).collect::<Vec<_>>().join(", "))
    }
}

impl TryFrom<String> for Size {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        // A bare number would count bytes, which nobody means.
        let size = text.parse::<ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
        size.map(|size| Self(size.0))
            .ok_or_else(|| Error::input(format!("`{text}` is not a size such as 500GB or 1TiB")))
    }
}

impl<'de> Deserialize<'de> for DiskChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_with(deserializer, Self::read)
    }
}

impl JsonSchema for DiskChoice {
    fn schema_name() -> Cow<'static, str> {
        "Disk".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string", "pattern": "^/dev/"}, generator.subschema_for::<Selector>()]})
    }
}

#[cfg(test)]
mod tests {
    use super::glob;

    #[test]
    fn only_a_star_is_special_in_a_pattern() {
        for (pattern, text) in [("a", "a"), ("*", ""), ("WDC*", "WDC WD40"), ("*40", "WD40"), ("a*b*c", "a-b-b-c")] {
            assert!(glob(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a", "ab"), ("a?", "ab"), ("[a]", "a"), ("ab*ba", "aba"), ("*b*a*", "ab")] {
            assert!(!glob(pattern, text), "{pattern} {text}");
        }
    }
}
