//! A request and a reply, as endpoints see them.

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::error::{ApiError, Result, require};
use crate::id::Id;

pub struct Call {
    pub method: Method,
    pub path: Id,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Call {
    pub fn new(head: &Parts, body: Bytes) -> Self {
        Self {
            method: head.method.clone(),
            path: Id::new(&percent_decode_str(head.uri.path()).decode_utf8_lossy()),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            headers: head.headers.clone(),
            body,
        }
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json(&self) -> Result<Value> {
        let media = self.header("content-type").unwrap_or_default();
        require!(
            media.starts_with("application/json"),
            415,
            "UnsupportedMediaType",
            "The content media type '{media}' is not supported. Only 'application/json' is supported."
        );
        let body = serde_json::from_slice(&self.body).ok().filter(Value::is_object);
        let message = "The request content was invalid and could not be deserialized.";
        body.ok_or_else(|| ApiError::new(400, "InvalidRequestContent", message))
    }

    /// The value in a `$filter` of the form `FIELD eq 'VALUE'`.
    pub fn filter(&self, field: &str) -> Result<Option<&str>> {
        let Some(filter) = self.query("$filter") else { return Ok(None) };
        let value = filter.strip_prefix(field).and_then(|rest| rest.strip_prefix(" eq '")?.strip_suffix('\''));
        let value = value.filter(|value| !value.contains('\''));
        value.map(Some).ok_or_else(|| ApiError::not_emulated(&format!("the filter `{filter}`")))
    }
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: HeaderMap::new(), body: Vec::new() }
    }

    pub fn text(status: u16, media: &str, text: String) -> Self {
        Self { body: text.into_bytes(), ..Self::empty(status) }.header("content-type", media)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        let reply = Self::text(status, "application/json; charset=utf-8", body.to_string());
        body["etag"].as_str().into_iter().fold(reply, |reply, etag| reply.header("etag", etag))
    }

    pub fn ok(body: Value) -> Self {
        Self::json(200, &body)
    }

    /// One that never has a second page.
    pub fn list(items: impl Iterator<Item = Value>) -> Self {
        Self::ok(json!({"value": items.collect::<Value>()}))
    }

    /// As the blob service words it.
    pub fn xml_error(ApiError { status, code, message, .. }: &ApiError) -> Self {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        let text = format!("\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?>{error}");
        Self::text(*status, "application/xml", text).header("x-ms-error-code", code)
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
            self.headers.insert(name, value);
        }
        self
    }
}

impl From<ApiError> for Reply {
    fn from(error: ApiError) -> Self {
        let reply = Self::json(error.status, &json!({"error": error.to_json()}));
        error.retry_after.into_iter().fold(reply, |reply, seconds| reply.header("retry-after", &seconds.to_string()))
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, self.headers, Body::from(self.body)).into_response()
    }
}
