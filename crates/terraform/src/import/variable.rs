//! Hands values to a layout, and keeps count of them: what no layout has read or reported is reported as unknown.

use std::cell::RefCell;
use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use talos_cloud_core::yaml::nearest;

use super::Finding;
use super::FindingKind::{self, Expression, Invalid, Missing, NoEquivalent, Secret, Unknown};
use super::secrets::{self, Known};
use super::source::Value;
use super::yaml::printable;

pub struct Ledger<'a> {
    variables: &'a Value,
    pub secrets: Known,
    /// By path, also of what the file leaves out.
    uses: RefCell<BTreeMap<String, Use>>,
    findings: RefCell<IndexSet<Finding>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// Each of its parts has to be accounted for.
    Opened,
    Settled,
}

impl<'a> Ledger<'a> {
    pub fn new(variables: &'a Value) -> Self {
        Self { variables, secrets: Known::among(variables), uses: RefCell::default(), findings: RefCell::default() }
    }

    pub fn root(&self) -> Variable<'_> {
        Variable { ledger: self, path: String::new(), value: self.variables }
    }

    /// The findings, with those that need the most attention first.
    pub fn close(self) -> Vec<Finding> {
        let known: Vec<_> = self.uses.borrow().keys().filter(|path| is_name(path)).cloned().collect();
        self.root().report_unread(&known);
        let mut findings = Vec::from_iter(self.findings.into_inner());
        findings.sort_by_key(|finding| finding.kind);
        findings
    }
}

/// A variable or a part of one. Left out, it is null. A value that cannot be read is reported, and reads as left out.
pub struct Variable<'a> {
    pub ledger: &'a Ledger<'a>,
    path: String,
    value: &'a Value,
}

impl<'a> Variable<'a> {
    pub fn is_set(&self) -> bool {
        !matches!(self.value, Value::Null)
    }

    pub fn is_expression(&self) -> bool {
        matches!(self.value, Value::Expression(_))
    }

    pub fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    /// The same variable, as if it had been given this value.
    pub fn with_value(&self, value: &'a Value) -> Self {
        Self { ledger: self.ledger, path: self.path.clone(), value }
    }

    pub fn get(&self, key: &str) -> Self {
        self.open(self.is_object(), "an object");
        self.field(key, self.value.get(key).unwrap_or(&Value::Null))
    }

    pub fn entries(&self) -> Vec<(String, Self)> {
        self.open(self.is_object(), "an object");
        let Value::Object(entries) = self.value else { return Vec::new() };
        let mut entries = Vec::from_iter(entries.iter().map(|(key, value)| (key.clone(), self.field(key, value))));
        for (_, entry) in entries.extract_if(.., |(key, _)| self.ledger.secrets.is_surely_in(key)) {
            entry.dismiss(Secret, "left out, since its key holds a secret");
        }
        entries
    }

    pub fn items(&self) -> Vec<Self> {
        self.open(matches!(self.value, Value::List(_)), "a list");
        if matches!(self.value, Value::List(_)) { self.parts() } else { Vec::new() }
    }

    /// The items with no expression in them, for things of which a half is of no use.
    pub fn whole_items(&self) -> Vec<Self> {
        let mut items = self.items();
        items.retain(|item| {
            let is_whole = !item.value.any(&|value| matches!(value, Value::Expression(_)));
            if !is_whole {
                item.report_expressions(&item.path);
                item.settle();
            }
            is_whole && item.is_set()
        });
        items
    }

    /// The text as it stands. The caller sees to any secret in it.
    pub fn verbatim(&self) -> Option<String> {
        self.read("text", Some)
    }

    /// Text without spaces at its ends. Empty text counts as left out.
    pub fn text(&self) -> Option<String> {
        Some(self.without_credentials()?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn text_or(&self, default: &str) -> String {
        self.text().unwrap_or_else(|| default.to_owned())
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).collect()
    }

    pub fn text_map(&self) -> IndexMap<String, String> {
        self.entries().into_iter().filter_map(|(key, value)| Some((key, value.without_credentials()?))).collect()
    }

    pub fn flag_or(&self, default: bool) -> bool {
        let flag = self.read("true or false", |text| match text.trim().to_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        });
        flag.unwrap_or(default)
    }

    pub fn number(&self) -> Option<usize> {
        self.read("a whole number", |text| text.trim().trim_end_matches(".0").parse().ok())
    }

    /// Reports it if it is left out. `instead` says what the file has then.
    pub fn required(self, instead: &str) -> Self {
        if !self.is_set() {
            self.report(Missing, format!("not given, so {instead}"));
        }
        self
    }

    /// Reports it, whether it is set or has its default.
    pub fn report(&self, kind: FindingKind, message: impl AsRef<str>) {
        let finding = Finding { variable: printable(&self.path), kind, message: printable(message.as_ref()) };
        self.ledger.findings.borrow_mut().insert(finding);
    }

    /// Takes it without reading it, and reports it if it is set.
    pub fn dismiss(&self, kind: FindingKind, message: impl AsRef<str>) {
        self.settle();
        if self.is_set() {
            self.report(kind, message);
        }
    }

    /// Dismisses it as having no effect in the module either.
    pub fn unused(&self, because: &str) {
        self.dismiss(NoEquivalent, format!("not used, since {because}"));
    }

    /// Takes something that is no setting of the cluster's.
    pub fn settle(&self) {
        self.ledger.uses.borrow_mut().insert(self.path.clone(), Use::Settled);
    }

    fn without_credentials(&self) -> Option<String> {
        let text = self.verbatim()?;
        if secrets::has_url_with_credentials(&text) {
            self.report(Secret, "left out, since the URL holds credentials");
            return None;
        }
        if self.ledger.secrets.is_surely_in(&text) {
            self.report(Secret, "left out, since it holds a secret");
            return None;
        }
        Some(text)
    }

    fn read<T>(&self, wanted: &str, convert: impl FnOnce(String) -> Option<T>) -> Option<T> {
        self.settle();
        let value = self.value.spelling().and_then(convert);
        if value.is_none() {
            self.refuse(wanted);
        }
        value
    }

    fn open(&self, is_fit: bool, wanted: &str) {
        if is_fit {
            self.ledger.uses.borrow_mut().entry(self.path.clone()).or_insert(Use::Opened);
        } else {
            self.settle();
            self.refuse(wanted);
        }
    }

    fn refuse(&self, wanted: &str) {
        match self.value {
            Value::Null => {}
            Value::Expression(_) => self.report_expressions(&self.path),
            _ => self.report(Invalid, format!("left out, since it is not {wanted}")),
        }
    }

    fn report_expressions(&self, lost: &str) {
        if let Value::Expression(sort) = self.value {
            let lost = if lost == self.path { "it" } else { lost };
            self.report(
                Expression,
                format!("an expression ({sort}), so the file is written as if {lost} were left out"),
            );
        }
        self.parts().iter().for_each(|part| part.report_expressions(lost));
    }

    fn report_unread(&self, known: &[String]) {
        let used = self.ledger.uses.borrow().get(&self.path).copied();
        match used {
            Some(Use::Settled) => {}
            Some(Use::Opened) => self.parts().iter().for_each(|part| part.report_unread(known)),
            None if is_name(&self.path) => match nearest(&self.path, known.iter().map(String::as_str)) {
                Some(near) => self.report(Unknown, format!("the layout has no such variable; the nearest is {near}")),
                None => self.report(Unknown, "the layout has no such variable"),
            },
            None => self.report(Unknown, "the layout has no use for this part"),
        }
    }

    fn parts(&self) -> Vec<Self> {
        let item = |(index, value)| Self { ledger: self.ledger, path: format!("{}[{index}]", self.path), value };
        match self.value {
            Value::List(items) => items.iter().enumerate().map(item).collect(),
            Value::Object(entries) => entries.iter().map(|(key, value)| self.field(key, value)).collect(),
            _ => Vec::new(),
        }
    }

    fn field(&self, key: &str, value: &'a Value) -> Self {
        let path = match (self.path.as_str(), is_name(key)) {
            (parent, _) if self.ledger.secrets.is_surely_in(key) => format!("{parent}[{}]", secrets::HIDDEN),
            ("", true) => key.to_owned(),
            (parent, true) => format!("{parent}.{key}"),
            (parent, false) => format!("{parent}[{key:?}]"),
        };
        Self { ledger: self.ledger, path, value }
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
}
