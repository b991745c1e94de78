//! Serving an HTTP emulator inside the world.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use crate::{Outcome, Request, World};

const MAX_BODY_BYTES: usize = 256 << 20;

/// What the journal and faults need to know about an HTTP service.
#[derive(Clone, Copy)]
pub struct HttpService {
    /// Its name in the journal.
    pub name: &'static str,
    /// Given the method and the path.
    pub is_write: fn(&Method, &str) -> bool,
    /// The service's own reply with this status, for [`Effect::Status`](crate::Effect::Status).
    pub error: fn(StatusCode) -> Response,
}

impl World {
    /// Passes every request to `router` through [`World::intercept`]. Add routes and layers first.
    pub fn intercept_http(&self, service: HttpService, router: Router) -> Router {
        router.layer(middleware::from_fn_with_state((self.clone(), service), intercept))
    }

    /// Serves `router` on a free port of 127.0.0.1 until the world shuts down.
    pub fn serve(&self, router: Router) -> io::Result<SocketAddr> {
        let listener = bind()?;
        let address = listener.local_addr()?;
        self.serve_on(listener, router);
        Ok(address)
    }

    pub(crate) fn serve_on(&self, listener: TcpListener, router: Router) {
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(listener, router).with_graceful_shutdown(self.shutdown_token().cancelled_owned());
        tokio::spawn(server.into_future());
    }
}

pub(crate) fn bind() -> io::Result<TcpListener> {
    listen((Ipv4Addr::LOCALHOST, 0).into())
}

pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn intercept(
    State((world, service)): State<(World, HttpService)>,
    request: axum::extract::Request,
    next: Next,
) -> Response {
    // Read the body now: the handler must not depend on the client's connection.
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, MAX_BODY_BYTES).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    let entry = Request {
        service: service.name.to_owned(),
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        write: (service.is_write)(&head.method, head.uri.path()),
    };
    match world.intercept(entry, next.run(axum::extract::Request::from_parts(head, body.into()))).await {
        Outcome::Reply(response) => response,
        Outcome::Status(code) => (service.error)(code.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)),
        Outcome::BadGateway => StatusCode::BAD_GATEWAY.into_response(),
        Outcome::Cut => {
            // A body that fails at once makes hyper close the connection before it sends the head.
            let failure = futures::stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset))]);
            (StatusCode::BAD_GATEWAY, Body::from_stream(failure)).into_response()
        }
    }
}
