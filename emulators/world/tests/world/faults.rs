use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use tokio::sync::oneshot;

use super::*;

/// A service that counts the requests that took effect.
struct Counter {
    world: World,
    url: String,
    effects: Arc<AtomicUsize>,
}

impl Counter {
    async fn with(fault: Fault) -> Self {
        let (world, effects) = (World::start().await.unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = effects.clone();
        let router =
            axum::Router::new().fallback(move || async move { counter.fetch_add(1, Ordering::SeqCst).to_string() });
        let service = HttpService {
            name: "counter",
            is_write: |method, _| method != Method::GET,
            error: |status| (status, "its own words").into_response(),
        };
        let url = format!("http://{}", world.serve(world.intercept_http(service, router)).unwrap());
        world.arm(fault);
        Self { world, url, effects }
    }

    fn send(&self, method: Method, path: &str) -> impl Future<Output = reqwest::Result<reqwest::Response>> + use<> {
        http().request(method, format!("{}{path}", self.url)).send()
    }

    fn effects(&self) -> usize {
        self.effects.load(Ordering::SeqCst)
    }
}

#[tokio::test]
async fn a_status_meets_only_the_chosen_writes_and_prevents_their_effect() {
    let fault = Fault { path: Some("/servers".into()), nth: 2, count: 2, ..Fault::new(Effect::Status(429)) };
    let counter = Counter::with(fault).await;
    let mut statuses = Vec::new();
    let servers = (Method::POST, "/v1/servers?page=1");
    let others = [(Method::GET, "/v1/servers"), (Method::POST, "/v1/networks")];
    for (method, path) in [servers.clone()].into_iter().chain(others).chain(std::iter::repeat_n(servers, 3)) {
        statuses.push(counter.send(method, path).await.unwrap().status().as_u16());
    }

    assert_eq!(statuses, [200, 200, 200, 429, 429, 200]);
    assert_eq!(counter.effects(), 4);
    assert_eq!(counter.world.armed_faults(), []);
    let journal = counter.world.requests();
    assert_eq!(journal.iter().map(|request| request.write).collect::<Vec<_>>(), [true, false, true, true, true, true]);
    assert_eq!(journal[0].path, "/v1/servers");
}

#[tokio::test]
async fn a_fault_for_another_service_is_not_met() {
    let counter = Counter::with(Fault { service: Some("talos".into()), ..Fault::new(Effect::Status(503)) }).await;
    assert_eq!(counter.send(Method::POST, "/").await.unwrap().status(), StatusCode::OK);
}

#[tokio::test]
async fn a_request_takes_effect_although_its_reply_is_lost() {
    let counter = Counter::with(Fault::new(Effect::LoseReply)).await;
    counter.send(Method::POST, "/").await.unwrap_err();
    counter.world.arm(Fault::new(Effect::BadGateway));
    assert_eq!(counter.send(Method::POST, "/").await.unwrap().status(), StatusCode::BAD_GATEWAY);
    assert_eq!(counter.effects(), 2);
}

#[tokio::test]
async fn a_held_request_has_taken_effect_only_if_it_is_held_after() {
    for (effect, effects) in [(Effect::HoldBefore, 0), (Effect::HoldAfter, 1)] {
        let counter = Counter::with(Fault::new(effect)).await;
        let reply = tokio::spawn(counter.send(Method::DELETE, "/servers/1"));
        assert_eq!(counter.world.held().await.path, "/servers/1");
        assert_eq!(counter.effects(), effects);
        assert!(!reply.is_finished());

        counter.world.clear_faults();
        reply.await.unwrap().unwrap_err();
        assert_eq!(counter.effects(), effects);
    }
}

#[tokio::test]
async fn an_effect_completes_after_its_client_has_gone() {
    let world = World::start().await.unwrap();
    let ((proceed, may_proceed), (finish, finished)) = (oneshot::channel(), oneshot::channel());
    let request = Request { service: "talos".into(), method: "POST".into(), path: "/".into(), write: true };
    let call = world.intercept(request, async { finish.send(may_proceed.await) });
    assert!(futures::FutureExt::now_or_never(call).is_none());

    proceed.send("done").unwrap();
    assert_eq!(finished.await.unwrap(), Ok("done"));
}
