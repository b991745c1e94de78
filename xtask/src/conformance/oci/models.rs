//! Judges exchanges by oci/models.json, which it first turns into an OpenAPI document.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use talos_cloud_emulator_oci::Exchange;

use crate::conformance::members;
use crate::conformance::openapi::{Operation, Request, Spec};

/// An operation that does not declare one of these ignores it, whatever its caller hopes.
const CONDITIONAL_HEADERS: [&str; 3] = ["if-match", "if-none-match", "opc-retry-token"];
/// A client may come to depend on these, so the emulator sends them only where the real service does.
const MEANINGFUL_REPLY_HEADERS: [&str; 3] = ["etag", "opc-next-page", "opc-work-request-id"];

pub struct Models {
    spec: Spec,
    /// In the models' own form, by the names that `spec` gives them.
    operations: BTreeMap<String, Value>,
}

impl Models {
    pub fn new(document: Value) -> Result<Self> {
        let (mut paths, mut operations) = (json!({}), BTreeMap::new());
        for (name, operation) in document["operations"].as_object().context("there are no operations")? {
            let service = name.split('.').next().unwrap_or_default();
            let endpoint = document["services"][service]["endpoint"].as_str().context("a service has no endpoint")?;
            let host = endpoint.trim_start_matches("https://").split('.').next().unwrap_or_default();
            let [method, path] = ["method", "path"].map(|key| operation[key].as_str().unwrap_or_default());
            paths[format!("/{host}{path}")][method] = definition(&document["models"], operation);
            operations.insert(format!("{method} /{host}{path}"), operation.clone());
        }
        Ok(Self { spec: Spec::new(&json!({"paths": paths}))?, operations })
    }

    pub fn operation(&self, method: &str, host: &str, path: &str) -> Option<&Operation> {
        self.spec.operation(method, &format!("/{host}{path}"))
    }

    pub fn problems(&self, exchange: &Exchange) -> Vec<String> {
        [self.request_problems(exchange), self.reply_problems(exchange)].concat()
    }

    pub fn request_problems(&self, exchange: &Exchange) -> Vec<String> {
        self.judge(exchange, "request", |operation, model| {
            let (path, query) = (&format!("/{}{}", exchange.host, exchange.path), &exchange.query);
            let body = if model["request"] == "binary" { &[] } else { &exchange.request[..] };
            let mut problems = operation.check_request(&Request { path, query, body });
            let sent = exchange.request_headers.iter().filter(|name| CONDITIONAL_HEADERS.contains(&name.as_str()));
            let ignored = sent.filter(|name| model["headers"].get(name).is_none());
            problems.extend(ignored.map(|name| format!("header {name} is not described")));
            problems
        })
    }

    pub fn reply_problems(&self, exchange: &Exchange) -> Vec<String> {
        self.judge(exchange, "reply", |operation, model| {
            let is_opaque = exchange.method == "HEAD" || (model["response"] == "binary" && exchange.status < 300);
            let mut problems =
                if is_opaque { Vec::new() } else { operation.check_reply(exchange.status, &exchange.reply) };
            // The models do not list Object Storage's headers.
            if let Some(described) = model["responseHeaders"].as_array() {
                let sent =
                    exchange.reply_headers.iter().filter(|name| MEANINGFUL_REPLY_HEADERS.contains(&name.as_str()));
                let invented = sent.filter(|name| !described.contains(&json!(name)));
                problems.extend(invented.map(|name| format!("header {name} is not described")));
            }
            problems
        })
    }

    fn judge(&self, exchange: &Exchange, side: &str, check: impl Fn(&Operation, &Value) -> Vec<String>) -> Vec<String> {
        let Exchange { method, host, path, .. } = exchange;
        let Some(operation) = self.operation(method, host, path) else {
            return vec![format!("{method} {host} {path}: the operation is not described")];
        };
        let problems = check(operation, &self.operations[&operation.to_string()]);
        problems.iter().map(|problem| format!("{operation}, {side}: {problem}")).collect()
    }
}

/// The SDK declares no status codes, so any 2xx passes.
fn definition(models: &Value, operation: &Value) -> Value {
    let content = |schema: Value| json!({"content": {"application/json": {"schema": schema}}});
    let body = |key: &str| operation[key].as_str().map_or(json!({}), |name| content(schema(models, name)));
    let parameters = [("path", "pathParams"), ("query", "query")].into_iter().flat_map(|(place, key)| {
        members(&operation[key]).map(move |(name, parameter)| {
            let (required, schema) = (parameter["required"] == true, field(models, parameter));
            json!({"in": place, "name": name, "required": required, "schema": schema})
        })
    });
    let text = json!({"type": "string"});
    let error = content(json!({"properties": {"code": text, "message": text}, "required": ["code", "message"]}));
    json!({
        "parameters": parameters.collect::<Value>(),
        "requestBody": body("request"),
        "responses": {"2xx": body("response"), "4xx": error, "5xx": error},
    })
}

fn schema(models: &Value, name: &str) -> Value {
    match name.strip_suffix('>').and_then(|name| name.split_once('<')) {
        Some(("list", inner)) => json!({"type": "array", "items": schema(models, inner)}),
        Some((_, inner)) => json!({"type": "object", "additionalProperties": schema(models, inner)}),
        None if name == "date-time" => json!({"type": "string", "format": "date-time"}),
        None if name == "any" || name == "binary" => json!({}),
        None => models.get(name).map_or_else(|| json!({"type": name}), |model| object(models, model)),
    }
}

/// A field that is not required may be null, as it often is in the real replies.
fn object(models: &Value, model: &Value) -> Value {
    let variants: Vec<_> = members(&model["variants"]).filter_map(|(_, name)| name.as_str()).collect();
    if !variants.is_empty() {
        return json!({"oneOf": variants.into_iter().map(|name| schema(models, name)).collect::<Value>()});
    }
    let is_required = |described: &Value| described["required"] == true;
    let property = |(name, described): (&String, &Value)| {
        let schema = field(models, described);
        (name.clone(), if is_required(described) { schema } else { or_null(schema) })
    };
    let required =
        members(&model["fields"]).filter(|(_, described)| is_required(described)).map(|(name, _)| json!(name));
    let properties: Map<_, _> = members(&model["fields"]).map(property).collect();
    json!({"type": "object", "properties": properties, "required": required.collect::<Value>()})
}

fn field(models: &Value, described: &Value) -> Value {
    let mut schema = schema(models, described["type"].as_str().unwrap_or("any"));
    let values = described.get("const").map(|value| json!([value])).or_else(|| described.get("enum").cloned());
    if let Some(values) = values {
        let scalar = if schema["type"] == "array" { &mut schema["items"] } else { &mut schema };
        scalar["enum"] = values;
    }
    schema
}

/// Wrapping it in `anyOf` would hide where inside it a problem is.
fn or_null(mut schema: Value) -> Value {
    if let Some(name) = schema.get_mut("type") {
        *name = json!([name, "null"]);
    }
    for (keyword, null) in [("enum", Value::Null), ("oneOf", json!({"type": "null"}))] {
        if let Some(choices) = schema.get_mut(keyword).and_then(Value::as_array_mut) {
            choices.push(null);
        }
    }
    schema
}
