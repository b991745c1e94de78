//! Checks the table against the JSON Schema that Talos publishes with each release.

use serde_json::Value as Json;
use talos_cloud_core::TalosVersion;

use super::{LEGACY, Scalar, Table, Type};

/// Kinds that the schema spells without the `Config` that Talos registers them with.
const MISSPELT_KINDS: [&str; 2] = ["KubeSpanEndpoints", "UnattendedInstall"];
/// Where the schema disagrees with the types that Talos decodes into.
const SCHEMA_MISTAKES: [&str; 5] = [
    // These are lists, and the schema describes one item.
    "v1alpha1.machine.acceptedCAs is of type object in the schema, not array",
    "v1alpha1.cluster.acceptedCAs is of type object in the schema, not array",
    // These are read from text, and the schema describes how they are held in memory.
    "v1alpha1.machine.logging.destinations[].endpoint is of type object in the schema, not string",
    "RoutingRuleConfig.action is of type integer in the schema, not string",
    // The key is `cert`, as the schema says from 1.14.
    "RegistryTLSConfig.clientIdentity.crt is missing",
];

/// Lists each kind or field of Talos's schema that the table lacks or types differently. The table may hold more, as the
/// schema leaves out deprecated fields.
pub fn compare_with_schema(talos: &TalosVersion, schema: &Json) -> Vec<String> {
    let table = match Table::of(talos) {
        Ok(table) => table,
        Err(error) => return vec![error.to_string()],
    };
    let mut comparison = Comparison { root: schema, differences: Vec::new() };
    if list(&schema["oneOf"]).is_empty() {
        comparison.note("the schema", "lists no documents");
    }
    for document in list(&schema["oneOf"]) {
        let name = comparison.follow(document)["properties"]["kind"]["enum"][0].as_str().unwrap_or(LEGACY);
        let suffix = if MISSPELT_KINDS.contains(&name) { "Config" } else { "" };
        match table.kind(&format!("{name}{suffix}")) {
            Some(kind) => comparison.compare(name, &kind.ty, document),
            None => comparison.note(name, "is missing"),
        }
    }
    comparison.differences.retain(|difference| !SCHEMA_MISTAKES.contains(&difference.as_str()));
    comparison.differences
}

struct Comparison<'a> {
    root: &'a Json,
    differences: Vec<String>,
}

impl<'a> Comparison<'a> {
    fn note(&mut self, path: &str, difference: &str) {
        self.differences.push(format!("{path} {difference}"));
    }

    fn follow(&self, schema: &'a Json) -> &'a Json {
        schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?)).unwrap_or(schema)
    }

    fn compare(&mut self, path: &str, ty: &Type, schema: &'a Json) {
        let (ty, schema) = (ty.bare(), self.follow(schema));
        if let Some(theirs) = schema["type"].as_str().filter(|theirs| !json_types(ty).contains(theirs)) {
            return self.note(path, &format!("is of type {theirs} in the schema, not {}", json_types(ty).join(" or ")));
        }
        for alternative in list(&schema["oneOf"]) {
            self.compare(path, ty, alternative);
        }
        if let Type::Scalar(Scalar::Enum(choice)) = ty {
            let words = list(&schema["enum"]).iter().filter_map(Json::as_str);
            for word in words.filter(|word| !choice.words.iter().any(|ours| ours.eq_ignore_ascii_case(word))) {
                self.note(path, &format!("lacks the value {word}"));
            }
        }
        if let Type::List(inner) | Type::Map(inner) = ty {
            for theirs in [&schema["items"], &schema["additionalProperties"], &schema["patternProperties"][".*"]] {
                self.compare(&format!("{path}[]"), inner, theirs);
            }
        }
        for (key, theirs) in schema["properties"].as_object().into_iter().flatten() {
            let is_header = !path.contains('.') && matches!(key.as_str(), "apiVersion" | "kind");
            match ty.field(key) {
                Some(field) => self.compare(&format!("{path}.{key}"), &field.ty, theirs),
                None if is_header => {}
                None => self.note(&format!("{path}.{key}"), "is missing"),
            }
        }
    }
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn json_types(ty: &Type) -> &'static [&'static str] {
    match ty {
        Type::Optional(inner) => json_types(inner),
        Type::List(_) => &["array"],
        Type::Map(_) | Type::Group(_) | Type::Free => &["object"],
        Type::Scalar(Scalar::Bool) => &["boolean"],
        Type::Scalar(Scalar::Int(_) | Scalar::Mode) => &["integer"],
        Type::Scalar(Scalar::Ports | Scalar::DiskSize) => &["integer", "string"],
        Type::Scalar(Scalar::Argument) => &["string", "array"],
        Type::Scalar(_) => &["string"],
    }
}
