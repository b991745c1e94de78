use indexmap::IndexMap;
use serde::Serialize;

/// What became of a variable that was not carried over as it stood.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its name, or the path to a part of it, such as `worker_nodes[2].type`.
    pub variable: String,
    pub kind: FindingKind,
    pub message: String,
}

/// Why a variable is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum FindingKind {
    /// Only Terraform can work out its value.
    Expression,
    /// It has no value, and no default that would do.
    Missing,
    /// Its value is of the wrong type or form.
    Invalid,
    /// The module has no such variable.
    Unknown,
    /// Its name or its value is out of date.
    Obsolete,
    /// It is or may hold a secret, which the file does not repeat.
    Secret,
    /// The file has the nearest thing to it.
    Changed,
    /// Nothing in the file stands for it.
    NoEquivalent,
}

pub fn notes(findings: &[Finding]) -> Vec<String> {
    let mut by_message = IndexMap::<&str, Vec<&str>>::new();
    for finding in findings {
        by_message.entry(&finding.message).or_default().push(&finding.variable);
    }
    by_message.iter().map(|(message, variables)| format!("{}: {message}", variables.join(", "))).collect()
}
