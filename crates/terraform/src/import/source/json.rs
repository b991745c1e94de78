//! `.tfvars.json`, in which no string is a template, and `.tf.json`, in which every string is.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use talos_cloud_core::{Error, Place, Result};

use super::{Inputs, MAX_PATH_BYTES, Value, hcl};
use crate::import::secrets::quoted;

/// Terraform's stand-in for a comment.
const COMMENT_KEY: &str = "//";

pub fn parse(file: &str, text: &str) -> Result<Vec<Inputs>> {
    let mut root = serde_json::from_str(text).map_err(|error| {
        let place = Place::new(file, error.line(), error.column().max(1));
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        Error::input(format!("not valid JSON: {message}")).at(&place)
    })?;
    if let Value::Object(variables) = &mut root {
        variables.shift_remove(COMMENT_KEY);
        // No known layout has a variable of that name.
        if let Some(blocks) = variables.shift_remove("module") {
            let named = bodies(blocks).into_iter().flatten().filter(|(name, _)| name.len() <= MAX_PATH_BYTES);
            return Ok(named
                .flat_map(|(name, body)| bodies(body).into_iter().map(move |it| module(&name, it)))
                .collect());
        }
    }
    Ok(vec![Inputs { module: None, variables: root }])
}

/// Blocks are written as an object, or as a list of objects.
fn bodies(blocks: Value) -> Vec<IndexMap<String, Value>> {
    match blocks {
        Value::Object(mut body) => {
            body.shift_remove(COMMENT_KEY);
            vec![body]
        }
        Value::List(items) => items.into_iter().flat_map(bodies).collect(),
        _ => Vec::new(),
    }
}

fn module(name: &str, arguments: IndexMap<String, Value>) -> Inputs {
    Inputs { module: Some(name.to_owned()), variables: evaluate(Value::Object(arguments)) }
}

fn evaluate(value: Value) -> Value {
    let entry = |((key, value), number)| match hcl::template(key) {
        Value::Text(key) => (key, evaluate(value)),
        _ => (format!("entry {number}"), Value::Expression("a computed key".into())),
    };
    match value {
        Value::Text(text) => hcl::template(text),
        Value::List(items) => Value::List(items.into_iter().map(evaluate).collect()),
        Value::Object(entries) => Value::Object(entries.into_iter().zip(1_usize..).map(entry).collect()),
        other => other,
    }
}

impl Value {
    /// What `jsonencode` would be given, or else the first expression inside.
    pub(super) fn to_json(&self) -> Result<serde_json::Value, &str> {
        Ok(match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Number(number) => number.clone().into(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect::<Result<_, _>>()?,
            Self::Object(entries) => entries
                .iter()
                .map(|(key, value)| value.to_json().map(|value| (key, value)))
                .collect::<Result<_, _>>()?,
            Self::Expression(sort) => return Err(sort),
        })
    }
}

/// By hand, since `serde_json::Value` keeps the last of two equal keys without a word.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        // Terraform has one type of number, so 3.0 is 3.
        Ok(number.to_string().parse().map_or(Value::Null, Value::Number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = IndexMap::new();
        while let Some(key) = access.next_key::<String>()? {
            if key != COMMENT_KEY && entries.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key {} is given twice", quoted(&key))));
            }
            entries.insert(key, access.next_value()?);
        }
        Ok(Value::Object(entries))
    }
}
