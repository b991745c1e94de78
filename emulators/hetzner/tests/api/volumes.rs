use serde_json::json;
use talos_cloud_emulator_hetzner::Options;

use crate::{Api, FOREVER};

#[tokio::test]
async fn an_attached_volume_cannot_be_deleted_and_outlives_its_server() {
    let api = Api::start().await;
    let (server, other) = (api.server("a", json!({})).await, api.server("b", json!({})).await);
    let volume = api.create("volume", json!({"name": "data", "size": 10, "server": server})).await;
    assert_eq!(api.fetch("volume", volume).await["assignee"], json!({"id": server, "type": "server"}));
    assert_eq!(api.fetch("server", server).await["volumes"], json!([volume]));
    assert_eq!(api.delete("volume", volume).await.error(), (422, "service_error"));
    let again = api.act("volume", volume, "attach", json!({"server": other})).await;
    assert_eq!(again.error(), (422, "volume_already_attached"));

    api.delete("server", server).await.ok();
    assert_eq!(api.fetch("volume", volume).await["server"], json!(null));
    assert_eq!(api.act("volume", volume, "detach", json!({})).await.error(), (422, "service_error"));
    assert_eq!(api.delete("volume", volume).await.status, 204);
}

#[tokio::test]
async fn a_volume_stays_in_its_location_and_locks_the_server_that_it_joins() {
    let api = Api::start().await;
    let (near, far) = (api.server("a", json!({})).await, api.server("b", json!({"location": "hel1"})).await);
    let request = |size| json!({"name": "data", "size": size, "location": "fsn1"});
    assert_eq!(api.post("/volumes", request(9)).await.invalid_field(), "size");
    let volume = api.create("volume", request(10)).await;
    assert_eq!(api.act("volume", volume, "attach", json!({"server": far})).await.invalid_field(), "server");

    api.hetzner.set_options(Options { action_time: FOREVER, ..Options::INSTANT });
    api.act("volume", volume, "attach", json!({"assignee": {"type": "server", "id": near}})).await.ok();
    assert_eq!(api.delete("server", near).await.error(), (423, "locked"));
    assert_eq!(api.delete("volume", volume).await.error(), (423, "locked"));
}
