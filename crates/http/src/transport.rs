use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Method, Request, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use talos_cloud_core::{Environment, Error, ErrorClass, Pace, Result};

use crate::budget::Pacer;
use crate::echo::without_echoes;
use crate::{Budget, Commons, Dialer};

const READ_RETRIES: usize = 4;
const THROTTLED_RETRIES: usize = 12;

/// How one cloud words its replies.
pub trait Dialect: Send + Sync {
    /// The header with the id that the cloud's support asks for.
    const CORRELATION_HEADER: &'static str;

    /// Reads the body of an unsuccessful reply. `None` means that it is not the cloud's own, but a gateway's perhaps.
    fn failure(&self, headers: &HeaderMap, body: &[u8]) -> Option<Failure>;

    /// Corrects a failure, for a cloud whose status says more than its codes.
    fn reconsider(&self, _status: StatusCode, failure: Failure) -> Failure {
        failure
    }

    /// The pause that a throttled reply demands.
    fn demanded_pause(&self, _headers: &HeaderMap) -> Option<Duration> {
        None
    }

    /// Which of the account's rate limits such a request draws on, if it has several.
    fn bucket(&self, _method: &Method) -> &'static str {
        ""
    }

    /// Whether a throttled reply is about that whole rate limit, and not about one resource's.
    fn throttles_all(&self, _failure: &Failure) -> bool {
        true
    }

    /// The request's rate limit, if the reply reports it.
    fn budget(&self, headers: &HeaderMap) -> Option<Budget>;

    /// Signs each attempt afresh, as a signature covers the time.
    fn sign(&self, _request: &mut Request) -> Result<()> {
        Ok(())
    }

    /// Whether sending it twice has the effect of sending it once.
    fn is_repeatable(&self, request: &Request) -> bool {
        request.method().is_safe()
    }
}

/// A successful reply, read to its end.
#[non_exhaustive]
pub struct Reply {
    /// A 2xx code.
    pub status: StatusCode,
    /// As they came.
    pub headers: HeaderMap,
    /// It may be empty.
    pub body: Bytes,
}

type Read<T> = fn(Reply) -> serde_json::Result<T>;

/// An error, with the cloud's code for it if the cloud gave one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The cloud's word for it, such as `not_found`.
    pub code: Option<String>,
    /// Its class decides whether it is tried again.
    pub error: Error,
}

impl Failure {
    /// An error that the cloud gave a code.
    pub fn new(code: impl Into<String>, error: Error) -> Self {
        Self { code: Some(code.into()), error }
    }

    /// Whether the cloud gave this code.
    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// Sends requests to a cloud's JSON API within its rate limit.
///
/// What is repeatable is retried. Any other write is sent again only if it was throttled; one that may have taken
/// effect ends in [`ErrorClass::Ambiguous`]. The trace holds no header, query or body.
pub struct Transport<D> {
    client: reqwest::Client,
    dialect: D,
    account: Commons,
    pace: Pace,
}

impl<D: Dialect> Transport<D> {
    /// A client that follows no redirect.
    pub fn new(dialer: &Dialer, pace: Pace, dialect: D) -> Result<Self> {
        // A redirect would turn a write into a read, or send it twice.
        let builder = dialer.http()?.redirect(reqwest::redirect::Policy::none());
        let client = builder.build().map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        Ok(Self { client, dialect, account: Commons::new(&Environment::default(), &[]), pace })
    }

    /// Keeps within one rate limit with the account's other transports.
    #[must_use]
    pub fn sharing(self, account: &Commons) -> Self {
        Self { account: account.clone(), ..self }
    }

    /// Starts a request, with a timeout.
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url).timeout(self.pace.answer.saturating_mul(12))
    }

    /// Sends the request and reads the reply as JSON. An empty body reads as `{}`.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        self.repeat(request, |Reply { body, .. }| serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }))
            .await
    }

    /// Sends the request and returns the successful reply as it came.
    pub async fn exchange(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        self.repeat(request, Ok).await
    }

    async fn repeat<T>(&self, request: RequestBuilder, read: Read<T>) -> Result<T, Failure> {
        let request = request.build().map_err(|cause| Error::from_cause(ErrorClass::Input, &cause.without_url()))?;
        let (mut read_pauses, mut throttled_pauses) = (self.pauses(READ_RETRIES), self.pauses(THROTTLED_RETRIES));
        loop {
            let copy = request.try_clone().ok_or_else(|| Error::permanent("a streamed request cannot be repeated"))?;
            let failure = match self.send_once(copy, read).await {
                Ok(reply) => return Ok(reply),
                Err(Failure { code, error }) => Failure { code, error: without_echoes(error, &request) },
            };
            let pause = match failure.error.class() {
                ErrorClass::Throttled => throttled_pauses.next(),
                class if class.may_pass() && self.dialect.is_repeatable(&request) => read_pauses.next(),
                _ => None,
            };
            tokio::time::sleep(pause.ok_or(failure)?).await;
        }
    }

    /// Whether so little of the rate limit is left that polling should slow down.
    pub fn is_budget_low(&self) -> bool {
        self.pacer(&Method::GET).is_low()
    }

    fn pacer(&self, method: &Method) -> Arc<Pacer> {
        self.account.get(self.dialect.bucket(method), Pacer::default)
    }

    async fn send_once<T>(&self, mut request: Request, read: Read<T>) -> Result<T, Failure> {
        let (method, url) = (request.method().clone(), request.url().clone());
        let (host, path) = (url.host_str().unwrap_or_default(), url.path());
        let in_doubt = if method.is_safe() { ErrorClass::Transient } else { ErrorClass::Ambiguous };
        let no_reply = |cause: reqwest::Error| {
            let class = if cause.is_connect() { ErrorClass::Transient } else { in_doubt };
            let error = Error::from_cause(class, &cause.without_url());
            tracing::debug!(%method, path, %error, "no reply");
            error.context(format_args!("no reply from {host} to {method} {path}"))
        };

        let pacer = self.pacer(&method);
        let turn = pacer.wait_for_turn(self.pace.poll.saturating_mul(4)).await;
        self.dialect.sign(&mut request)?;
        let reply = self.client.execute(request).await.map_err(no_reply)?;
        let status = reply.status();
        let correlation = reply.headers().get(D::CORRELATION_HEADER).and_then(|id| id.to_str().ok());
        tracing::debug!(%method, path, status = status.as_u16(), correlation, "reply");
        if let Some(budget) = self.dialect.budget(reply.headers()) {
            turn.record(budget);
        }
        drop(turn);
        let headers = reply.headers().clone();
        let body = reply.bytes().await.map_err(no_reply)?;
        let summary = || format!("{host} answered {method} {path} with {status}");

        if status.is_success() {
            // The parser's own message can quote a value from the body.
            return read(Reply { status, headers, body }).map_err(|cause| {
                let place = format!("line {} column {}", cause.line(), cause.column());
                Error::new(in_doubt, format!("{}, but the body cannot be read at {place}", summary())).into()
            });
        }
        let unworded = || Error::new(class_of(status), summary()).into();
        let mut failure =
            self.dialect.reconsider(status, self.dialect.failure(&headers, &body).unwrap_or_else(unworded));
        if failure.error.class() == ErrorClass::Throttled {
            let pause = self.dialect.demanded_pause(&headers);
            if self.dialect.throttles_all(&failure) {
                pacer.hold(pause.unwrap_or(self.pace.poll));
            }
            tokio::time::sleep(pause.unwrap_or_default()).await;
        }
        if status.is_server_error() && failure.error.class() == ErrorClass::Transient {
            failure.error = failure.error.with_class(in_doubt);
        }
        Err(failure)
    }

    fn pauses(&self, count: usize) -> impl Iterator<Item = Duration> + use<D> {
        let (first, longest) = (self.pace.poll, self.pace.poll.saturating_mul(16));
        ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest)
            .with_max_times(count)
            .with_jitter()
            .build()
    }
}

fn class_of(status: StatusCode) -> ErrorClass {
    match status {
        StatusCode::TOO_MANY_REQUESTS => ErrorClass::Throttled,
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => ErrorClass::Transient,
        _ => ErrorClass::Permanent,
    }
}
