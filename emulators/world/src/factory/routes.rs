//! The factory's HTTP API. As in the real one, errors are plain text.

use std::sync::atomic::Ordering;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::schematic::Schematic;
use super::{ImageError, catalogue, sha256};
use crate::world::lock;
use crate::{HttpService, World};

pub(crate) fn router(world: &World) -> Router {
    let service = HttpService {
        name: "factory",
        is_write: |_, _| false,
        error: |status| (status, status.to_string()).into_response(),
    };
    let routes = Router::new()
        .route("/schematics", post(create_schematic))
        .route("/schematics/{id}", get(schematic))
        .route("/versions", get(async || unlabelled_json(catalogue::releases().collect())))
        .route("/version/{version}/extensions/official", get(extensions))
        .route("/image/{id}/{version}/{file}", get(image))
        .route("/sandbox/full-size-disks", post(serve_full_size_disks))
        .with_state(world.clone());
    world.intercept_http(service, routes)
}

async fn create_schematic(State(world): State<World>, body: Bytes) -> Result<impl IntoResponse, ImageError> {
    let schematic = Schematic::parse(&body).map_err(ImageError::invalid)?;
    let text = schematic.canonical_text();
    let id = sha256(&text);
    lock(&world.0.factory.schematics).insert(id.clone(), schematic);
    Ok((StatusCode::CREATED, Json(json!({"id": id, "schematic": text}))))
}

async fn schematic(State(world): State<World>, Path(id): Path<String>) -> Result<impl IntoResponse, ImageError> {
    Ok(([(CONTENT_TYPE, "application/yaml")], world.0.factory.schematic(&id)?.canonical_text()))
}

async fn extensions(Path(version): Path<String>) -> Result<String, ImageError> {
    let version = catalogue::release(&version)?;
    let describe = |name: String| {
        let reference = format!("registry.invalid/{name}:{version}");
        let digest = format!("sha256:{}", sha256(&reference));
        json!({"name": name, "ref": reference, "digest": digest, "author": "", "description": ""})
    };
    Ok(unlabelled_json(catalogue::extensions().map(describe).collect()))
}

async fn image(
    State(world): State<World>,
    Path((id, version, file)): Path<(String, String, String)>,
) -> Result<impl IntoResponse, ImageError> {
    let image = world.0.factory.image(&id, &version, &file)?;
    let bytes = match image.format.as_str() {
        "vhd.xz" => image.packed_vhd(world.0.factory.serves_full_size_disks.load(Ordering::Relaxed)),
        _ => Ok(image.download()),
    };
    let bytes = bytes.map_err(|error| ImageError { status: 500, message: error.to_string() })?;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], bytes))
}

/// Not a route of the real factory.
async fn serve_full_size_disks(State(world): State<World>) -> StatusCode {
    world.0.factory.serves_full_size_disks.store(true, Ordering::Relaxed);
    StatusCode::NO_CONTENT
}

/// The real factory sends its lists as `text/plain`.
fn unlabelled_json(list: Value) -> String {
    format!("{list}\n")
}

impl IntoResponse for ImageError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, format!("{}\n", self.message)).into_response()
    }
}
