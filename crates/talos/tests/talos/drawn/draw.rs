//! Draws patches from the field table.

use rand::prelude::*;
use serde_json::Value as Json;
use talos_cloud_talos::table::{Kind, LEGACY, Type};

use super::spellings::{self, AWKWARD, KEYS};

#[derive(Clone)]
pub enum Yaml {
    Scalar(String),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

impl Yaml {
    pub fn scalar(text: &str) -> Self {
        Self::Scalar(text.to_owned())
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Yaml)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// Block style, in which the fewest scalars need quotes.
    pub fn text(&self) -> String {
        let block = |head: &str, value: &Yaml| match value.text() {
            text if text.ends_with('\n') => {
                text.lines().fold(format!("{head}\n"), |all, line| all + "  " + line + "\n")
            }
            text => format!("{head} {text}\n"),
        };
        match self {
            Self::Scalar(text) => text.clone(),
            Self::List(items) if items.is_empty() => "[]".into(),
            Self::Map(entries) if entries.is_empty() => "{}".into(),
            Self::List(items) => items.iter().map(|item| block("-", item)).collect(),
            Self::Map(entries) => entries.iter().map(|(key, value)| block(&format!("{key}:"), value)).collect(),
        }
    }
}

pub struct Draw {
    pub rng: StdRng,
    /// The chance that a value is awkward, whatever its type.
    pub awkwardness: f64,
    /// The chance that a value is a deletion.
    pub deletions: f64,
}

/// A field that is in no list, so that one patch after another can reach it.
pub struct Focus {
    pub keys: Vec<&'static str>,
    pub ty: &'static Type,
}

impl Draw {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    /// Larger sections are drawn more often.
    pub fn focus(&mut self, kind: &'static Kind) -> Focus {
        let mut focus = Focus { keys: Vec::new(), ty: &kind.ty };
        while weight(focus.ty) > 25
            && kind.name == LEGACY
            && let Ok(field) = focus.ty.fields().choose_weighted(&mut self.rng, |field| weight(&field.ty))
        {
            focus.keys.push(field.key);
            focus.ty = &field.ty;
        }
        focus
    }

    pub fn document(&mut self, kind: &Kind, name: Option<&str>, focus: &Focus) -> String {
        if kind.name == LEGACY {
            let value = self.value(focus.ty);
            return focus.keys.iter().rfold(value, |value, key| Yaml::map([(*key, value)])).text();
        }
        let header =
            [("apiVersion", "v1alpha1"), ("kind", kind.name)].into_iter().chain(name.map(|name| ("name", name)));
        let mut entries: Vec<_> = header.map(|(key, value)| (key, Yaml::scalar(value))).collect();
        if self.rng.random_bool(self.deletions / 2.0) {
            entries.push(("$patch", Yaml::scalar("delete")));
        } else {
            entries.extend(self.fields(&kind.ty).into_iter().filter(|(key, _)| *key != "name"));
        }
        Yaml::map(entries).text()
    }

    /// A JSON patch operation at a place that is in the config, or one step outside it.
    pub fn operation(&mut self, mut ty: &Type, config: &Json) -> Yaml {
        let mut path = String::new();
        while config.pointer(&path).is_some() && (path.matches('/').count() < 2 || self.rng.random_bool(0.7)) {
            let (step, inner) = match ty.bare() {
                Type::List(item) => (self.pick(&["-", "0", "0", "1", "9", "-1", "-2"]), &**item),
                Type::Map(entry) => (self.pick(&["a", "b", "example.com~1a"]), &**entry),
                _ if let Ok(field) = ty.fields().choose_weighted(&mut self.rng, |field| weight(&field.ty)) => {
                    (field.key, &field.ty)
                }
                _ => break,
            };
            (path, ty) = (format!("{path}/{step}"), inner);
        }
        let op = self.pick(&["add", "add", "add", "replace", "replace", "remove", "remove", "copy", "move", "test"]);
        let argument = match op {
            "remove" => None,
            "copy" | "move" => Some(("from", Yaml::scalar(self.pick(&["/machine/nodeLabels/a", "/machine/env"])))),
            _ => Some(("value", self.value(ty))),
        };
        Yaml::map([("op", Yaml::scalar(op)), ("path", Yaml::scalar(&path))].into_iter().chain(argument))
    }

    fn value(&mut self, ty: &Type) -> Yaml {
        if self.rng.random_bool(self.deletions) {
            return self.deletion(ty);
        }
        let is_scalar = matches!(ty.bare(), Type::Scalar(_));
        if self.rng.random_bool(if is_scalar { self.awkwardness } else { self.awkwardness / 4.0 }) {
            return Yaml::scalar(self.pick(if is_scalar { AWKWARD } else { &["null", "null", "{}", "[]", "a"] }));
        }
        match ty {
            Type::Optional(inner) => self.value(inner),
            Type::Scalar(scalar) => Yaml::scalar(self.pick(&spellings::of(scalar))),
            Type::List(inner) => self.list(|draw| draw.value(inner)),
            Type::Map(inner) => self.mapping(|draw| draw.value(inner)),
            Type::Group(_) => Yaml::map(self.fields(ty)),
            Type::Free => self.mapping(Self::free_value),
        }
    }

    fn fields(&mut self, group: &Type) -> Vec<(&'static str, Yaml)> {
        let count = self.pick(&[1, 1, 2, 2, 3]);
        let mut fields: Vec<_> = group.fields().sample(&mut self.rng, count).collect();
        // Items of a list are matched by such keys.
        let identifying = ["name", "interface", "vlanId", "mountPath"].into_iter().find_map(|key| group.field(key));
        if let Some(field) = identifying.filter(|_| self.rng.random_bool(0.8)) {
            fields.retain(|other| other.key != field.key);
            fields.insert(0, field);
        }
        fields.into_iter().map(|field| (field.key, self.value(&field.ty))).collect()
    }

    fn deletion(&mut self, ty: &Type) -> Yaml {
        let directive = ("$patch", Yaml::scalar("delete"));
        match ty.bare() {
            Type::List(item) if self.rng.random_bool(0.7) => {
                Yaml::List(vec![Yaml::map(self.fields(item).into_iter().take(1).chain([directive]))])
            }
            _ => Yaml::map([directive]),
        }
    }

    fn free_value(&mut self) -> Yaml {
        match self.rng.random_range(0..10) {
            _ if self.rng.random_bool(self.deletions) => self.deletion(&Type::Free),
            0..2 => self.mapping(Self::free_value),
            2 => self.list(Self::free_value),
            3..6 => Yaml::scalar(self.pick(AWKWARD)),
            _ => Yaml::scalar(self.pick(&["a", "b", "''", "0", "5"])),
        }
    }

    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Yaml) -> Yaml {
        Yaml::List((0..self.pick(&[0, 1, 1, 1, 1, 2])).map(|_| item(self)).collect())
    }

    fn mapping(&mut self, mut value: impl FnMut(&mut Self) -> Yaml) -> Yaml {
        let mut keys: Vec<_> = (0..self.pick(&[0, 1, 1, 1, 2, 2])).map(|_| self.pick(KEYS)).collect();
        keys.dedup();
        Yaml::map(keys.into_iter().map(|key| (key, value(self))))
    }
}

fn weight(ty: &Type) -> usize {
    match ty {
        Type::Optional(inner) | Type::List(inner) | Type::Map(inner) => weight(inner),
        Type::Group(group) => 1 + group.fields.iter().map(|field| weight(&field.ty)).sum::<usize>(),
        Type::Free => 4,
        Type::Scalar(_) => 1,
    }
}
