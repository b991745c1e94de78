use std::time::Duration;

use talos_cloud_core::ErrorClass;
use talos_cloud_http::Dialer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;

use crate::{closed_port, environment, listen};

/// A proxy that answers one SOCKS5 client with this reply code, and returns all that it was sent.
async fn proxy(credentials: &str, code: u8) -> (Dialer, JoinHandle<String>) {
    let (listener, port) = listen().await;
    let mut replies = if credentials.is_empty() { vec![vec![5, 0]] } else { vec![vec![5, 2], vec![1, 0]] };
    replies.push(vec![5, code, 0, 1, 0, 0, 0, 0, 0, 0]);
    let serving = tokio::spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        let mut heard = Vec::with_capacity(1024);
        for reply in replies {
            client.read_buf(&mut heard).await.unwrap();
            client.write_all(&reply).await.unwrap();
        }
        String::from_utf8_lossy(&heard).into_owned()
    });
    (Dialer::new(&environment(&format!("socks5://{credentials}127.0.0.1:{port}"))).unwrap(), serving)
}

#[tokio::test]
async fn a_direct_connection_is_made_or_refused() {
    let dialer = Dialer::new(&environment("")).unwrap();
    let ((_listener, open), (_socket, closed)) = (listen().await, closed_port());
    assert_eq!(dialer.connect("127.0.0.1", open).await.unwrap().peer_addr().unwrap().port(), open);
    let error = dialer.connect("127.0.0.1", closed).await.unwrap_err();
    assert_eq!(error.message(), format!("127.0.0.1 port {closed}: connection refused"));
    assert_eq!(error.class(), ErrorClass::Transient);
}

#[tokio::test]
async fn the_proxy_resolves_names_and_gets_its_password() {
    let (dialer, heard) = proxy("me:p%40ss@", 0).await;
    dialer.connect("localhost", 22).await.unwrap();
    let heard = heard.await.unwrap();
    assert!(heard.contains("p@ss") && heard.contains("localhost"), "{heard:?}");

    let (dialer, heard) = proxy("", 5).await;
    dialer.http().unwrap().build().unwrap().get("http://localhost/").send().await.unwrap_err();
    assert!(heard.await.unwrap().contains("localhost"));
}

#[tokio::test]
async fn failures_behind_a_proxy_read_like_direct_ones() {
    for (code, words) in [(5, "connection refused"), (4, "no answer")] {
        let error = proxy("", code).await.0.connect("[::1]", 50000).await.unwrap_err();
        assert_eq!(error.message(), format!("::1 port 50000: {words}"));
    }
    let (_silent, port) = listen().await;
    let mut impatient = environment(&format!("socks5h://127.0.0.1:{port}"));
    impatient.pace.answer = Duration::from_millis(20);
    let error = Dialer::new(&impatient).unwrap().connect("localhost", 22).await.unwrap_err();
    assert_eq!(error.message(), "localhost port 22: no answer");
}

#[test]
fn only_socks5_proxies_are_taken() {
    assert_eq!(Dialer::new(&environment("socks5h://[::1]")).unwrap().proxy().unwrap().as_str(), "socks5://[::1]:1080");
    for wrong in ["http://me:hunter2@localhost:3128", "localhost:1080"] {
        let error = Dialer::new(&environment(wrong)).err().unwrap();
        assert!(error.class() == ErrorClass::Input && !error.message().contains("hunter2"), "{error}");
    }
}
