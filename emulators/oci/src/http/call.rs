//! One request as an endpoint sees it, and its reply.

use std::collections::BTreeMap;
use std::str::FromStr;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::{ApiError, Result};
use crate::region::Region;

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
