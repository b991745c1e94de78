use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::Options;

use crate::lab::{Lab, POLL, assert_says};

fn keys(control_planes: usize, block: &str) -> String {
    let endpoint = "endpoint: {host: example.com, privateHost: api.in.example.com}";
    format!(
        "controlPlane: {{count: {control_planes}}}\nworkers: {{}}\n{endpoint}\nhetzner: {{loadBalancer: false, {block}}}"
    )
}

/// Each A and AAAA set, with its TTL and the number of its records.
async fn records(lab: &Lab) -> Vec<String> {
    let sets = lab.call(Method::GET, "zones/example.com/rrsets?type=A&type=AAAA", Value::Null).await;
    let describe = |set: &Value| {
        format!("{} {} {}", set["id"].as_str().unwrap(), set["ttl"], set["records"].as_array().unwrap().len())
    };
    let mut lines: Vec<_> = sets["rrsets"].as_array().unwrap().iter().map(describe).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn records_follow_the_control_planes_and_go_with_the_key() {
    let lab = Lab::with_cached_image().await;
    let first = keys(1, "dns: {zone: Example.com.}");
    assert_says(&lab.refusal(&first).await, &["no primary DNS zone example.com"]);
    lab.call(Method::POST, "zones", json!({"name": "example.com", "mode": "primary"})).await;
    let theirs = json!({"name": "@", "type": "A", "records": [{"value": "192.0.2.1"}]});
    lab.call(Method::POST, "zones/example.com/rrsets", theirs).await;
    assert_says(&lab.refusal(&first).await, &["example.com/A exists"]);
    lab.call(Method::DELETE, "zones/example.com/rrsets/@/A", Value::Null).await;

    lab.up(&first).await.unwrap();
    assert_eq!(records(&lab).await, ["@/A 300 1", "@/AAAA 300 1", "api.in/A 300 1"]);
    let grown = keys(3, "dns: {zone: example.com, ttl: 60}");
    lab.up(&grown).await.unwrap();
    assert_eq!(records(&lab).await, ["@/A 60 3", "@/AAAA 60 3", "api.in/A 60 3"]);
    assert_eq!(lab.plan(&grown).await.unwrap().lines(), [""; 0]);
    lab.down(false).await.unwrap();
    lab.up(&keys(3, "floatingIp: true, dns: {zone: example.com}")).await.unwrap();
    assert_eq!(records(&lab).await, ["@/A 300 1", "api.in/A 300 3"]);

    // This file names no zone.
    lab.down(false).await.unwrap();
    assert_eq!(records(&lab).await, [""; 0]);
}

#[tokio::test]
async fn a_set_that_is_still_being_deleted_is_made_anew() {
    let (lab, keys) = (Lab::with_cached_image().await, keys(1, "dns: {zone: example.com}"));
    lab.call(Method::POST, "zones", json!({"name": "example.com", "mode": "primary"})).await;
    lab.up(&keys).await.unwrap();
    lab.cloud.set_options(Options { action_time: POLL * 200, ..Options::INSTANT });
    lab.call(Method::DELETE, "zones/example.com/rrsets/@/A", Value::Null).await;
    lab.cloud.set_options(Options::INSTANT);
    lab.up(&keys).await.unwrap();
    assert_eq!(lab.plan(&keys).await.unwrap().lines(), [""; 0]);
    assert_eq!(records(&lab).await, ["@/A 300 1", "@/AAAA 300 1", "api.in/A 300 1"]);
}
