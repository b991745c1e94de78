//! One request as an endpoint sees it, and its reply.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Deref;

use axum::body::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::table::Id;

const DEFAULT_PAGE_SIZE: usize = 25;
const LARGEST_PAGE_SIZE: usize = 50;

#[derive(Clone)]
pub struct Call {
    /// The `{id}` of the path, or 0, which nothing has.
    pub id: Id,
    /// By their names in the path's template.
    pub segments: BTreeMap<String, String>,
    pub query: Vec<(String, String)>,
    pub body: Bytes,
}

pub struct Reply {
    pub status: u16,
    pub body: Option<Value>,
}

/// Names a type, location, image or key. Hetzner's Python SDK sends an id as a number, which its spec does not admit.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct IdOrName(String);

impl TryFrom<Value> for IdOrName {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(name) => Ok(Self(name)),
            Value::Number(id) if id.is_u64() => Ok(Self(id.to_string())),
            _ => Err("must be an id or a name"),
        }
    }
}

impl Deref for IdOrName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Call {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let value: Value =
            serde_json::from_slice(&self.body).map_err(|_| ApiError::new(400, "json_error", "invalid JSON input"))?;
        require(value.is_object(), ".", "must be an object")?;
        parse(value)
    }

    /// For operations that take no body. An empty object passes.
    pub fn refuse_fields(&self) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Nothing {}
        if self.body.is_empty() { Ok(()) } else { self.json::<Nothing>().map(drop) }
    }

    /// For updates that can change nothing else.
    pub fn labels_only(&self) -> Result<Option<Labels>> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Request {
            labels: Option<Labels>,
        }
        Ok(self.json::<Request>()?.labels)
    }

    pub fn segment(&self, name: &str) -> &str {
        self.segments.get(name).map_or("", String::as_str)
    }

    pub fn values<'a>(&'a self, parameter: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(name, _)| name == parameter).map(|(_, value)| value.as_str())
    }

    /// One page of `items`, sorted as asked. Each of `filters` is a query parameter and the field that it matches.
    pub fn page(&self, key: &str, filters: &[&str], items: impl Iterator<Item = Value>) -> Result<Reply> {
        self.page_up_to(LARGEST_PAGE_SIZE, key, filters, items)
    }

    pub fn page_up_to(
        &self,
        largest: usize,
        key: &str,
        filters: &[&str],
        items: impl Iterator<Item = Value>,
    ) -> Result<Reply> {
        let mut items: Vec<_> = items.filter(|item| filters.iter().all(|field| self.admits(field, item))).collect();
        self.sort(&mut items)?;
        let page = self.positive("page")?.unwrap_or(1);
        let per_page = self.positive("per_page")?.unwrap_or(DEFAULT_PAGE_SIZE).min(largest);
        let last_page = items.len().div_ceil(per_page).max(1);
        let pagination = json!({
            "page": page,
            "per_page": per_page,
            "previous_page": (page > 1).then(|| page - 1),
            "next_page": (page < last_page).then(|| page + 1),
            "last_page": last_page,
            "total_entries": items.len(),
        });
        let items = items.into_iter().skip((page - 1).saturating_mul(per_page)).take(per_page).collect();
        let mut body = json!({key: null, "meta": {"pagination": pagination}});
        body[key] = items;
        Reply::ok(body)
    }

    fn admits(&self, field: &str, item: &Value) -> bool {
        let mut wanted = self.values(field).peekable();
        wanted.peek().is_none()
            || wanted.any(|wanted| item[field] == wanted || wanted.parse().is_ok_and(|id: Id| item[field] == id))
    }

    fn sort(&self, items: &mut [Value]) -> Result<()> {
        // The sort is stable, so the most significant key goes last.
        for key in self.values("sort").collect::<Vec<_>>().into_iter().rev() {
            let (field, direction) = key.split_once(':').unwrap_or((key, "asc"));
            let known = ["id", "name", "created", "command", "status", "started", "finished", "type", "ip"];
            require(known.contains(&field) && ["asc", "desc"].contains(&direction), "sort", "is not a valid choice")?;
            items.sort_by(|a, b| match direction {
                "asc" => compare(&a[field], &b[field]),
                _ => compare(&b[field], &a[field]),
            });
        }
        Ok(())
    }

    fn positive(&self, parameter: &str) -> Result<Option<usize>> {
        let parse = |text: &str| text.parse().ok().filter(|number| *number > 0);
        self.values(parameter)
            .last()
            .map(|text| parse(text).ok_or_else(|| ApiError::invalid(parameter, "must be a positive integer")))
            .transpose()
    }
}

/// Reads a request, and names the field that is wrong.
pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let problem = error.inner().to_string();
        let missing = problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
        let path = format!("{}.{}", error.path(), missing.unwrap_or_default());
        ApiError::invalid(path.trim_matches('.'), &problem)
    })
}

fn compare(a: &Value, b: &Value) -> Ordering {
    (a.as_u64(), a.as_str()).cmp(&(b.as_u64(), b.as_str()))
}

impl Reply {
    pub fn ok(body: Value) -> Result<Self> {
        Ok(Self { status: 200, body: Some(body) })
    }

    pub fn created(body: Value) -> Result<Self> {
        Ok(Self { status: 201, body: Some(body) })
    }

    pub fn empty() -> Result<Self> {
        Ok(Self { status: 204, body: None })
    }
}
