use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_emulator_world::{Effect, Fault};

use crate::{Api, FOREVER, server};

fn group(name: &str, labels: Value) -> Value {
    json!({"name": name, "type": "spread", "labels": labels})
}

#[tokio::test]
async fn a_wrong_token_is_refused_and_a_read_only_one_cannot_write() {
    let api = Api::start().await;
    let read_only = api.hetzner.read_only_token();
    assert_eq!(api.send_as("wrong", Method::GET, "/servers", None).await.error(), (401, "unauthorized"));
    assert_eq!(api.send_as("wrong", Method::GET, "/nothing", None).await.error(), (401, "unauthorized"));
    assert_eq!(api.send_as(read_only, Method::GET, "/servers", None).await.status, 200);
    let write = api.send_as(read_only, Method::POST, "/servers", Some(server("a", json!({})))).await;
    assert_eq!(write.error(), (401, "token_readonly"));
    assert_eq!(api.hetzner.inventory(), []);
}

#[tokio::test]
async fn pages_hold_25_by_default_and_50_at_most() {
    let api = Api::start().await;
    api.hetzner.set_quota("placement_group", 60).unwrap();
    for index in 0..60 {
        api.create("placement_group", group(&format!("g{index}"), json!({}))).await;
    }
    for (query, length, next) in [("", 25, Some(2)), ("per_page=500", 50, Some(2)), ("per_page=50&page=2", 10, None)] {
        let page = api.get(&format!("/placement_groups?{query}")).await.ok();
        assert_eq!(page["placement_groups"].as_array().unwrap().len(), length, "{query}");
        assert_eq!(page["meta"]["pagination"]["next_page"].as_u64(), next, "{query}");
    }
    assert_eq!(api.get("/placement_groups?page=0").await.invalid_field(), "page");
}

#[tokio::test]
async fn selectors_follow_the_documented_language() {
    let api = Api::start().await;
    api.create("placement_group", group("a", json!({"env": "prod", "example.com/tier": "db"}))).await;
    api.create("placement_group", group("b", json!({"env": "test"}))).await;
    api.create("placement_group", group("c", json!({}))).await;
    let cases = [
        ("env=prod", "a"),
        ("env==test", "b"),
        ("env!=prod", "bc"),
        ("env", "ab"),
        ("!env", "c"),
        ("env in (prod, test),!example.com/tier", "b"),
        ("env notin (prod,test)", "c"),
    ];
    for (selector, expected) in cases {
        let list = api.get(&format!("/placement_groups?label_selector={selector}")).await.ok();
        let names = list["placement_groups"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        assert_eq!(names.collect::<String>(), expected, "{selector}");
    }
    assert_eq!(api.get("/placement_groups?label_selector=env in (a").await.invalid_field(), "label_selector");
}

#[tokio::test]
async fn malformed_labels_are_refused() {
    let api = Api::start().await;
    let cases = [json!({"k": "a".repeat(64)}), json!({"k": "a/b"}), json!({"k-": ""}), json!({"hetzner.cloud/k": ""})];
    for labels in cases {
        assert_eq!(api.post("/placement_groups", group("g", labels)).await.invalid_field(), "labels");
    }
    api.create("placement_group", group("g", json!({"a.b/k": "a".repeat(63), "empty": ""}))).await;
}

#[tokio::test]
async fn unknown_and_missing_fields_are_named() {
    let api = Api::start().await;
    let stray = server("a", json!({"datacenter": "fsn1-dc14"}));
    assert_eq!(api.post("/servers", stray).await.invalid_field(), "datacenter");
    let nested = server("a", json!({"public_net": {"enable_ip": true}}));
    assert_eq!(api.post("/servers", nested).await.invalid_field(), "public_net.enable_ip");
    assert_eq!(api.post("/placement_groups", json!({"name": "g"})).await.invalid_field(), "type");
    let server = api.server("a", json!({})).await;
    assert_eq!(api.act("server", server, "poweroff", json!({"force": true})).await.invalid_field(), "force");
    assert_eq!(api.send(Method::POST, "/servers", None).await.error(), (400, "json_error"));
}

#[tokio::test]
async fn removed_endpoints_and_fields_are_gone() {
    let api = Api::start().await;
    for path in ["/actions", "/datacenters"] {
        assert_eq!(api.get(path).await.error(), (410, "deprecated_api_endpoint"));
    }
    assert_eq!(api.send(Method::PATCH, "/servers", None).await.error(), (405, "method_not_allowed"));
    let server = api.fetch("server", api.server("a", json!({})).await).await.to_string();
    assert!(!server.contains("\"deprecated\"") && !server.contains("datacenter"), "{server}");
}

#[tokio::test]
async fn an_empty_bucket_gives_429_and_a_reset_an_hour_away() {
    let api = Api::start().await;
    assert_eq!(api.get("/locations").await.headers["ratelimit-remaining"], "3599");
    api.hetzner.set_remaining_requests(0);
    let reply =
        crate::eventually("a 429", async || Some(api.get("/locations").await).filter(|it| it.status != 200)).await;
    assert_eq!(reply.error(), (429, "rate_limit_exceeded"));
    assert_eq!(reply.headers["ratelimit-limit"], "3600");
    assert_eq!(reply.headers["x-correlation-id"].len(), 16);
    let reset: u64 = reply.headers["ratelimit-reset"].to_str().unwrap().parse().unwrap();
    assert!(reset > std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3000);
    crate::eventually("a refill", async || (api.get("/locations").await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn a_lagging_list_hides_a_name_that_is_already_taken() {
    let api = Api::start().await;
    api.hetzner.set_options(Options { list_lag: FOREVER, ..Options::INSTANT });
    let id = api.create("placement_group", group("g", json!({}))).await;
    assert_eq!(api.get("/placement_groups?name=g").await.ok()["placement_groups"], json!([]));
    assert_eq!(api.fetch("placement_group", id).await["name"], "g");
    assert_eq!(api.post("/placement_groups", group("g", json!({}))).await.error(), (409, "uniqueness_error"));
}

#[tokio::test]
async fn faults_and_the_journal_cover_the_api() {
    let api = Api::start().await;
    api.world.arm(Fault::new(Effect::Status(503)));
    assert_eq!(api.post("/placement_groups", group("g", json!({}))).await.error(), (503, "unavailable"));
    assert_eq!(api.get("/placement_groups").await.ok()["placement_groups"], json!([]));
    let writes: Vec<_> = api.world.requests().iter().map(|request| request.write).collect();
    assert_eq!(writes, [true, false]);
}

#[tokio::test]
async fn exchanges_are_recorded_only_on_request() {
    let api = Api::start().await;
    api.get("/locations").await;
    api.hetzner.record_exchanges();
    let reply = api.get("/locations?name=ash").await.ok();
    let [exchange] = &api.hetzner.take_exchanges()[..] else { panic!("expected one exchange") };
    assert_eq!((exchange.path.as_str(), exchange.status), ("/v1/locations", 200));
    assert_eq!(exchange.query, [("name".to_owned(), "ash".to_owned())]);
    assert_eq!(serde_json::from_slice::<Value>(&exchange.reply).unwrap(), reply);
}
