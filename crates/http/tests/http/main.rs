#![allow(clippy::unwrap_used)]

mod accounts;
mod dialer;
mod transport;

use std::time::Duration;

use talos_cloud_core::Environment;
use tokio::net::TcpListener;

fn environment(proxy: &str) -> Environment {
    let mut environment = Environment::new([("TALOS_CLOUD_PROXY".to_owned(), proxy.to_owned())]);
    environment.pace.poll = Duration::from_millis(1);
    environment
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A port that refuses connections for as long as the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}
