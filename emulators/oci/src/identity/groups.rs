//! Dynamic groups, and the rules by which an instance belongs to one.

use serde::{Deserialize, Serialize};

use super::{FILTERS, TENANCY, check_new_name};
use crate::error::{ApiError, Result, require};
use crate::http::Call;
use crate::store::{ACTIVE_STATES, Create, Head, Kind, Update};
use crate::tenancy::Tenancy;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DynamicGroup {
    description: String,
    matching_rule: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    description: Option<String>,
    matching_rule: Option<String>,
}

impl Kind for DynamicGroup {
    const NAME: &str = "dynamic_group";
    const STATES: [&str; 4] = ACTIVE_STATES;
    const NAME_FIELD: &str = "name";
    const FILTERS: &[&str] = FILTERS;
    const REGIONAL: bool = false;
}

impl Create for DynamicGroup {
    fn admit(&mut self, head: &Head, tenancy: &mut Tenancy, _: &Call) -> Result<()> {
        require(head.compartment == TENANCY, "The compartmentId of a dynamic group must be the tenancy's")?;
        self.rule()?;
        check_new_name::<Self>(tenancy, &head.name)
    }
}

impl Update for DynamicGroup {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, _: &Tenancy, _: &Call) -> Result<()> {
        self.description = changes.description.unwrap_or(self.description.clone());
        self.matching_rule = changes.matching_rule.unwrap_or(self.matching_rule.clone());
        self.rule().map(drop)
    }
}

impl DynamicGroup {
    pub fn includes(&self, instance: &Head) -> bool {
        self.rule().is_ok_and(|rule| rule.matches(instance))
    }

    fn rule(&self) -> Result<Rule<'_>> {
        Rule::parse(&self.matching_rule).ok_or_else(|| ApiError::invalid("Unable to parse matching rule"))
    }
}

/// `ALL {a = 'x', b != 'y'}`, `ANY {...}` or one bare condition. Nested rules are not emulated.
struct Rule<'a> {
    needs_all: bool,
    conditions: Vec<Condition<'a>>,
}

struct Condition<'a> {
    variable: Variable<'a>,
    /// `None` asks only that there is one.
    value: Option<&'a str>,
    negated: bool,
}

enum Variable<'a> {
    Id,
    Compartment,
    Tag { namespace: &'a str, key: &'a str },
}

impl<'a> Rule<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (needs_all, list) = match text.split_once('{') {
            Some((word, rest)) => {
                let word = ["any", "all"].iter().position(|known| word.trim().eq_ignore_ascii_case(known))?;
                (word == 1, rest.trim_end().strip_suffix('}')?)
            }
            None => (true, text),
        };
        Some(Self { needs_all, conditions: list.split(',').map(Condition::parse).collect::<Option<_>>()? })
    }

    fn matches(&self, instance: &Head) -> bool {
        let mut results = self.conditions.iter().map(|condition| condition.matches(instance));
        if self.needs_all { results.all(|holds| holds) } else { results.any(|holds| holds) }
    }
}

impl<'a> Condition<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (name, value) = match text.split_once('=') {
            Some((name, value)) => (name, Some(value.trim().strip_prefix('\'')?.strip_suffix('\'')?)),
            None => (text, None),
        };
        let variable = match name.trim_end_matches('!').trim().split('.').collect::<Vec<_>>()[..] {
            ["instance" | "resource", "id"] => Variable::Id,
            ["instance" | "resource", "compartment", "id"] => Variable::Compartment,
            ["tag", namespace, key, "value"] => Variable::Tag { namespace, key },
            _ => return None,
        };
        Some(Self { variable, value, negated: name.ends_with('!') })
    }

    fn matches(&self, instance: &Head) -> bool {
        let actual = match self.variable {
            Variable::Id => Some(instance.id.as_str()),
            Variable::Compartment => Some(instance.compartment.as_str()),
            Variable::Tag { namespace, key } => instance.tags.defined_value(namespace, key),
        };
        actual.is_some_and(|actual| self.value.is_none_or(|wanted| wanted.eq_ignore_ascii_case(actual))) != self.negated
    }
}
