//! Filtering, sorting and paging.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::store::{Entry, Kind};
use crate::tenancy::Tenancy;

const LARGEST_LIMIT: usize = 1000;
const PAGING: [&str; 4] = ["limit", "page", "sortBy", "sortOrder"];

/// An item of a list. Only those on the page are rendered.
pub trait Listed {
    fn id(&self) -> Option<&str>;
    fn name(&self) -> Option<&str>;
    fn into_json(self, tenancy: &Tenancy) -> Value;
}

impl Listed for Value {
    fn id(&self) -> Option<&str> {
        self["id"].as_str()
    }

    fn name(&self) -> Option<&str> {
        self["displayName"].as_str().or(self["name"].as_str())
    }

    fn into_json(self, _: &Tenancy) -> Value {
        self
    }
}

impl<K: Kind> Listed for &Entry<K> {
    fn id(&self) -> Option<&str> {
        Some(&self.head.id)
    }

    fn name(&self) -> Option<&str> {
        Some(&self.head.name)
    }

    fn into_json(self, tenancy: &Tenancy) -> Value {
        self.render(tenancy)
    }
}

impl Call {
    /// Refuses query parameters other than `known` and those of paging.
    pub fn allow(&self, known: &[&str]) -> Result<()> {
        let is_known = |name: &str| known.contains(&name) || PAGING.contains(&name);
        self.query.iter().try_for_each(|(name, _)| {
            require(is_known(name), format!("The sandbox does not know the parameter {name}"))
        })
    }

    /// The items whose fields equal the query parameters that `filters` names. No other parameter is allowed.
    pub fn filter(&self, filters: &[&str], items: impl Iterator<Item = Value>) -> Result<Vec<Value>> {
        self.allow(filters)?;
        Ok(items.filter(|item| self.matches(filters, item)).collect())
    }

    pub fn matches(&self, filters: &[&str], item: &Value) -> bool {
        filters.iter().all(|field| match (self.optional(field), item[field].as_str()) {
            (Some(wanted), Some(state)) if *field == "lifecycleState" => wanted.eq_ignore_ascii_case(state),
            (wanted, actual) => wanted.is_none() || wanted == actual,
        })
    }

    /// One page of `items`, which come newest first.
    pub fn page(&self, tenancy: &Tenancy, items: Vec<Value>) -> Result<Reply> {
        self.page_of(tenancy, items)
    }

    pub fn page_of(&self, tenancy: &Tenancy, mut items: Vec<impl Listed>) -> Result<Reply> {
        self.sort(&mut items)?;
        let limit = self.typed("limit")?.unwrap_or(LARGEST_LIMIT);
        require((1..=LARGEST_LIMIT).contains(&limit), format!("limit must be between 1 and {LARGEST_LIMIT}"))?;
        let start = self.optional("page").map(|token| resume(token, &items)).transpose()?.unwrap_or(0);
        let end = start.saturating_add(limit.min(tenancy.options.page_size));
        let next = items.get(end).map(|item| BASE64_STANDARD.encode(json!([end, item.id(), "???>>>"]).to_string()));
        let reply = Reply::json(items.into_iter().take(end).skip(start).map(|it| it.into_json(tenancy)).collect());
        Ok(next.iter().fold(reply, |reply, token| reply.header("opc-next-page", token)))
    }

    fn sort(&self, items: &mut [impl Listed]) -> Result<()> {
        let by = self.optional("sortBy").unwrap_or("TIMECREATED").to_uppercase();
        let natural_order = match by.as_str() {
            "TIMECREATED" => "DESC",
            "DISPLAYNAME" | "NAME" => {
                items.sort_by(|one, other| one.name().cmp(&other.name()));
                "ASC"
            }
            _ => return Err(ApiError::invalid("Invalid sortBy")),
        };
        let order = self.optional("sortOrder").unwrap_or(natural_order);
        require(matches!(order, "ASC" | "DESC"), "Invalid sortOrder")?;
        if order != natural_order {
            items.reverse();
        }
        Ok(())
    }
}

/// A token names the next item, which may have moved. Its padding puts `+` or `/` into it, which a client must encode.
fn resume(token: &str, items: &[impl Listed]) -> Result<usize> {
    let read = |bytes: Vec<u8>| serde_json::from_slice::<(usize, Option<String>, String)>(&bytes).ok();
    let (offset, id, _) =
        BASE64_STANDARD.decode(token).ok().and_then(read).ok_or_else(|| ApiError::invalid("Invalid page"))?;
    Ok(id.and_then(|id| items.iter().position(|item| item.id() == Some(id.as_str()))).unwrap_or(offset))
}
