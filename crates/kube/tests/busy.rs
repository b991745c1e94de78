//! The client against a server that is large, or busy.
#![cfg(test)]

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::{Value, json};
use talos_cloud_core::{Pace, Secret};
use talos_cloud_kube::Kubernetes;
use tokio::net::TcpListener;

async fn with_nodes(nodes: MethodRouter) -> Kubernetes {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    tokio::spawn(axum::serve(listener, Router::new().route("/api/v1/nodes", nodes)).into_future());
    let mut pace = Pace::default();
    pace.poll = Duration::from_millis(4);
    Kubernetes::new(Secret::new(kubeconfig.to_string()), pace).await.unwrap()
}

fn page(names: &[&str], next: &str) -> Json<Value> {
    let items = Vec::from_iter(names.iter().map(|name| json!({"metadata": {"name": name}})));
    Json(json!({"metadata": {"continue": next}, "items": items}))
}

#[tokio::test]
async fn a_list_goes_on_past_an_empty_page_to_the_last() {
    let pages = get(async |Query(query): Query<HashMap<String, String>>| {
        assert_eq!(query["limit"], "500");
        match query.get("continue").map(String::as_str) {
            None => page(&["a"], "second"),
            Some("second") => page(&[], "third"),
            Some(_) => page(&["b"], ""),
        }
    });
    assert_eq!(Vec::from_iter(with_nodes(pages).await.nodes().await.unwrap().into_keys()), ["a", "b"]);
}

#[tokio::test]
async fn a_throttled_request_waits_as_long_as_it_is_told_to() {
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    let throttled_once = get(async || match REQUESTS.fetch_add(1, Ordering::Relaxed) {
        0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        _ => page(&["a"], "").into_response(),
    });
    let (kubernetes, started) = (with_nodes(throttled_once).await, Instant::now());
    assert_eq!(kubernetes.nodes().await.unwrap().len(), 1);
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_server_that_stays_unavailable_is_soon_left_to_the_caller() {
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    let unavailable = get(async || {
        REQUESTS.fetch_add(1, Ordering::Relaxed);
        StatusCode::SERVICE_UNAVAILABLE
    });
    assert!(with_nodes(unavailable).await.nodes().await.unwrap_err().class().may_pass());
    assert_eq!(REQUESTS.load(Ordering::Relaxed), 7);
}
