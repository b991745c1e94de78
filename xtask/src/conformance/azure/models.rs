//! The operations of azure/models.json, and which of them a request is.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::conformance::members;

/// Stands for a whole resource id, slashes included.
const SCOPE: &str = "{scope}";

pub struct Models {
    pub document: Value,
    operations: Vec<Operation>,
}

pub struct Operation {
    /// Such as `compute.VirtualMachines_Get`.
    pub name: String,
    pub described: Value,
    template: Vec<String>,
}

impl Models {
    pub fn new(document: Value) -> Result<Self> {
        let mut operations = Vec::new();
        for (name, described) in members(&document["operations"]) {
            let path = described["path"].as_str().with_context(|| format!("{name} has no path"))?;
            let template = segments(path).map(str::to_owned).collect();
            operations.push(Operation { name: name.clone(), described: described.clone(), template });
        }
        ensure!(!operations.is_empty(), "there are no operations");
        // `…/virtualNetworkLinks/{name}` must be tried before `…/{recordType}/{name}`.
        operations.sort_by_key(|it| Reverse(it.template.iter().filter(|segment| !segment.starts_with('{')).count()));
        Ok(Self { document, operations })
    }

    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    pub fn operation(&self, method: &str, path: &str) -> Option<&Operation> {
        self.operations.iter().find(|it| it.described["method"] == method && it.parameters(path).is_some())
    }
}

impl Operation {
    /// By name, or `None` if the path is another operation's. Azure ignores case.
    pub fn parameters<'a>(&'a self, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        let (count, is_scoped) = (segments(path).count(), self.template.first().is_some_and(|first| first == SCOPE));
        if count < self.template.len() || (count > self.template.len() && !is_scoped) {
            return None;
        }
        let mut parameters = Vec::new();
        for (pattern, segment) in self.template.iter().rev().zip(segments(path).rev()) {
            match pattern.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                Some(name) => parameters.push((name, segment)),
                None if pattern.eq_ignore_ascii_case(segment) => {}
                None => return None,
            }
        }
        Some(parameters)
    }

    /// A path of its own, with made-up names.
    pub fn example(&self, subscription: &str) -> String {
        let fill = |pattern: &String| match pattern.as_str() {
            SCOPE => format!("/subscriptions/{subscription}/resourceGroups/example"),
            "{subscriptionId}" => format!("/{subscription}"),
            name if name.starts_with('{') => "/example".to_owned(),
            literal => format!("/{literal}"),
        };
        self.template.iter().map(fill).collect()
    }

    /// Whether the list under that key, such as `query`, holds the name.
    pub fn declares(&self, key: &str, name: &str) -> bool {
        let mut all = self.described[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        all.any(|known| known.eq_ignore_ascii_case(name))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.described[key].as_str()
    }
}

/// The SDKs put a scope, which starts with a slash, after a slash of their own.
fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.trim_start_matches('/').split('/')
}
