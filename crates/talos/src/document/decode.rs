//! Reads YAML against the field table. Messages name keys but never values, which may be secrets.

use talos_cloud_core::yaml::{self, Entry, Node, nearest};
use talos_cloud_core::{Error, Place, Problems, Result};

use super::Document;
use crate::form;
use crate::go::{Resolved, format_float};
use crate::table::{Group, Kind, Later, Scalar, Table, Type};
use crate::value::{Data, Entries, Value, join_path};

/// Past this many, more mistakes tell the reader nothing.
pub(crate) const MAX_PROBLEMS: usize = 100;
const HEADER: [&str; 2] = ["apiVersion", "kind"];

pub(crate) struct Decoder {
    table: &'static Table,
    problems: Problems,
    reported: usize,
}

impl Decoder {
    pub fn new(table: &'static Table) -> Self {
        Self { table, problems: Problems::default(), reported: 0 }
    }

    pub fn report(&mut self, error: Error) {
        self.reported += 1;
        if self.reported <= MAX_PROBLEMS {
            self.problems.add(error);
        }
    }

    pub fn finish(self) -> Result<()> {
        self.problems.finish()
    }

    pub fn document(&mut self, node: &Node) -> Option<Document> {
        let kind = self.kind_of(node).map_err(|error| self.report(error)).ok()?;
        let (Type::Group(group), yaml::Value::Mapping(entries)) = (&kind.ty, &node.value) else { return None };
        let entries = entries.iter().filter(|entry| kind.is_legacy() || !HEADER.contains(&entry.key.text.as_str()));
        let data = self.group(group, entries, kind.path());
        Some(Document { kind, body: Value { data, origin: Some(node.place.clone()) } })
    }

    pub fn kind_of(&self, node: &Node) -> Result<&'static Kind> {
        let fault = |key, message: &str| Error::input(message).at(node.place_of(&[key]));
        let [version, kind] = HEADER.map(|key| node.get(key).and_then(Node::text));
        match (version, kind) {
            _ if !matches!(node.value, yaml::Value::Mapping(_)) => Err(fault("kind", "a document must be a mapping")),
            (None, None) => self.table.legacy(),
            (_, None) => Err(fault("apiVersion", "a document with an `apiVersion` needs a `kind`")
                .with_hint("beside `machine` and `cluster`, leave both out")),
            (Some("v1alpha1"), Some(name)) => self.table.kind(name).filter(|kind| !kind.is_legacy()).ok_or_else(|| {
                let known = self.table.kinds.iter().map(|kind| kind.name);
                let error = self.unknown("kind", name, name, known, &self.table.later_kinds);
                let keys = node.entries().into_iter().map(|entry| entry.key.text.as_str());
                let keys: Vec<_> = keys.filter(|key| !HEADER.contains(key) && *key != "$patch").collect();
                let hint = form::moves_to(name).next().map(|_| form::mistakes::instead_of(name, &keys));
                hint.into_iter().fold(error, Error::with_hint).at(node.place_of(&["kind"]))
            }),
            _ => Err(fault("apiVersion", "a document with a `kind` needs `apiVersion: v1alpha1`")),
        }
    }

    fn unknown<'a>(
        &self,
        what: &str,
        name: &str,
        path: &str,
        known: impl Iterator<Item = &'a str>,
        later: &[Later],
    ) -> Error {
        let release = self.table.release;
        if let Some((_, since)) = later.iter().find(|(later, _)| *later == name) {
            return Error::input(format!(
                "the {what} `{path}` needs Talos {since} or later, but this is for {release}"
            ));
        }
        let error = Error::input(format!("Talos {release} has no {what} `{path}`"));
        match (name, nearest(name, known)) {
            ("<<", _) => error.with_hint("Talos takes `<<` only among free-form keys, such as labels"),
            ("$patch", _) => error.with_hint("the only directive is `$patch: delete`"),
            (_, Some(nearest)) => error.with_hint(format!("did you mean `{nearest}`?")),
            _ => error,
        }
    }

    fn group<'a>(&mut self, group: &Group, entries: impl Iterator<Item = &'a Entry>, path: &str) -> Data {
        let mut values = Entries::new();
        for Entry { key, key_place, value } in entries {
            let path = join_path(path, &key.text);
            if let Some(field) = group.fields.iter().find(|field| field.key == key.text) {
                values.insert(key.text.clone(), self.value(&field.ty, value, key_place, &path));
            } else if self.reported < MAX_PROBLEMS {
                let known = group.fields.iter().map(|field| field.key);
                self.report(self.unknown("field", &key.text, &path, known, &group.later_fields).at(key_place));
            }
        }
        Data::Map(values)
    }

    fn value(&mut self, ty: &Type, node: &Node, place: &Place, path: &str) -> Value {
        let data = self.data(ty.bare(), node, path).unwrap_or_else(|| {
            let expected = match ty.bare() {
                Type::Scalar(scalar) => &scalar.describe(),
                Type::List(_) => "a list",
                _ => "a mapping",
            };
            self.report(Error::input(format!("`{path}` must be {expected}")).at(place));
            Data::Nil
        });
        Value { data, origin: Some(place.clone()) }
    }

    fn data(&mut self, ty: &Type, node: &Node, path: &str) -> Option<Data> {
        Some(match (ty, &node.value) {
            _ if node.is_null() => Data::Nil,
            (Type::Scalar(ty), yaml::Value::Scalar(scalar)) => ty.read(scalar, self.table.release)?,
            (Type::Scalar(Scalar::Argument), yaml::Value::Sequence(items)) => {
                self.list(&Type::Scalar(Scalar::Text), items, path)
            }
            (Type::List(inner), yaml::Value::Sequence(items)) => self.list(inner, items, path),
            (Type::Group(group), yaml::Value::Mapping(entries)) => self.group(group, entries.iter(), path),
            (Type::Map(inner), yaml::Value::Mapping(_)) => map(node, |Entry { key, key_place, value }| {
                self.value(inner, value, key_place, &join_path(path, &key.text))
            }),
            (Type::Free, yaml::Value::Mapping(_)) => map(node, |entry| {
                let value = free_value(&entry.value, &entry.key_place);
                value.map_err(|error| self.report(error.context(format!("in `{path}`")))).unwrap_or_default()
            }),
            _ => return None,
        })
    }

    fn list(&mut self, ty: &Type, items: &[Node], path: &str) -> Data {
        let kept = items.iter().enumerate().filter(|(_, item)| !item.is_null() || matches!(ty, Type::Optional(_)));
        Data::List(kept.map(|(index, item)| self.value(ty, item, &item.place, &format!("{path}[{index}]"))).collect())
    }
}

fn map(node: &Node, mut read: impl FnMut(&Entry) -> Value) -> Data {
    let entries = node.entries().into_iter().filter(|entry| !entry.key.is_null());
    Data::Map(entries.map(|entry| (entry.key.text.clone(), read(entry))).collect())
}

/// Reads a value whose type follows from its spelling alone. Talos panics on a date or on a key that is not text.
pub(crate) fn free_value(node: &Node, place: &Place) -> Result<Value> {
    let unquoted =
        |what: &str, place| Error::input(format!("Talos cannot hold {what}")).at(place).with_hint("put it in quotes");
    let data = match &node.value {
        yaml::Value::Scalar(scalar) => match Resolved::of_scalar(scalar) {
            Resolved::Null => Data::Nil,
            Resolved::Bool(flag) => Data::Bool(flag),
            Resolved::Int(number) => Data::Int(number),
            Resolved::Float(number) => Data::Verbatim(format_float(number)),
            Resolved::Text => Data::Text(scalar.text.clone()),
            Resolved::Timestamp => return Err(unquoted("a date", &node.place)),
        },
        yaml::Value::Sequence(items) => {
            Data::List(items.iter().map(|item| free_value(item, &item.place)).collect::<Result<_>>()?)
        }
        yaml::Value::Mapping(_) => {
            let entries = node.entries().into_iter().map(|Entry { key, key_place, value }| {
                if Resolved::of_scalar(key) != Resolved::Text {
                    return Err(unquoted("a key that is not text", key_place));
                }
                Ok((key.text.clone(), free_value(value, key_place)?))
            });
            Data::Map(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Value { data, origin: Some(place.clone()) })
}
