//! Policies, and what they let an instance do.

use serde::{Deserialize, Serialize};

use super::{Compartment, DynamicGroup, FILTERS, TENANCY, check_new_name};
use crate::error::{ApiError, Result, require};
use crate::http::Call;
use crate::store::{ACTIVE_STATES, Create, Entry, Head, Kind, Ocid, Update};
use crate::tenancy::Tenancy;

const MOST_STATEMENTS: usize = 50;

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    description: String,
    statements: Vec<String>,
    #[serde(skip)]
    attached_to: Ocid,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    description: Option<String>,
    statements: Option<Vec<String>>,
}

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Inspect,
    Read,
    Use,
    Manage,
}

/// In lower case. A `where` clause is read, and taken to hold.
struct Statement {
    /// A name or an id. `None` if the subject is something else.
    dynamic_group: Option<String>,
    verb: Verb,
    resources: String,
    compartment: Ocid,
}

impl Kind for Policy {
    const NAME: &str = "policy";
    const STATES: [&str; 4] = ACTIVE_STATES;
    const NAME_FIELD: &str = "name";
    const FILTERS: &[&str] = FILTERS;
    const REGIONAL: bool = false;
}

impl Create for Policy {
    fn admit(&mut self, head: &Head, tenancy: &mut Tenancy, _: &Call) -> Result<()> {
        self.attached_to = head.compartment.clone();
        self.read(tenancy)?;
        check_new_name::<Self>(tenancy, &head.name)
    }
}

impl Update for Policy {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, tenancy: &Tenancy, _: &Call) -> Result<()> {
        self.description = changes.description.unwrap_or(self.description.clone());
        self.statements = changes.statements.unwrap_or(self.statements.clone());
        self.read(tenancy).map(drop)
    }
}

/// Whether `instance`, as a principal, may do this to a family of resources in a compartment.
pub fn may(tenancy: &Tenancy, instance: &Head, verb: Verb, family: &str, compartment: &str) -> bool {
    let is_known = |head: &Head| head.is_older_than(tenancy.options.identity_lag);
    let belongs_to = |name: &str| {
        let is_named =
            |group: &&Entry<DynamicGroup>| group.head.id == name || group.head.name.eq_ignore_ascii_case(name);
        tenancy.store.live().filter(is_named).any(|group| is_known(&group.head) && group.includes(instance))
    };
    let policies = tenancy.store.live::<Policy>().filter(|policy| is_known(&policy.head));
    tenancy.trusts_instances
        || policies.flat_map(|policy| policy.read(tenancy).unwrap_or_default()).any(|statement| {
            statement.verb >= verb
                && [family, "all-resources"].contains(&statement.resources.as_str())
                && [compartment, TENANCY].contains(&statement.compartment.as_str())
                && statement.dynamic_group.as_deref().is_some_and(belongs_to)
        })
}

impl Policy {
    fn read(&self, tenancy: &Tenancy) -> Result<Vec<Statement>> {
        let count = self.statements.len();
        require(
            (1..=MOST_STATEMENTS).contains(&count),
            format!("A policy must have 1 to {MOST_STATEMENTS} statements"),
        )?;
        self.statements.iter().map(|text| self.statement(tenancy, text)).collect()
    }

    fn statement(&self, tenancy: &Tenancy, text: &str) -> Result<Statement> {
        let malformed = || ApiError::invalid(format!("Failed to parse policy due to an issue with: {text}"));
        let lower = text.to_lowercase();
        let words: Vec<_> = lower.split_whitespace().take_while(|word| *word != "where").collect();
        let (subject, grant) = words.split_at(words.iter().position(|word| *word == "to").ok_or_else(malformed)?);
        let dynamic_group = match subject {
            ["allow", "dynamic-group", "id", group] | ["allow", "dynamic-group", group] => Some((*group).to_owned()),
            ["allow", "any-user"] | ["allow", "group" | "service", _, ..] => None,
            _ => return Err(malformed()),
        };
        let ["to", verb, resources, "in", place @ ..] = grant else { return Err(malformed()) };
        let verbs = [("inspect", Verb::Inspect), ("read", Verb::Read), ("use", Verb::Use), ("manage", Verb::Manage)];
        let (_, verb) = verbs.into_iter().find(|(word, _)| word == verb).ok_or_else(malformed)?;
        let mut compartments = tenancy.store.live::<Compartment>().map(|it| &it.head).filter(|it| it.id != TENANCY);
        let compartment = match place {
            ["tenancy"] => Some(TENANCY),
            ["compartment", "id", id] if *id == TENANCY => Some(TENANCY),
            ["compartment", "id", id] => compartments.find(|it| it.id.eq_ignore_ascii_case(id)).map(|it| &*it.id),
            ["compartment", name] => compartments.find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| &*it.id),
            _ => return Err(malformed()),
        };
        let compartment =
            compartment.filter(|id| self.attached_to == TENANCY || self.attached_to == *id).ok_or_else(|| {
                let place = place.join(" ");
                ApiError::invalid(format!(
                    "{{{place}}} does not exist or is not part of the policy compartment subtree"
                ))
            })?;
        Ok(Statement { dynamic_group, verb, resources: (*resources).to_owned(), compartment: compartment.to_owned() })
    }
}
