//! Acme on loopback. It shares no types with the provider, so that a mistake in one is not made in both.

mod cloud;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, put};
use axum::{Json, Router};
use serde_json::json;
use talos_cloud_sandbox::world::{HttpService, MachineId, World};
use talos_cloud_sandbox::{Item, Platform};

use self::cloud::Cloud;

const NAME: &str = "acme";
const TOKEN: &str = "acme-sandbox-token";

/// Starts the emulator in a sandbox's world.
pub fn start(world: &World) -> anyhow::Result<Box<dyn Platform>> {
    let cloud = Shared(Arc::new(Mutex::new(Cloud::new(world.clone()))));
    let service = HttpService {
        name: NAME,
        is_write: |method, _| !method.is_safe(),
        error: |status| {
            Refusal(status, if status.is_server_error() { "unavailable" } else { "slow_down" }).into_response()
        },
    };
    // This puts each request into the sandbox's journal, and lets faults meet it.
    let address = world.serve(world.intercept_http(service, routes().with_state(cloud.clone())))?;
    Ok(Box::new(Emulator { cloud, address }))
}

fn routes() -> Router<Shared> {
    type It = State<Shared>;
    Router::new()
        .route(
            "/networks",
            get(async |State(it): It| Json(it.lock().networks()))
                .post(async |State(it): It, Json(network)| it.lock().create_network(network).map(Json)),
        )
        .route("/networks/{id}", delete(async |State(it): It, Path(id)| it.lock().delete_network(id)))
        .route(
            "/networks/{id}/rules",
            put(async |State(it): It, Path(id), Json(rules)| it.lock().set_rules(id, rules).map(Json)),
        )
        .route(
            "/servers",
            get(async |State(it): It| Json(it.lock().servers()))
                .post(async |State(it): It, Json(server)| it.lock().create_server(server).map(Json)),
        )
        .route("/servers/{id}", delete(async |State(it): It, Path(id)| it.lock().delete_server(id)))
        .layer(middleware::from_fn(authenticate))
}

async fn authenticate(request: Request, next: Next) -> Response {
    match request.headers().get(AUTHORIZATION) {
        Some(offered) if *offered == format!("Bearer {TOKEN}") => next.run(request).await,
        _ => Refusal(StatusCode::UNAUTHORIZED, "bad_token").into_response(),
    }
}

/// A status, with Acme's code for the error.
struct Refusal(StatusCode, &'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"code": self.1}))).into_response()
    }
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Cloud>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Emulator {
    cloud: Shared,
    address: SocketAddr,
}

impl Platform for Emulator {
    fn name(&self) -> &'static str {
        NAME
    }

    fn inventory(&self) -> Vec<Item> {
        let item =
            |kind: &str, id: u64, name| Item { provider: NAME.into(), kind: kind.into(), id: id.to_string(), name };
        let cloud = self.cloud.lock();
        let networks = cloud.networks().into_iter().map(|network| item("network", network.id, network.name));
        networks.chain(cloud.servers().into_iter().map(|server| item("server", server.id, server.name))).collect()
    }

    fn delete_machine(&self, id: MachineId) {
        self.cloud.lock().delete_server(id.0).ok();
    }

    fn variables(&self) -> anyhow::Result<Vec<(&'static str, String)>> {
        Ok(vec![("ACME_ENDPOINT", format!("http://{}", self.address)), ("ACME_TOKEN", TOKEN.to_owned())])
    }
}
