//! Judges JSON by the models of azure/models.json. They refer to each other in circles, so they are walked, not unrolled.

use serde_json::{Map, Value, json};

use crate::conformance::{members, openapi};

/// The SDK's own docstring calls this list outdated, and sends its reader to the SKUs.
const OPEN_ENUM: &str = "compute.VirtualMachineSizeTypes";

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Request,
    Reply,
}

/// Each problem is a JSON pointer and a reason. Values are left out, since a body may hold secrets.
pub fn problems(document: &Value, side: Side, model: Option<&str>, body: &[u8]) -> Vec<String> {
    match (model, serde_json::from_slice(body)) {
        (None, _) if body.is_empty() => Vec::new(),
        (None, _) => vec![format!("it has a body of {} bytes, where none is described", body.len())],
        (Some(_), Err(error)) => vec![format!("the body is not JSON: {error}")],
        (Some(model), Ok(value)) => {
            let mut walk = Walk { document, side, problems: Vec::new() };
            walk.value(&json!({"ref": model}), &value, "body");
            walk.problems
        }
    }
}

/// By the JSON Schema keywords among a field's or a parameter's keys.
pub fn limit_problems(described: &Value, value: &Value) -> Vec<String> {
    let is_limit = |key: &str| ["format", "pattern", "minimum", "maximum", "minLength", "maxLength"].contains(&key);
    let limits: Map<_, _> =
        members(described).filter(|(key, _)| is_limit(key)).map(|(key, limit)| (key.clone(), limit.clone())).collect();
    if limits.is_empty() { Vec::new() } else { openapi::validate(&limits.into(), value) }
}

struct Walk<'a> {
    document: &'a Value,
    side: Side,
    problems: Vec<String>,
}

impl Walk<'_> {
    fn value(&mut self, described: &Value, value: &Value, place: &str) {
        let described = described["ref"].as_str().map_or(described, |name| &self.document["models"][name]);
        match (described["type"].as_str().unwrap_or("object"), value) {
            ("any", _) | ("boolean", Value::Bool(_)) => {}
            ("object", Value::Object(object)) => self.object(&described["fields"], object, place),
            ("map", Value::Object(map)) => {
                map.values().for_each(|value| self.value(&described["values"], value, &format!("{place}/*")));
            }
            ("array", Value::Array(items)) => {
                items.iter().for_each(|item| self.value(&described["items"], item, &format!("{place}/*")));
            }
            ("string", Value::String(_)) | ("number", Value::Number(_)) => self.scalar(described, value, place),
            ("integer", Value::Number(number)) if !number.is_f64() => self.scalar(described, value, place),
            (kind, _) => self.problems.push(format!("{place}: it is not of the type {kind}")),
        }
    }

    fn object(&mut self, fields: &Value, object: &Map<String, Value>, place: &str) {
        let is_request = self.side == Side::Request;
        for (name, value) in object {
            let place = format!("{place}/{name}");
            match fields.get(name) {
                None => self.problems.push(format!("{place}: it is not described")),
                Some(field) if is_request && field["readOnly"] == true => {
                    self.problems.push(format!("{place}: it is read-only"));
                }
                // Real replies write null as readily as they leave a field out.
                Some(_) if !is_request && value.is_null() => {}
                Some(field) => self.value(field, value, &place),
            }
        }
        let is_due = |field: &Value| field["required"] == true && !(is_request && field["readOnly"] == true);
        let missing =
            members(fields).filter(|(name, field)| is_due(field) && object.get(*name).is_none_or(Value::is_null));
        self.problems.extend(missing.map(|(name, _)| format!("{place}/{name}: it is missing")));
    }

    fn scalar(&mut self, described: &Value, value: &Value, place: &str) {
        if let Some(name) = described["enum"].as_str().filter(|name| *name != OPEN_ENUM) {
            let mut known = self.document["enums"][name].as_array().into_iter().flatten().filter_map(Value::as_str);
            if !known.any(|known| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(known))) {
                self.problems.push(format!("{place}: it is no value of {name}"));
            }
        }
        self.problems.extend(limit_problems(described, value).iter().map(|problem| format!("{place}{problem}")));
    }
}
