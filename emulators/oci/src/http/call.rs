//! One request as an endpoint sees it, and its reply.

use std::collections::BTreeMap;
use std::str::FromStr;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::{ApiError, Result, require};
use crate::region::Region;
use crate::tenancy::Tenancy;

const LARGEST_LIMIT: usize = 1000;
const PAGING: [&str; 4] = ["limit", "page", "sortBy", "sortOrder"];

pub struct Call {
    pub region: Region,
    /// From the path, decoded.
    pub parameters: BTreeMap<String, String>,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Json(Value),
    Bytes(Vec<u8>),
    None,
}

impl Call {
    pub fn id(&self) -> &str {
        self.parameter("id")
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.optional(name).ok_or_else(|| ApiError::missing(name))
    }

    pub fn typed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.optional(name)
            .map(|text| text.parse().map_err(|_| ApiError::invalid(format!("Invalid {name}"))))
            .transpose()
    }

    /// The body's fields, less those that are null.
    pub fn object(&self) -> Result<Map<String, Value>> {
        let unreadable = |_| ApiError::new(400, "CannotParseRequest", "Incorrectly formatted request.");
        let mut fields: Map<_, _> = serde_json::from_slice(&self.body).map_err(unreadable)?;
        fields.retain(|_, value| !value.is_null());
        Ok(fields)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        parse(self.object()?.into())
    }

    pub fn check_etag(&self, etag: &str) -> Result<()> {
        match self.header("if-match") {
            Some(expected) if expected != etag => {
                Err(ApiError::new(412, "NoEtagMatch", "The etag does not match the resource's."))
            }
            _ => Ok(()),
        }
    }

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
    pub fn page(&self, tenancy: &Tenancy, mut items: Vec<Value>) -> Result<Reply> {
        self.sort(&mut items)?;
        let limit = self.typed("limit")?.unwrap_or(LARGEST_LIMIT);
        require((1..=LARGEST_LIMIT).contains(&limit), format!("limit must be between 1 and {LARGEST_LIMIT}"))?;
        let start = self.optional("page").map(|token| resume(token, &items)).transpose()?.unwrap_or(0);
        let end = start.saturating_add(limit.min(tenancy.options.page_size));
        let next = items.get(end).map(|item| BASE64_STANDARD.encode(json!([end, item["id"], "???>>>"]).to_string()));
        let reply = Reply::json(items.into_iter().take(end).skip(start).collect());
        Ok(next.iter().fold(reply, |reply, token| reply.header("opc-next-page", token)))
    }

    fn sort(&self, items: &mut [Value]) -> Result<()> {
        let by = self.optional("sortBy").unwrap_or("TIMECREATED").to_uppercase();
        let natural_order = match by.as_str() {
            "TIMECREATED" => "DESC",
            "DISPLAYNAME" | "NAME" => {
                items.sort_by_key(|item| item["displayName"].as_str().or(item["name"].as_str()).map(str::to_owned));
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
fn resume(token: &str, items: &[Value]) -> Result<usize> {
    let read = |bytes: Vec<u8>| serde_json::from_slice::<(usize, Option<String>, String)>(&bytes).ok();
    let (offset, id, _) =
        BASE64_STANDARD.decode(token).ok().and_then(read).ok_or_else(|| ApiError::invalid("Invalid page"))?;
    Ok(id.and_then(|id| items.iter().position(|item| item["id"] == id)).unwrap_or(offset))
}

/// Reads a request, and names the field that is wrong.
pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let problem = error.inner().to_string();
        match problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
            Some(field) => ApiError::missing(format!("{}.{field}", error.path()).trim_start_matches('.')),
            None => ApiError::invalid(format!("Invalid {}: {problem}", error.path())),
        }
    })
}

/// Removes one field from a request, and reads it.
pub fn take<T: DeserializeOwned>(fields: &mut Map<String, Value>, name: &str) -> Result<Option<T>> {
    let read =
        |value| serde_json::from_value(value).map_err(|error| ApiError::invalid(format!("Invalid {name}: {error}")));
    fields.shift_remove(name).map(read).transpose()
}

impl Reply {
    pub fn json(body: Value) -> Self {
        Self { status: 200, headers: Vec::new(), body: Body::Json(body) }
    }

    pub fn bytes(body: Vec<u8>) -> Self {
        Self { status: 200, headers: Vec::new(), body: Body::Bytes(body) }
    }

    pub fn empty() -> Self {
        Self { status: 204, headers: Vec::new(), body: Body::None }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn without(mut self, header: &str) -> Self {
        self.headers.retain(|(name, _)| *name != header);
        self
    }

    /// The load balancer service wraps its lists.
    pub fn collection(self) -> Self {
        match self.body {
            Body::Json(items) => Self { body: Body::Json(json!({"items": items})), ..self },
            _ => self,
        }
    }

    /// Of the resource that it shows.
    pub fn id(&self) -> Option<&str> {
        if let Body::Json(body) = &self.body { body["id"].as_str() } else { None }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let body = match self.body {
            Body::Json(body) => axum::Json(body).into_response(),
            Body::Bytes(body) => body.into_response(),
            Body::None => ().into_response(),
        };
        (status, AppendHeaders(self.headers), [("opc-request-id", super::request_id())], body).into_response()
    }
}
