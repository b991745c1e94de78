//! Reading and editing bodies by JSON pointer, whatever shape a client gave them.

use serde_json::{Map, Value};

use crate::error::{ApiError, Result};
use crate::id::Id;

pub trait Json {
    fn at(&self, pointer: &str) -> &Value;
    /// Makes the objects on the way.
    fn place(&mut self, pointer: &str) -> &mut Value;
    fn items_mut(&mut self, pointer: &str) -> &mut [Value];
    fn remove(&mut self, pointer: &str) -> Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn has(&self, pointer: &str) -> bool {
        !self.at(pointer).is_null()
    }

    /// Azure ignores the case of names and of choices.
    fn is(&self, pointer: &str, text: &str) -> bool {
        self.text(pointer).eq_ignore_ascii_case(text)
    }

    /// The id in the reference at this place.
    fn target(&self, pointer: &str) -> Option<Id> {
        self.at(pointer)["id"].as_str().map(Id::new)
    }

    fn targets(&self, pointer: &str) -> impl Iterator<Item = Id> {
        self.items(pointer).iter().filter_map(|reference| reference.target(""))
    }

    /// The texts of a field that may be singular or plural.
    fn one_or_many(&self, singular: &str, plural: &str) -> Vec<&str> {
        let all = self.items(plural).iter().chain([self.at(singular)]);
        all.filter_map(Value::as_str).filter(|text| !text.is_empty()).collect()
    }

    fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(pointer)),
            value => *self.place(pointer) = value,
        }
    }

    fn default_to(&mut self, pointer: &str, value: impl Into<Value>) {
        if !self.has(pointer) {
            self.set(pointer, value);
        }
    }

    /// Requires one of the choices, and gives it its usual case.
    fn choose(&mut self, pointer: &str, choices: &[&'static str]) -> Result<&'static str> {
        let choice = choices.iter().find(|choice| self.is(pointer, choice));
        let choice = choice.ok_or_else(|| self.invalid(pointer, &format!("one of {}", choices.join(", "))))?;
        self.set(pointer, *choice);
        Ok(choice)
    }

    /// Like [`Json::choose`], with the first as the default.
    fn choose_or_first(&mut self, pointer: &str, choices: &[&'static str]) -> Result<&'static str> {
        self.default_to(pointer, choices.first().copied());
        self.choose(pointer, choices)
    }

    fn number(&self, pointer: &str, range: std::ops::RangeInclusive<u64>) -> Result<u64> {
        let number = self.at(pointer).as_u64().filter(|number| range.contains(number));
        number.ok_or_else(|| self.invalid(pointer, &format!("from {} to {}", range.start(), range.end())))
    }

    fn invalid(&self, pointer: &str, wanted: &str) -> ApiError {
        let name = pointer.trim_start_matches('/').replace('/', ".");
        ApiError::invalid(format!(
            "The value {} of parameter '{name}' is invalid. It must be {wanted}.",
            self.at(pointer)
        ))
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn place(&mut self, pointer: &str) -> &mut Value {
        pointer.split('/').skip(1).fold(self, |outer, key| {
            if !outer.is_object() {
                *outer = Map::new().into();
            }
            &mut outer[key]
        })
    }

    fn items_mut(&mut self, pointer: &str) -> &mut [Value] {
        self.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn remove(&mut self, pointer: &str) -> Value {
        let mut take = |(outer, key)| self.pointer_mut(outer)?.as_object_mut()?.shift_remove::<str>(key);
        pointer.rsplit_once('/').and_then(&mut take).unwrap_or_default()
    }
}

/// RFC 7396: objects are merged, null removes, and anything else replaces.
pub fn merge(base: &mut Value, patch: &Value) {
    let (Some(fields), Some(changes)) = (base.as_object_mut(), patch.as_object()) else { return *base = patch.clone() };
    for (key, change) in changes {
        match change {
            Value::Null => drop(fields.shift_remove(key)),
            _ => merge(fields.entry(key).or_insert(Value::Null), change),
        }
    }
}
