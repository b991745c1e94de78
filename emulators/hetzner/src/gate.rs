//! What every request passes before an endpoint sees it: the rate limit and authentication.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::bucket::{Bucket, CAPACITY};
use crate::call::Reply;
use crate::error::{ApiError, Result};
use crate::{Exchange, lock, random_text};

pub struct Gate {
    pub token: String,
    pub read_only_token: String,
    pub bucket: Mutex<Bucket>,
    /// `None` until recording is asked for.
    pub exchanges: Mutex<Option<Vec<Exchange>>>,
}

impl Gate {
    pub fn new() -> Self {
        Self {
            token: random_text(64),
            read_only_token: random_text(64),
            bucket: Mutex::new(Bucket::holding(CAPACITY)),
            exchanges: Mutex::default(),
        }
    }

    pub fn knows(&self, token: &str) -> bool {
        token == self.token || token == self.read_only_token
    }

    fn admit(&self, request: &Request) -> Result<()> {
        if !lock(&self.bucket).take() {
            return Err(ApiError::outage(429));
        }
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        let token = header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let token = token.filter(|token| self.knows(token)).ok_or_else(|| ApiError::outage(401))?;
        if token == self.read_only_token && request.method() != Method::GET {
            return Err(ApiError::read_only());
        }
        let has_body = !axum::body::HttpBody::is_end_stream(request.body());
        if has_body && !header(CONTENT_TYPE).is_some_and(|value| value.starts_with("application/json")) {
            return Err(ApiError::new(400, "json_error", "the content type must be application/json"));
        }
        Ok(())
    }
}

pub async fn guard(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    match gate.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(error) => Reply::from(error).into_response(),
    }
}

pub async fn add_headers(State(gate): State<Arc<Gate>>, response: Response) -> Response {
    let bucket = lock(&gate.bucket);
    let full_at = (SystemTime::now() + bucket.time_until_full()).duration_since(SystemTime::UNIX_EPOCH);
    let mut headers = HeaderMap::new();
    headers.insert("ratelimit-limit", CAPACITY.into());
    headers.insert("ratelimit-remaining", bucket.remaining().into());
    headers.insert("ratelimit-reset", (full_at.unwrap_or_default().as_secs() + 1).into());
    (headers, [("x-correlation-id", random_text(16))], response).into_response()
}

pub async fn record(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Result<Response, StatusCode> {
    if lock(&gate.exchanges).is_none() {
        return Ok(next.run(request).await);
    }
    let read = async |body| to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST);
    let (head, body) = request.into_parts();
    let (method, uri, request) = (head.method.to_string(), head.uri.clone(), read(body).await?);
    let (head, body) = next.run(Request::from_parts(head, request.clone().into())).await.into_parts();
    let reply = read(body).await?;
    if let Some(exchanges) = lock(&gate.exchanges).as_mut() {
        exchanges.push(Exchange {
            method,
            path: uri.path().to_owned(),
            query: url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            request: request.to_vec(),
            status: head.status.as_u16(),
            reply: reply.to_vec(),
        });
    }
    Ok(Response::from_parts(head, reply.into()))
}
