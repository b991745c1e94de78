//! A server's words go into our errors, and a server may quote what it was sent.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use reqwest::Request;
use reqwest::header::AUTHORIZATION;
use serde_json::Value;
use talos_cloud_core::Error;

/// No name or id is this long, and every machine config is.
const DOCUMENT_BYTES: usize = 512;
/// A shorter token or query cannot be told from ordinary words.
const CREDENTIAL_BYTES: usize = 8;
/// In a query or a form: a signed URL's proof, and OAuth's.
const CREDENTIAL_FIELDS: [&str; 3] = ["sig", "client_secret", "client_assertion"];

/// The error without the request's credentials, or a document in its body, such as user data.
pub(crate) fn without_echoes(error: Error, request: &Request) -> Error {
    let body = request.body().and_then(|body| str::from_utf8(body.as_bytes()?).ok()).unwrap_or_default();
    let pairs = request.url().query().into_iter().chain([body]).flat_map(|form| form.split('&'));
    let fields = pairs.filter_map(|pair| pair.split_once('=')).filter(|(name, _)| CREDENTIAL_FIELDS.contains(name));
    let fields: Vec<Cow<str>> =
        fields.flat_map(|(_, it)| [it.into(), percent_decode_str(it).decode_utf8_lossy()]).collect();
    let token = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.rsplit(' ').next());
    let credentials = fields.iter().map(|it| &**it).chain(token);
    let body = serde_json::from_str(body).unwrap_or_default();
    let secrets = credentials.filter(|it| it.len() >= CREDENTIAL_BYTES).chain(documents(&body));
    let message = secrets.fold(error.message().to_owned(), |message, secret| message.replace(secret, "(hidden)"));
    if message == error.message() {
        return error;
    }
    error.hint().into_iter().fold(Error::new(error.class(), message), Error::with_hint)
}

fn documents(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if text.len() >= DOCUMENT_BYTES => vec![text.trim()],
        Value::Array(items) => items.iter().flat_map(documents).collect(),
        Value::Object(fields) => fields.values().flat_map(documents).collect(),
        _ => Vec::new(),
    }
}
