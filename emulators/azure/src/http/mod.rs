//! The three servers, and the record of their exchanges.

mod call;
mod login;
mod routes;
mod throttle;

use std::io;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use talos_cloud_emulator_world::{HttpService, World};

pub use self::call::{Call, Reply};
pub use self::login::Login;
pub use self::throttle::{Throttle, WRITES};
use crate::Cloud;
use crate::arm::{Arm, Origins};
use crate::error::ApiError;
use crate::{Exchange, PROVIDER, compute, lock, new_guid};

pub struct Gate {
    pub cloud: Cloud,
    /// `None` until recording is asked for.
    pub exchanges: Mutex<Option<Vec<Exchange>>>,
}

type Answer = fn(&mut Arm, &Call) -> Reply;

pub fn serve(world: &World, gate: &Arc<Gate>) -> io::Result<Origins> {
    let start = |host: &'static str, answer: Answer, error: fn(StatusCode) -> Response| {
        let gate = gate.clone();
        let router = Router::new().fallback(async move |request| gate.answer(host, answer, request).await);
        let service = HttpService { name: PROVIDER, is_write, error };
        world.serve(world.intercept_http(service, router)).map(|address| format!("http://{address}"))
    };
    Ok(Origins {
        management: start("management", routes::answer, |status| Reply::from(outage(status)).into_response())?,
        login: start("login", login::answer, |status| login::refusal(&outage(status)).into_response())?,
        blob: start("blob", compute::answer_blob, |status| Reply::xml_error(&outage(status)).into_response())?,
    })
}

fn outage(status: StatusCode) -> ApiError {
    ApiError::outage(status.as_u16())
}

fn is_write(method: &Method, path: &str) -> bool {
    !method.is_safe() && !path.ends_with("/oauth2/v2.0/token") && !path.ends_with("/retrieveBootDiagnosticsData")
}

impl Gate {
    pub fn new(cloud: Cloud) -> Self {
        Self { cloud, exchanges: Mutex::default() }
    }

    async fn answer(&self, host: &str, answer: Answer, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let call = Call::new(&head, to_bytes(body, usize::MAX).await.unwrap_or_default());
        let reply = self.cloud.with(|arm| answer(arm, &call));
        let mut reply = reply.header("x-ms-request-id", &new_guid()).header("x-ms-correlation-request-id", &new_guid());
        if call.method == Method::HEAD {
            reply.body.clear();
        }
        if let Some(exchanges) = lock(&self.exchanges).as_mut() {
            exchanges.push(Exchange {
                method: call.method.to_string(),
                host: host.to_owned(),
                path: head.uri.path().to_owned(),
                query: call.query,
                request_headers: call.headers.keys().map(ToString::to_string).collect(),
                request: if host == "blob" { Vec::new() } else { call.body.to_vec() },
                status: reply.status,
                reply_headers: texts(&reply.headers),
                reply: reply.body.clone(),
            });
        }
        reply.into_response()
    }
}

fn texts(headers: &HeaderMap) -> Vec<(String, String)> {
    headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().to_owned())).collect()
}
