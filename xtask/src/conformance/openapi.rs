//! Judges HTTP exchanges by an OpenAPI 3.1 document without references, more strictly than the document does:
//! a field or query parameter that it does not describe is a violation.

use std::fmt;

use anyhow::{Context, Result};
use serde_json::{Value, json};

const JSON_SCHEMA: &str = "/content/application~1json/schema";

pub struct Spec {
    operations: Vec<Operation>,
}

pub struct Operation {
    pub method: String,
    /// Such as `/servers/{id}`.
    pub template: String,
    definition: Value,
}

pub struct Request<'a> {
    /// Below the API's base path.
    pub path: &'a str,
    pub query: &'a [(String, String)],
    pub body: &'a [u8],
}

impl Spec {
    pub fn new(document: &Value) -> Result<Self> {
        let mut operations = Vec::new();
        for (template, methods) in document["paths"].as_object().context("the document has no paths")? {
            for (method, definition) in methods.as_object().into_iter().flatten() {
                let (method, template) = (method.to_uppercase(), template.clone());
                operations.push(Operation { method, template, definition: definition.clone() });
            }
        }
        // `/servers/actions` must be tried before `/servers/{id}`.
        operations.sort_by_key(|operation| operation.template.matches('{').count());
        Ok(Self { operations })
    }

    pub fn operation(&self, method: &str, path: &str) -> Option<&Operation> {
        self.operations.iter().find(|operation| operation.method == method && operation.matches(path))
    }
}

impl Operation {
    pub fn check_request(&self, request: &Request) -> Vec<String> {
        let mut problems = self.check_parameters(request);
        if self.definition["deprecated"] == true {
            problems.push("the operation is deprecated".to_owned());
        }
        let body = &self.definition["requestBody"];
        if !request.body.is_empty() || body["required"] == true {
            problems.extend(check_body(body.pointer(JSON_SCHEMA), request.body));
        }
        problems
    }

    pub fn check_reply(&self, status: u16, body: &[u8]) -> Vec<String> {
        let responses = &self.definition["responses"];
        match responses.get(status.to_string()).or_else(|| responses.get(format!("{}xx", status / 100))) {
            Some(response) => check_body(response.pointer(JSON_SCHEMA), body),
            None => vec![format!("status {status} is not described")],
        }
    }

    fn matches(&self, path: &str) -> bool {
        self.template.split('/').count() == path.split('/').count()
            && self.segments(path).all(|(pattern, segment)| pattern.starts_with('{') || pattern == segment)
    }

    fn segments<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.template.split('/').zip(path.split('/'))
    }

    fn check_parameters(&self, request: &Request) -> Vec<String> {
        let described = || self.definition["parameters"].as_array().into_iter().flatten();
        let in_path = self
            .segments(request.path)
            .filter_map(|(pattern, segment)| Some(("path", pattern.strip_prefix('{')?.strip_suffix('}')?, segment)));
        let in_query = request.query.iter().map(|(name, value)| ("query", name.as_str(), value.as_str()));
        let given: Vec<_> = in_path.chain(in_query).collect();
        let count =
            |parameter: &Value| given.iter().filter(|it| parameter["in"] == it.0 && parameter["name"] == it.1).count();

        let mut problems = Vec::new();
        for &(place, name, text) in &given {
            let Some(parameter) = described().find(|it| it["in"] == place && it["name"] == name) else {
                problems.push(format!("{place} parameter {name} is not described"));
                continue;
            };
            let items = parameter["schema"].get("items");
            if items.is_none() && count(parameter) > 1 {
                problems.push(format!("{place} parameter {name} is repeated"));
            }
            let schema = items.unwrap_or(&parameter["schema"]);
            let typed = serde_json::from_str(text).ok().filter(|_| schema["type"] != "string");
            let wrong = validate(schema, &typed.unwrap_or_else(|| json!(text)));
            problems.extend(wrong.iter().map(|problem| format!("{place} parameter {name}{problem}")));
        }
        let missing = described().filter(|parameter| parameter["required"] == true && count(parameter) == 0);
        problems.extend(missing.map(|parameter| format!("parameter {} is missing", parameter["name"])));
        problems
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.template)
    }
}

fn check_body(schema: Option<&Value>, body: &[u8]) -> Vec<String> {
    match (schema, serde_json::from_slice(body)) {
        (None, _) if body.is_empty() => Vec::new(),
        (None, _) => vec![format!("it has a body of {} bytes, where none is described", body.len())],
        (Some(_), Err(error)) => vec![format!("the body is not JSON: {error}")],
        (Some(schema), Ok(value)) => validate(schema, &value).iter().map(|problem| format!("body{problem}")).collect(),
    }
}

/// Each problem is a JSON pointer and a reason. Values are left out, since a body may hold secrets.
pub fn validate(schema: &Value, value: &Value) -> Vec<String> {
    let mut schema = schema.clone();
    close(&mut schema);
    match jsonschema::draft202012::options().should_validate_formats(true).build(&schema) {
        Ok(validator) => {
            validator.iter_errors(value).map(|it| format!("{}: {}", it.instance_path(), it.masked())).collect()
        }
        Err(error) => vec![format!(": the schema is invalid: {error}")],
    }
}

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Makes the schema of a value refuse properties that neither it nor a branch of it describes.
fn close(schema: &mut Value) {
    if describes_properties(schema) {
        schema["unevaluatedProperties"] = json!(false);
    }
    close_members(schema);
}

/// A branch describes only a part of its value, so it stays open. What lies inside it does not.
fn close_members(schema: &mut Value) {
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(close),
            ("items" | "additionalProperties", inner) => close(inner),
            (keyword, Value::Array(branches)) if COMBINATORS.contains(&keyword) => {
                branches.iter_mut().for_each(close_members);
            }
            _ => {}
        }
    }
}

fn describes_properties(schema: &Value) -> bool {
    let mut branches = COMBINATORS.iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    schema.get("properties").is_some() || branches.any(describes_properties)
}
