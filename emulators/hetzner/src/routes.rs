//! Which endpoint answers which path.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, on};
use axum::{Json, Router};
use serde_json::json;

use crate::call::{Call, Reply};
use crate::cloud::Cloud;
use crate::error::{ApiError, Result};
use crate::project::Project;
use crate::table::{self, Kind};
use crate::{actions, catalogue, resources};

type Endpoint = fn(&mut Project, &Call) -> Result<Reply>;

pub fn router() -> Router<Cloud> {
    let datacenters = any(async || Reply::from(removed("2026-10-01-datacenters-removed")));
    all()
        .router
        .route("/v1/datacenters", datacenters.clone())
        .route("/v1/datacenters/{id}", datacenters)
        .fallback(async || Reply::from(ApiError::new(404, "not_found", "not found")))
        .method_not_allowed_fallback(async || Reply::from(ApiError::new(405, "method_not_allowed", "not allowed")))
}

/// The method and path template of every operation that is emulated, such as `("GET", "/servers/{id}")`.
pub fn operations() -> Vec<(&'static str, String)> {
    all().operations
}

fn all() -> Routes {
    let routes = Routes::default().get("/actions", actions::batch).get("/actions/{id}", actions::get);
    resources::routes(catalogue::routes(routes))
}

pub fn removed(announcement: &str) -> ApiError {
    ApiError::new(410, "deprecated_api_endpoint", "API functionality was removed")
        .with_details(json!({"announcement": format!("https://docs.hetzner.cloud/changelog#{announcement}")}))
}

#[derive(Default)]
pub struct Routes {
    router: Router<Cloud>,
    operations: Vec<(&'static str, String)>,
}

impl Routes {
    pub fn readable<K: Kind>(self) -> Self {
        self.get(&format!("/{}s", K::NAME), table::list::<K>).get(&format!("/{}s/{{id}}", K::NAME), table::get::<K>)
    }

    pub fn with_actions<K: Kind>(self) -> Self {
        self.get(&format!("/{}s/actions", K::NAME), actions::list_of_kind::<K>)
            .get(&format!("/{}s/actions/{{id}}", K::NAME), actions::get_of_kind::<K>)
            .get(&format!("/{}s/{{id}}/actions", K::NAME), actions::list_of_resource::<K>)
    }

    pub fn get(self, path: &str, endpoint: Endpoint) -> Self {
        self.add("GET", MethodFilter::GET, path, endpoint)
    }

    pub fn post(self, path: &str, endpoint: Endpoint) -> Self {
        self.add("POST", MethodFilter::POST, path, endpoint)
    }

    pub fn put(self, path: &str, endpoint: Endpoint) -> Self {
        self.add("PUT", MethodFilter::PUT, path, endpoint)
    }

    pub fn delete(self, path: &str, endpoint: Endpoint) -> Self {
        self.add("DELETE", MethodFilter::DELETE, path, endpoint)
    }

    fn add(mut self, method: &'static str, filter: MethodFilter, path: &str, endpoint: Endpoint) -> Self {
        let handler = async move |State(cloud): State<Cloud>,
                                  Path(path): Path<BTreeMap<String, String>>,
                                  Query(query): Query<Vec<(String, String)>>,
                                  body: Bytes| {
            let id = path.get("id").and_then(|id| id.parse().ok()).unwrap_or(0);
            let call = Call { id, segments: path, query, body };
            let visit = |project: &mut Project| endpoint(project, &call).unwrap_or_else(Reply::from);
            if method == "GET" { cloud.read(visit) } else { cloud.with(visit) }
        };
        self.operations.push((method, path.to_owned()));
        Self { router: self.router.route(&format!("/v1{path}"), on(filter, handler)), ..self }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        self.body.map_or_else(|| status.into_response(), |body| (status, Json(body)).into_response())
    }
}
