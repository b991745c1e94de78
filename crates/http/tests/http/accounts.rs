//! What the clusters of one account share. A limit that is spent here stays so for a day.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use reqwest::Method;
use reqwest::header::HeaderMap;
use talos_cloud_core::Environment;
use talos_cloud_http::{Budget, Commons, Dialect, Dialer, Failure, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::{environment, listen};

const DAY: Duration = Duration::from_hours(24);

struct Strict(mpsc::UnboundedSender<()>);

impl Dialect for Strict {
    const CORRELATION_HEADER: &'static str = "x-request-id";

    fn failure(&self, _: &HeaderMap, _: &[u8]) -> Option<Failure> {
        None
    }

    fn demanded_pause(&self, _: &HeaderMap) -> Option<Duration> {
        self.0.send(()).ok();
        Some(DAY)
    }

    fn bucket(&self, method: &Method) -> &'static str {
        if method.is_safe() { "reads" } else { "writes" }
    }

    fn budget(&self, headers: &HeaderMap) -> Option<Budget> {
        headers.contains_key("spent").then_some(Budget::new(100, 0, DAY))
    }
}

/// A server that gives the reply which the path names.
struct Service {
    environment: Environment,
    port: u16,
    throttled: mpsc::UnboundedSender<()>,
}

impl Service {
    async fn start() -> (Self, mpsc::UnboundedReceiver<()>) {
        let ((listener, port), (throttled, throttles)) = (listen().await, mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut request = Vec::with_capacity(4096);
                client.read_buf(&mut request).await.unwrap();
                let head = match String::from_utf8_lossy(&request).split(' ').nth(1) {
                    Some("/throttled") => "429 Too Many Requests",
                    Some("/spent") => "200 OK\r\nspent: yes",
                    _ => "200 OK",
                };
                client.write_all(format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes()).await.ok();
            }
        });
        (Self { environment: environment(""), port, throttled }, throttles)
    }

    fn transport(&self, token: &str) -> Transport<Strict> {
        let (dialer, dialect) = (Dialer::new(&self.environment).unwrap(), Strict(self.throttled.clone()));
        let transport = Transport::new(&dialer, self.environment.pace, dialect).unwrap();
        transport.sharing(&Commons::new(&self.environment, &[token]))
    }

    async fn call(&self, token: &str, method: Method, path: &str) {
        let (transport, url) = (self.transport(token), format!("http://127.0.0.1:{}/{path}", self.port));
        transport.exchange(transport.request(method, url.parse().unwrap())).await.unwrap();
    }
}

#[tokio::test]
async fn a_low_budget_is_known_to_the_whole_account_and_to_no_other() {
    let (service, _) = Service::start().await;
    service.call("ours", Method::GET, "spent").await;
    assert_eq!(["ours", "theirs"].map(|token| service.transport(token).is_budget_low()), [true, false]);
}

#[tokio::test]
async fn a_throttled_reply_holds_up_that_bucket_of_that_account_alone() {
    let (service, mut throttles) = Service::start().await;
    tokio::select! {
        () = service.call("ours", Method::POST, "throttled") => panic!("it did not pause"),
        _ = throttles.recv() => {}
    }
    let others = async {
        for (token, method) in [("theirs", Method::POST), ("ours", Method::GET), ("theirs", Method::POST)] {
            service.call(token, method, "fine").await;
        }
    };
    tokio::select! {
        () = service.call("ours", Method::POST, "fine") => panic!("another cluster's write went ahead"),
        () = others => {}
    }
}

#[tokio::test]
async fn a_question_under_way_is_asked_once_and_its_answer_is_not_kept() {
    let (environment, asked) = (Environment::default(), AtomicUsize::new(0));
    let ask = async |token: &str| {
        let asking = async {
            let number = asked.fetch_add(1, Ordering::SeqCst);
            tokio::task::yield_now().await;
            number
        };
        Commons::new(&environment, &[token]).ask("stock", asking).await
    };
    assert_eq!(tokio::join!(ask("ours"), ask("ours"), ask("theirs")), (0, 0, 1));
    assert_eq!(ask("ours").await, 2);
}

#[test]
fn an_accounts_name_does_not_hold_its_token() {
    let commons = Commons::new(&Environment::default(), &["hunter2"]);
    assert!(!format!("{commons:?}").contains("hunter2"));
}
