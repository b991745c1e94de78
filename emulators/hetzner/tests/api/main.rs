//! The emulator's unfriendly behaviours, seen from outside.

#![allow(clippy::unwrap_used, clippy::panic)]

mod actions;
mod addresses;
mod balancers;
mod controller;
mod dns;
mod firewalls;
mod networks;
mod protocol;
mod rescue;
mod seed;
mod servers;
mod volumes;

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method};
use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::{Hetzner, Options};
use talos_cloud_emulator_world::{Machine, MachineId, World};

/// Longer than any test runs.
const FOREVER: Duration = Duration::from_secs(3600);

struct Api {
    world: World,
    hetzner: Hetzner,
    client: Client,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Api {
    async fn start() -> Self {
        let world = World::start().await.unwrap();
        let hetzner = Hetzner::start(&world, Options::INSTANT).await.unwrap();
        Self { world, hetzner, client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    async fn send_as(&self, token: &str, method: Method, path: &str, body: Option<Value>) -> Reply {
        let request = self.client.request(method, format!("{}{path}", self.hetzner.endpoint())).bearer_auth(token);
        let response = body.iter().fold(request, |request, body| request.json(body)).send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, body: response.json().await.unwrap_or_default() }
    }

    async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Reply {
        self.send_as(self.hetzner.token(), method, path, body).await
    }

    async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, None).await
    }

    async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, Some(body)).await
    }

    async fn delete(&self, kind: &str, id: u64) -> Reply {
        self.send(Method::DELETE, &format!("/{kind}s/{id}"), None).await
    }

    async fn act(&self, kind: &str, id: u64, action: &str, body: Value) -> Reply {
        self.post(&format!("/{kind}s/{id}/actions/{action}"), body).await
    }

    async fn fetch(&self, kind: &str, id: u64) -> Value {
        self.get(&format!("/{kind}s/{id}")).await.ok()[kind].take()
    }

    async fn create(&self, kind: &str, body: Value) -> u64 {
        id(&self.post(&format!("/{kind}s"), body).await.ok()[kind])
    }

    async fn server(&self, name: &str, settings: Value) -> u64 {
        self.create("server", server(name, settings)).await
    }

    async fn network(&self) -> u64 {
        let subnet = json!({"type": "cloud", "ip_range": "10.0.0.0/24", "network_zone": "eu-central"});
        self.create("network", json!({"name": "net", "ip_range": "10.0.0.0/16", "subnets": [subnet]})).await
    }

    /// The world's view of a server, once everything that is due has happened.
    async fn machine(&self, server: u64) -> Machine {
        self.fetch("server", server).await;
        self.world.machine(MachineId(server)).unwrap()
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.world.shut_down();
    }
}

impl Reply {
    #[track_caller]
    fn ok(self) -> Value {
        assert!(self.status < 300, "{}: {}", self.status, self.body);
        self.body
    }

    fn error(&self) -> (u16, &str) {
        (self.status, self.body["error"]["code"].as_str().unwrap_or_default())
    }

    #[track_caller]
    fn invalid_field(&self) -> &str {
        assert_eq!(self.error(), (422, "invalid_input"), "{}", self.body);
        self.body["error"]["details"]["fields"][0]["name"].as_str().unwrap()
    }
}

fn id(value: &Value) -> u64 {
    value["id"].as_u64().unwrap()
}

fn with(mut base: Value, settings: Value) -> Value {
    base.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    base
}

fn server(name: &str, settings: Value) -> Value {
    with(json!({"name": name, "server_type": "cx23", "image": "debian-13", "location": "fsn1"}), settings)
}

async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..1500 {
        if let Some(found) = attempt().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("gave up waiting for {what}");
}
