//! What YAML, JSON and HCL have in common, so that one mutator serves all three.

use anyhow::Result;
use hcl_edit::expr::{Expression, ObjectKey};
use serde_json::json;
use talos_cloud_core::yaml::{self, Node, Value};

#[derive(Clone)]
pub enum Tree {
    /// Written as it stands, where the syntax has a way to.
    Bare(String),
    Quoted(String),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

#[derive(Clone, Copy)]
pub enum Syntax {
    Yaml,
    Json,
    Hcl,
}

impl Tree {
    /// One for each document. JSON is YAML too.
    pub fn from_yaml(text: &str) -> Result<Vec<Self>> {
        Ok(yaml::parse("a sample", text)?.iter().map(Self::from_node).collect())
    }

    pub fn from_hcl(text: &str) -> Result<Self> {
        let body = hcl_edit::parser::parse_body(text)?;
        let variables = body.attributes().map(|it| (it.key.as_str().to_owned(), Self::from_expression(&it.value)));
        Ok(Self::Map(variables.collect()))
    }

    fn from_node(node: &Node) -> Self {
        match &node.value {
            Value::Scalar(scalar) if scalar.is_null() => Self::Bare("null".to_owned()),
            Value::Scalar(scalar) if scalar.plain && is_word(&scalar.text) => Self::Bare(scalar.text.clone()),
            Value::Scalar(scalar) => Self::Quoted(scalar.text.clone()),
            Value::Sequence(items) => Self::List(items.iter().map(Self::from_node).collect()),
            Value::Mapping(entries) => {
                Self::Map(entries.iter().map(|it| (it.key.text.clone(), Self::from_node(&it.value))).collect())
            }
        }
    }

    fn from_expression(expression: &Expression) -> Self {
        let name = |key: &ObjectKey| match key {
            ObjectKey::Ident(name) => name.as_str().to_owned(),
            ObjectKey::Expression(key) => key.as_str().unwrap_or_default().to_owned(),
        };
        match expression {
            Expression::String(text) => Self::Quoted(text.value().clone()),
            Expression::Array(items) => Self::List(items.iter().map(Self::from_expression).collect()),
            Expression::Object(entries) => {
                Self::Map(entries.iter().map(|(key, value)| (name(key), Self::from_expression(value.expr()))).collect())
            }
            // A heredoc ends with its line.
            Expression::HeredocTemplate(_) => Self::Bare(format!("({}\n)", expression.to_string().trim())),
            _ => Self::Bare(expression.to_string().trim().to_owned()),
        }
    }

    pub fn file(&self, syntax: Syntax) -> String {
        match (self, syntax) {
            (Self::Map(variables), Syntax::Hcl) => {
                variables.iter().map(|(name, value)| format!("{name} = {}\n", value.text(syntax))).collect()
            }
            _ => self.text(syntax) + "\n",
        }
    }

    fn text(&self, syntax: Syntax) -> String {
        let quoted = |text: &str| json!(text).to_string();
        match (self, syntax) {
            (Self::Bare(text), Syntax::Json) if serde_json::from_str::<serde_json::Value>(text).is_err() => {
                quoted(text)
            }
            (Self::Bare(text), _) => text.clone(),
            (Self::Quoted(text), _) => quoted(text),
            (Self::List(items), _) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|it| it.text(syntax))).join(", "))
            }
            (Self::Map(entries), _) => {
                let entry = |(key, value): &(String, Self)| match (key.as_str(), syntax) {
                    ("<<", Syntax::Yaml) => format!("<<: {}", value.text(syntax)),
                    _ => format!("{}: {}", quoted(key), value.text(syntax)),
                };
                format!("{{{}}}", Vec::from_iter(entries.iter().map(entry)).join(",\n "))
            }
        }
    }
}

fn is_word(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-._/".contains(letter))
}
