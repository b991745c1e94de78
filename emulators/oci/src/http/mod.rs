//! The way of a request: authentication, throttling, the retry token, the endpoint.

mod call;
mod credentials;
mod lists;
mod retry;
mod routes;
mod signature;
mod throttle;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{Path, Request, State};
use axum::http::header::DATE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use time::OffsetDateTime;

pub use self::call::{Call, Reply, parse, take};
pub use self::credentials::Credentials;
pub use self::retry::RetryTokens;
use self::routes::Route;
pub use self::routes::{Api, Routes, operations};
use self::throttle::Throttle;
use crate::Cloud;
use crate::error::{ApiError, Result};
use crate::region::Region;
use crate::tenancy::Tenancy;
use crate::{Exchange, lock, random_text};

pub struct Gate {
    pub cloud: Cloud,
    pub credentials: Credentials,
    /// Seconds by which the services' clock is ahead.
    pub clock_offset: AtomicI64,
    pub throttle: Mutex<Throttle>,
    /// `None` until recording is asked for.
    pub exchanges: Mutex<Option<Vec<Exchange>>>,
}

type Parameters = BTreeMap<String, String>;

/// Each service of each region is below `/{host}/{region}`, where `host` starts its real host name.
pub fn router(gate: Arc<Gate>) -> Router {
    let unknown = async |State(gate): State<Arc<Gate>>, request| gate.serve(None, Parameters::new(), request).await;
    let mut router = Router::new();
    for route in routes::all() {
        let path = format!("/{}/{{region}}{}", route.api.host, route.path);
        let Ok(method) = MethodFilter::try_from(route.method.clone()) else { continue };
        let handler = async move |State(gate): State<Arc<Gate>>, Path(parameters), request| {
            gate.serve(Some(&route), parameters, request).await
        };
        router = router.route(&path, on(method, handler));
    }
    router.fallback(unknown).method_not_allowed_fallback(unknown).with_state(gate)
}

pub fn is_write(method: &Method, path: &str) -> bool {
    !method.is_safe() && !path.ends_with("/computeCapacityReports")
}

impl Gate {
    pub fn new(cloud: Cloud, credentials: Credentials) -> Self {
        Self { cloud, credentials, clock_offset: 0.into(), throttle: Mutex::default(), exchanges: Mutex::default() }
    }

    async fn serve(&self, route: Option<&Route>, parameters: Parameters, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let now = OffsetDateTime::now_utc() + time::Duration::seconds(self.clock_offset.load(Ordering::Relaxed));
        let reply = self.answer(route, parameters, &head, &body, now).unwrap_or_else(Reply::from);
        let reply = reply.header(DATE.as_str(), &signature::http_date(now));
        let (reply_head, reply_body) = reply.into_response().into_parts();
        let reply_body = to_bytes(reply_body, usize::MAX).await.unwrap_or_default();
        let reply_body = if head.method == Method::HEAD { Bytes::new() } else { reply_body };
        if let Some(exchanges) = lock(&self.exchanges).as_mut() {
            let mut segments = head.uri.path().splitn(4, '/').skip(1);
            exchanges.push(Exchange {
                method: head.method.to_string(),
                host: segments.next().unwrap_or_default().to_owned(),
                path: format!("/{}", segments.nth(1).unwrap_or_default()),
                query: query(&head),
                request_headers: names(&head.headers),
                request: body.to_vec(),
                status: reply_head.status.as_u16(),
                reply_headers: names(&reply_head.headers),
                reply: reply_body.to_vec(),
            });
        }
        Response::from_parts(reply_head, reply_body.into())
    }

    fn answer(
        &self,
        route: Option<&Route>,
        parameters: Parameters,
        head: &Parts,
        body: &Bytes,
        now: OffsetDateTime,
    ) -> Result<Reply> {
        let streams = route.is_some_and(|route| route.streams_body());
        if let Err(reason) = signature::verify(&self.credentials, head, (!streams).then_some(body), now) {
            // The real service gives no reason either.
            tracing::debug!(path = head.uri.path(), reason, "OCI refuses a signature");
            return Err(ApiError::outage(401));
        }
        let region = parameters.get("region").and_then(|name| Region::parse(name));
        let (route, region) = route.zip(region).ok_or_else(ApiError::not_found)?;
        let call = Call { region, parameters, query: query(head), headers: head.headers.clone(), body: body.clone() };
        self.cloud.with(|tenancy| {
            lock(&self.throttle).admit(route, &tenancy.options)?;
            dispatch(tenancy, route, &call)
        })
    }
}

fn dispatch(tenancy: &mut Tenancy, route: &Route, call: &Call) -> Result<Reply> {
    tenancy.regions.insert(call.region.clone());
    if route.api == Api::IDENTITY && !route.method.is_safe() && call.region != Region::home() {
        let message = format!(
            "Please go to your home region {} to execute CREATE, UPDATE and DELETE operations.",
            Region::home().key()
        );
        return Err(ApiError::new(403, "NotAllowed", message));
    }
    match call.header("opc-retry-token").filter(|_| route.takes_retry_token) {
        Some(token) => retry::once(tenancy, route, call, token),
        None => (route.endpoint)(tenancy, call),
    }
}

fn query(head: &Parts) -> Vec<(String, String)> {
    url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect()
}

fn names(headers: &HeaderMap) -> Vec<String> {
    headers.keys().map(ToString::to_string).collect()
}

fn request_id() -> String {
    random_text(32).to_uppercase()
}
