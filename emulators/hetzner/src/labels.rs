//! Labels and the selector language.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Labels(BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for Labels {
    type Error = String;

    fn try_from(labels: BTreeMap<String, String>) -> Result<Self, String> {
        for (key, value) in &labels {
            if !is_key(key) || key.starts_with("hetzner.cloud/") {
                return Err(format!("label key '{key}' is not correctly formatted"));
            }
            if !is_value(value) {
                return Err(format!("label value for key '{key}' is not correctly formatted"));
            }
        }
        Ok(Self(labels))
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_hostname(prefix) && is_word(name, "-_."),
        None => is_word(key, "-_."),
    }
}

fn is_value(value: &str) -> bool {
    value.is_empty() || is_word(value, "-_.")
}

pub fn is_hostname(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|label| is_word(label, "-"))
}

fn is_word(text: &str, punctuation: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || punctuation.contains(c))
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    key: String,
    /// `None` admits any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms.iter().all(|term| {
            let admits = |value| term.values.as_ref().is_none_or(|values| values.contains(value));
            labels.0.get(&term.key).is_some_and(admits) != term.negated
        })
    }
}

impl TryFrom<String> for Selector {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut in_list = false;
        let ends_term = |c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        };
        let terms = text.split(ends_term).map(Term::parse).collect::<Option<_>>().ok_or("invalid label selector")?;
        Ok(Self { text, terms })
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let set = |operator| {
            let (key, list) = text.split_once(operator)?;
            Some((key, list.trim().strip_prefix('(')?.strip_suffix(')')?))
        };
        let (key, values, negated) = if let Some((key, list)) = set(" notin").or_else(|| text.split_once("!=")) {
            (key, Some(list), true)
        } else if let Some((key, list)) = set(" in").or_else(|| text.split_once("==")).or_else(|| text.split_once('='))
        {
            (key, Some(list), false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
        };
        let key = key.trim().to_owned();
        let values = values.map(|list| list.split(',').map(|value| value.trim().to_owned()).collect::<Vec<_>>());
        (is_key(&key) && values.iter().flatten().all(|value| is_value(value))).then_some(Self { key, values, negated })
    }
}
