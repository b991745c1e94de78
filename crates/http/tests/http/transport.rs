use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::Value;
use talos_cloud_core::{Error, ErrorClass};
use talos_cloud_http::{Budget, Dialect, Dialer, Failure, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{closed_port, environment, listen};

const OK: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}";
const CUT: &str = "";
const CUT_IN_BODY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{";
const GARBLED: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n<hunter2>";
const BAD_GATEWAY: &str = "HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\n";
const THROTTLED: &str = "HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\n\r\n";
const REDIRECT: &str = "HTTP/1.1 307 Temporary Redirect\r\nlocation: /\r\nconnection: close\r\n\r\n";
const SOLD_OUT: &str = "HTTP/1.1 500 Internal Server Error\r\nconnection: close\r\n\r\nsold_out";

struct Terse;

impl Dialect for Terse {
    const CORRELATION_HEADER: &'static str = "x-request-id";

    fn failure(&self, _: &HeaderMap, body: &[u8]) -> Option<Failure> {
        if body.starts_with(b"POST ") {
            return Some(Failure::new("quote", Error::input(String::from_utf8_lossy(body)).with_hint("mend it")));
        }
        let error = Error::new(ErrorClass::OutOfCapacity, "none left");
        (body == b"sold_out").then(|| Failure::new("sold_out", error))
    }

    fn budget(&self, _: &HeaderMap) -> Option<Budget> {
        None
    }

    fn is_repeatable(&self, request: &reqwest::Request) -> bool {
        request.method().is_safe() || request.method() == Method::PUT
    }
}

async fn send(method: Method, port: u16) -> Result<Value, Failure> {
    let environment = environment("");
    let transport = Transport::new(&Dialer::new(&environment).unwrap(), environment.pace, Terse).unwrap();
    let url = format!("http://127.0.0.1:{port}/things?key=hunter2").parse().unwrap();
    let outcome = transport.send(transport.request(method, url).bearer_auth("hunter2")).await;
    assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}");
    outcome
}

/// The class of the error, if any, and how many requests the server saw. Its last reply repeats.
async fn exchange(method: Method, replies: &'static [&str]) -> (Option<ErrorClass>, usize) {
    let ((listener, port), seen) = (listen().await, Arc::new(AtomicUsize::new(0)));
    let counter = seen.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            client.read_buf(&mut Vec::with_capacity(4096)).await.unwrap();
            let reply = replies[counter.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)];
            client.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    let outcome = send(method, port).await;
    (outcome.err().map(|failure| failure.error.class()), seen.load(Ordering::SeqCst))
}

#[tokio::test]
async fn a_write_that_may_have_taken_effect_is_never_sent_again() {
    for replies in [&[CUT, OK], &[CUT_IN_BODY, OK], &[GARBLED, OK], &[BAD_GATEWAY, OK]] {
        assert_eq!(exchange(Method::POST, replies).await, (Some(ErrorClass::Ambiguous), 1), "{replies:?}");
    }
    assert_eq!(exchange(Method::POST, &[REDIRECT, OK]).await, (Some(ErrorClass::Permanent), 1));
}

#[tokio::test]
async fn a_write_that_never_connected_is_transient() {
    let (_socket, port) = closed_port();
    assert_eq!(send(Method::POST, port).await.unwrap_err().error.class(), ErrorClass::Transient);
}

#[tokio::test]
async fn reads_are_retried_but_not_for_ever() {
    assert_eq!(exchange(Method::GET, &[CUT, BAD_GATEWAY, CUT_IN_BODY, OK]).await, (None, 4));
    assert_eq!(exchange(Method::GET, &[BAD_GATEWAY]).await, (Some(ErrorClass::Transient), 5));
}

#[tokio::test]
async fn a_write_that_the_dialect_calls_repeatable_is_retried() {
    assert_eq!(exchange(Method::PUT, &[CUT, BAD_GATEWAY, OK]).await, (None, 3));
}

#[tokio::test]
async fn throttled_writes_are_retried_but_not_for_ever() {
    assert_eq!(exchange(Method::POST, &[THROTTLED, THROTTLED, OK]).await, (None, 3));
    assert_eq!(exchange(Method::DELETE, &[THROTTLED]).await, (Some(ErrorClass::Throttled), 13));
}

#[tokio::test]
async fn the_clouds_own_verdict_outranks_the_status() {
    assert_eq!(exchange(Method::POST, &[SOLD_OUT]).await, (Some(ErrorClass::OutOfCapacity), 1));
}

#[tokio::test]
async fn a_server_that_quotes_the_request_gives_no_secret_away() {
    let (listener, port) = listen().await;
    tokio::spawn(async move {
        let ((mut client, _), mut request) = (listener.accept().await.unwrap(), Vec::new());
        while !request.ends_with(b"}") {
            client.read_buf(&mut request).await.unwrap();
        }
        client.write_all(&[b"HTTP/1.1 400 No\r\nconnection: close\r\n\r\n", &request[..]].concat()).await.unwrap();
    });
    let environment = environment("");
    let transport = Transport::new(&Dialer::new(&environment).unwrap(), environment.pace, Terse).unwrap();
    let url = format!("http://127.0.0.1:{port}/things?sv=1&sig=hunter2%2Fsigned").parse().unwrap();
    let body = serde_json::json!({"name": "lab-cp-1", "userData": "hunter2 ".repeat(100)});
    let request = transport.request(Method::POST, url).bearer_auth("hunter2-token").json(&body);
    let error = transport.send::<Value>(request).await.unwrap_err().error;
    assert!(!error.message().contains("hunter2") && error.message().contains("lab-cp-1"), "{error}");
    assert_eq!((error.class(), error.hint()), (ErrorClass::Input, Some("mend it")));
}
