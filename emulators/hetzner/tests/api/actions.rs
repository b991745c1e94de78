use serde_json::json;
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_emulator_world::{MachineId, Running};

use crate::{Api, FOREVER, eventually, id, server};

#[tokio::test]
async fn a_running_action_locks_its_server() {
    let api = Api::start().await;
    api.hetzner.set_options(Options { action_time: FOREVER, ..Options::INSTANT });
    let server = api.server("a", json!({})).await;
    assert_eq!(api.fetch("server", server).await["status"], "initializing");
    assert_eq!(api.act("server", server, "poweroff", json!({})).await.error(), (423, "locked"));
    assert_eq!(api.delete("server", server).await.error(), (423, "locked"));
    let running = api.get("/servers/actions?status=running").await.ok();
    assert_eq!(running["actions"][0]["command"], "create_server");
    assert_eq!(api.get("/servers/actions?status=success").await.ok()["actions"], json!([]));
}

#[tokio::test]
async fn actions_finish_with_nobody_polling() {
    let api = Api::start().await;
    api.hetzner.set_options(Options::default());
    let server = MachineId(api.server("a", json!({})).await);
    eventually("the boot", async || api.world.machine(server).filter(|it| it.running == Running::Other)).await;
}

#[tokio::test]
async fn a_create_that_was_accepted_can_still_fail_and_leaves_nothing() {
    let api = Api::start().await;
    api.hetzner.fail_next_action("create_server", "placement_error");
    let reply = api.post("/servers", server("a", json!({}))).await.ok();
    assert_eq!(reply["action"]["status"], "running");
    let polled = api.get(&format!("/actions?id={}&id={}", id(&reply["action"]), id(&reply["next_actions"][0]))).await;
    assert_eq!(polled.body["actions"][0]["error"]["code"], "placement_error");
    assert_eq!(polled.body["actions"][1]["status"], "error");
    assert_eq!(api.hetzner.inventory(), []);
    assert_eq!(api.world.machines(), []);
    assert_eq!(api.fetch("server", api.server("a", json!({})).await).await["status"], "running");
}

#[tokio::test]
async fn a_failed_action_has_no_effect() {
    let api = Api::start().await;
    let server = api.server("a", json!({})).await;
    api.hetzner.fail_next_action("stop_server", "action_failed");
    api.act("server", server, "poweroff", json!({})).await.ok();
    assert_eq!(api.fetch("server", server).await["status"], "running");
}

#[tokio::test]
async fn a_batch_returns_at_most_25_actions() {
    let api = Api::start().await;
    let server = api.server("a", json!({})).await;
    let mut query = String::new();
    for _ in 0..26 {
        query += &format!("id={}&", id(&api.act("server", server, "poweron", json!({})).await.ok()["action"]));
    }
    assert_eq!(api.get(&format!("/actions?{query}")).await.ok()["actions"].as_array().unwrap().len(), 25);
}

#[tokio::test]
async fn shutdown_succeeds_before_the_server_is_off() {
    let api = Api::start().await;
    let server = api.server("a", json!({})).await;
    api.hetzner.set_options(Options { shutdown_delay: FOREVER, ..Options::INSTANT });
    let action = id(&api.act("server", server, "shutdown", json!({})).await.ok()["action"]);
    assert_eq!(api.fetch("action", action).await["status"], "success");
    assert_eq!(api.fetch("server", server).await["status"], "running");
}
