//! The tree that configs and patches are held in.

use indexmap::IndexMap;
use serde_json::Value as Json;
use talos_cloud_core::Place;

use crate::go::Resolved;

/// It has no `Debug`, since any value may be a secret.
#[derive(Clone, Default)]
pub(crate) struct Value {
    pub data: Data,
    /// Where a patch last set this value or changed something inside it.
    pub origin: Option<Place>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Data {
    /// Unset, which for a field that is not optional is the same as zero or empty.
    #[default]
    Nil,
    Bool(bool),
    Int(i128),
    Text(String),
    /// A scalar that is written exactly so, without quotes: a fraction, a file mode.
    Verbatim(String),
    List(Vec<Value>),
    Map(Entries),
}

pub(crate) type Entries = IndexMap<String, Value>;

pub(crate) static NIL: Value = Value { data: Data::Nil, origin: None };

impl Value {
    pub fn get(&self, key: &str) -> &Value {
        match &self.data {
            Data::Map(entries) => entries.get(key).unwrap_or(&NIL),
            _ => &NIL,
        }
    }

    /// Follows keys that are joined by dots.
    pub fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, Value::get)
    }

    /// Follows keys that may hold dots themselves.
    pub fn follow(&self, keys: &[String]) -> &Value {
        keys.iter().map(String::as_str).fold(self, Value::get)
    }

    /// The value under a key, for writing. What is not yet a mapping becomes one.
    pub fn slot(&mut self, key: &str) -> &mut Value {
        self.entries_mut().entry(key.to_owned()).or_default()
    }

    pub fn slot_at(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(self, Value::slot)
    }

    /// Takes out the value at a path, and leaves it unset.
    pub fn take(&mut self, path: &str) -> Value {
        if self.at(path).is_nil() { Value::default() } else { std::mem::take(self.slot_at(path)) }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries = if let Data::Map(entries) = &self.data { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub fn entries_mut(&mut self) -> &mut Entries {
        match self.data {
            Data::Map(ref mut entries) => entries,
            _ => {
                self.data = Data::Map(Entries::new());
                self.entries_mut()
            }
        }
    }

    pub fn items(&self) -> &[Value] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    pub fn items_mut(&mut self) -> &mut Vec<Value> {
        match self.data {
            Data::List(ref mut items) => items,
            _ => {
                self.data = Data::List(Vec::new());
                self.items_mut()
            }
        }
    }

    pub fn text(&self) -> &str {
        if let Data::Text(text) = &self.data { text } else { "" }
    }

    pub fn int(&self) -> i128 {
        if let Data::Int(number) = self.data { number } else { 0 }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self.data, Data::Nil)
    }

    /// Neither unset, false, zero nor empty.
    pub fn is_set(&self) -> bool {
        match &self.data {
            Data::Nil => false,
            Data::Bool(flag) => *flag,
            Data::Int(number) => *number != 0,
            Data::Text(text) => !text.is_empty(),
            Data::Verbatim(_) => true,
            Data::List(items) => !items.is_empty(),
            Data::Map(entries) => !entries.is_empty(),
        }
    }

    pub fn to_json(&self) -> Json {
        match &self.data {
            Data::Nil => Json::Null,
            Data::Bool(flag) => Json::Bool(*flag),
            Data::Int(number) => serde_json::Number::from_i128(*number).into(),
            Data::Text(text) => text.as_str().into(),
            Data::Verbatim(text) => match Resolved::of(text) {
                Resolved::Int(number) => serde_json::Number::from_i128(number).into(),
                Resolved::Float(0.0) => 0.into(),
                Resolved::Float(number) => number.into(),
                _ => text.as_str().into(),
            },
            Data::List(items) => items.iter().map(Value::to_json).collect(),
            Data::Map(_) => self.entries().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }
}

/// Origins make no difference, nor does the order of keys.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.data == other.data
    }
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self { data, origin: None }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Data::Text(text.to_owned()).into()
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self::from(match json {
            Json::Null => Data::Nil,
            Json::Bool(flag) => Data::Bool(flag),
            Json::Number(number) => number.as_i128().map_or_else(|| Data::Verbatim(number.to_string()), Data::Int),
            Json::String(text) => Data::Text(text),
            Json::Array(items) => Data::List(items.into_iter().map(Value::from).collect()),
            Json::Object(entries) => Data::Map(entries.into_iter().map(|(key, value)| (key, value.into())).collect()),
        })
    }
}

/// The path of a key, for messages. A key that could be taken for several is put in brackets.
pub(crate) fn join_path(path: &str, key: &str) -> String {
    // `NAME=value` and `key:value` are typos, whose value may be a secret. `host:5000`, a URL and a path are not.
    let is_typo = |(name, rest): &(&str, &str)| {
        !name.contains(['[', '.', '/']) && !rest.starts_with("//") && rest.parse::<u16>().is_err()
    };
    if let Some((name, _)) = key.split_once(['=', ':']).filter(is_typo) {
        format!("{path}[{:?}]", format!("{}(hidden)", &key[..=name.len()]))
    } else if let Some(((scheme, _), (_, host))) = key.split_once("://").zip(key.rsplit_once('@')) {
        format!("{path}[{:?}]", format!("{scheme}://(hidden)@{host}"))
    } else if key.is_empty() || !key.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_$".contains(letter)) {
        format!("{path}[{key:?}]")
    } else if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

/// What follows a place in a path, if the path is that place or lies inside it.
pub(crate) fn rest_of<'a>(path: &'a str, place: &str) -> Option<&'a str> {
    path.strip_prefix(place).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[', '/']))
}
