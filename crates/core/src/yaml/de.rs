//! serde over a [`Node`]. The wanted type decides what a scalar means, so `version: 1.10` is the text `1.10`.
//! Messages never repeat a value, which may be a secret in the wrong place.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::{Entry, Node, Scalar, Value, suggest};
use crate::{Error, Problems, Result};

const MAX_PROBLEMS: usize = 25;

/// serde stops at the first mistake, so each one is noted and left out, and reading starts again.
pub(super) fn salvage<T: DeserializeOwned>(root: &Node, problems: &mut Problems) -> Option<T> {
    let mut skipped: Vec<*const Node> = Vec::new();
    while skipped.len() < MAX_PROBLEMS {
        let failure = match T::deserialize(Reader { node: root, skipped: &skipped }) {
            Ok(value) => return Some(value),
            Err(failure) => failure,
        };
        let error = CONVERSION_ERROR.take().unwrap_or(failure.error);
        if !failure.follows_from_skip {
            problems.add(error.at(&root.place));
        }
        skipped.push(failure.culprit?);
    }
    None
}

// serde's data model has no room for a tree with places or for an error with a hint, so both travel beside it.
thread_local! {
    static HANDED_OVER: Cell<Option<Node>> = const { Cell::new(None) };
    static CONVERSION_ERROR: Cell<Option<Error>> = const { Cell::new(None) };
}
const NODE: &str = "$talos_cloud::Node";

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NODE, de::IgnoredAny)?;
        HANDED_OVER.take().ok_or_else(|| de::Error::custom("this value can only be read from YAML"))
    }
}

/// Implements `Deserialize` for a type that has several spellings, by looking at its node.
pub fn deserialize_with<'de, D: de::Deserializer<'de>, T>(
    deserializer: D,
    convert: impl FnOnce(&Node) -> Result<T>,
) -> Result<T, D::Error> {
    let node = Node::deserialize(deserializer)?;
    convert(&node).map_err(|error| {
        let failure = de::Error::custom(error.message());
        CONVERSION_ERROR.set(Some(error.at(&node.place)));
        failure
    })
}

#[derive(Debug)]
struct Failure {
    error: Error,
    /// The innermost value that failed.
    culprit: Option<*const Node>,
    missing_key: Option<&'static str>,
    follows_from_skip: bool,
}

impl Failure {
    fn new(error: Error) -> Self {
        Self { error, culprit: None, missing_key: None, follows_from_skip: false }
    }

    fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        let hint = suggest(word, known.iter().copied(), "expected one of");
        Self::new(Error::input(format!("unknown {what} `{word}`")).with_hint(hint))
    }

    /// In `{password:hunter2}` and `{password: a,hunter2}`, a secret is a key with no value.
    fn sparing(self, Entry { key, value, .. }: &Entry) -> Self {
        let may_be_secret = value.is_null() && !key.text.chars().all(char::is_alphabetic);
        if !may_be_secret || !self.error.message().contains(&key.text) {
            return self;
        }
        let syntax = "put a space after a key's colon, and quotes around a value with a comma or braces";
        let suggestion = self.error.hint().filter(|hint| hint.starts_with("did you mean") && !key.text.contains(':'));
        let hint = suggestion.unwrap_or(syntax);
        Self::new(Error::input("unknown key, with no value").with_hint(hint))
    }

    fn blame(mut self, node: &Node, place: &crate::Place, key: Option<&str>) -> Self {
        if self.culprit.is_none() {
            self.culprit = Some(node);
            self.error = self.error.at(place);
            if let Some(key) = key {
                self.error = self.error.context(key);
            }
        }
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(Error::input(message.to_string()))
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("out of range for {expected}"))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("value", variant, expected)
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("key", field, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing_key: Some(field), ..Self::custom(format_args!("the key `{field}` is required")) }
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    skipped: &'a [*const Node],
}

impl<'a> Reader<'a> {
    fn child(self, node: &'a Node) -> Option<Self> {
        (!self.skipped.contains(&std::ptr::from_ref(node))).then_some(Self { node, ..self })
    }

    fn mismatch(self, expected: &str) -> Failure {
        let found = match &self.node.value {
            Value::Scalar(scalar) if scalar.is_null() => return de::Error::custom(format!("expected {expected} here")),
            Value::Scalar(_) => "a single value",
            Value::Sequence(_) => "a list",
            Value::Mapping(_) => "a mapping",
        };
        de::Error::custom(format_args!("expected {expected}, not {found}"))
    }

    fn text(self, expected: &str) -> Result<&'a str, Failure> {
        self.node.text().ok_or_else(|| self.mismatch(expected))
    }
}

/// Untyped values end up in Helm, so they follow its YAML 1.1 rules for booleans and octal numbers.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => Some(false),
        _ => None,
    }
}

fn untyped<'de, V: Visitor<'de>>(scalar: &Scalar, visitor: V) -> Result<V::Value, Failure> {
    let text = scalar.text.as_str();
    let digits = text.replace('_', "");
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer =
        prefixed.iter().find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    let float = digits.parse::<f64>().ok().filter(|number| number.is_finite());
    let is_number = text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    match (boolean(text), integer, float) {
        _ if !scalar.plain => visitor.visit_str(text),
        _ if scalar.is_null() => visitor.visit_unit(),
        (Some(value), ..) => visitor.visit_bool(value),
        (_, Some(value), _) if is_number => visitor.visit_i64(value),
        (.., Some(value)) if is_number => visitor.visit_f64(value),
        _ => visitor.visit_str(text),
    }
}

macro_rules! read_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match &self.node.value {
            Value::Scalar(scalar) => untyped(scalar, visitor),
            Value::Sequence(_) => self.deserialize_seq(visitor),
            Value::Mapping(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let value = boolean(self.text("true or false")?);
        visitor.visit_bool(value.ok_or_else(|| <Failure as de::Error>::custom("expected true or false"))?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let value = self.text("a number")?.trim().parse();
        visitor.visit_u64(value.map_err(|_| <Failure as de::Error>::custom("expected a whole number, 0 or more"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_str(if self.node.is_null() { "" } else { self.text("text")? })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Failure> {
        if name == NODE {
            HANDED_OVER.set(Some(self.node.clone()));
            return visitor.visit_unit();
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        if !self.node.is_null() && !matches!(self.node.value, Value::Sequence(_)) {
            return Err(self.mismatch("a list"));
        }
        visitor.visit_seq(Items(self.node.items().iter().filter_map(|item| self.child(item))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        if !self.node.is_null() && !matches!(self.node.value, Value::Mapping(_)) {
            return Err(self.mismatch("a mapping"));
        }
        let rest = self.node.entries().into_iter().filter_map(|entry| Some((entry, self.child(&entry.value)?)));
        visitor.visit_map(Entries { rest, current: None }).map_err(|mut failure| {
            if let Some(key) = failure.missing_key.take() {
                failure.follows_from_skip = self.node.get(key).is_some();
            }
            failure
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_enum(self.text(&names.join(" or "))?.into_deserializer())
    }

    read_as!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    read_as!(deserialize_str: deserialize_string deserialize_identifier deserialize_char);
    serde::forward_to_deserialize_any!(i8 i16 i32 i64 f32 f64 bytes byte_buf unit unit_struct tuple tuple_struct ignored_any);
}

struct Items<I>(I);

impl<'a, 'de, I: Iterator<Item = Reader<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Failure;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Failure> {
        let Some(item) = self.0.next() else { return Ok(None) };
        seed.deserialize(item).map(Some).map_err(|failure| failure.blame(item.node, &item.node.place, None))
    }
}

struct Entries<'a, I> {
    rest: I,
    current: Option<(&'a Entry, Reader<'a>)>,
}

impl<'a, 'de, I: Iterator<Item = (&'a Entry, Reader<'a>)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Failure;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Failure> {
        self.current = self.rest.next();
        let Some((entry, _)) = self.current else { return Ok(None) };
        let key = seed.deserialize(entry.key.text.as_str().into_deserializer());
        key.map(Some).map_err(|failure: Failure| failure.sparing(entry).blame(&entry.value, &entry.key_place, None))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Failure> {
        let (entry, value) = self.current.take().ok_or_else(|| <Failure as de::Error>::custom("a value has no key"))?;
        seed.deserialize(value).map_err(|failure| failure.blame(value.node, &entry.key_place, Some(&entry.key.text)))
    }
}
