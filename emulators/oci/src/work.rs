//! Work requests. Compute and the load balancer service each have their own, under the same path.

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::http::{Call, Reply, Routes};
use crate::store::{Entry, Head, Kind, Ocid, Phase, endpoints};
use crate::tenancy::{Tenancy, timestamp};

pub type CoreWork = WorkRequest<false>;
pub type BalancerWork = WorkRequest<true>;

pub const HEADER: &str = "opc-work-request-id";
pub const OPERATIONS: [&str; 9] = [
    "CreateImage",
    "LaunchInstance",
    "CREATE_NETWORK_LOAD_BALANCER",
    "UPDATE_NETWORK_LOAD_BALANCER",
    "DELETE_NETWORK_LOAD_BALANCER",
    "CREATE_BACKEND",
    "DELETE_BACKEND",
    "CREATE_LISTENER",
    "DELETE_LISTENER",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkRequest<const BALANCER: bool> {
    operation_type: &'static str,
    time_finished: Option<String>,
    #[serde(skip)]
    resource: Head,
    #[serde(skip)]
    failure: Option<ApiError>,
}

impl<const BALANCER: bool> Kind for WorkRequest<BALANCER> {
    const NAME: &str = if BALANCER { "nlb_work_request" } else { "core_services_work_request" };
    const OMITS: &[&str] = &["displayName", "lifecycleState", "timeCreated", "freeformTags", "definedTags"];
    const IN_INVENTORY: bool = false;

    fn derived(entry: &Entry<Self>, _: &Tenancy) -> Value {
        let (status, action) = match (&entry.time_finished, &entry.failure) {
            (None, _) => ("IN_PROGRESS", "IN_PROGRESS"),
            (Some(_), Some(_)) => ("FAILED", "RELATED"),
            _ if entry.operation_type.starts_with("DELETE_NETWORK") => ("SUCCEEDED", "DELETED"),
            _ if entry.resource.phase == Phase::Creating => ("SUCCEEDED", "CREATED"),
            _ => ("SUCCEEDED", "UPDATED"),
        };
        let Head { id, kind, .. } = &entry.resource;
        json!({
            "status": status,
            "percentComplete": if entry.time_finished.is_some() { 100.0 } else { 0.0 },
            "resources": [{"entityType": kind.replace('_', ""), "actionType": action, "identifier": id}],
            "timeAccepted": entry.head.time_created,
            "timeStarted": entry.head.time_created,
        })
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .get("/workRequests", list)
        .get("/workRequests/{id}", get::<false>)
        .get("/workRequests/{id}/errors", errors::<false>)
}

/// What a work request is to do.
pub struct Job {
    pub operation: &'static str,
    /// As a number of operations.
    pub duration: u32,
    /// Known from the start, and shown at the end.
    pub failure: Option<ApiError>,
}

impl<const BALANCER: bool> WorkRequest<BALANCER> {
    /// `finish` learns whether the work has succeeded.
    pub fn start(
        tenancy: &mut Tenancy,
        call: &Call,
        resource: &Head,
        Job { operation, duration, failure }: Job,
        finish: impl FnOnce(&mut Tenancy, bool) + Send + 'static,
    ) -> Ocid {
        let planned = tenancy.planned_failures.iter().position(|planned| *planned == operation);
        let planned = planned.map(|index| tenancy.planned_failures.remove(index));
        let failure = failure.or(planned.map(|_| ApiError::new(500, "InternalError", format!("{operation} failed"))));
        let succeeds = failure.is_none();
        let work = Self { operation_type: operation, time_finished: None, resource: resource.clone(), failure };
        let id = tenancy.store.insert(Head::new::<Self>(&resource.compartment, operation, &call.region), work);
        let work = id.clone();
        tenancy.after(duration, move |tenancy| {
            finish(tenancy, succeeds);
            tenancy.store.edit::<Self, _>(&work, |work| work.time_finished = Some(timestamp()));
        });
        id
    }
}

pub fn get<const BALANCER: bool>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    endpoints::get::<WorkRequest<BALANCER>>(tenancy, call).map(|reply| reply.without("etag"))
}

pub fn errors<const BALANCER: bool>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let work = tenancy.find::<WorkRequest<BALANCER>>(call, call.id())?;
    let failure = work.failure.iter().zip(&work.time_finished);
    let errors = failure.map(|(error, time)| json!({"code": error.code, "message": error.message, "timestamp": time}));
    call.page(tenancy, errors.collect())
}

fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["compartmentId", "resourceId"])?;
    let compartment = tenancy.scope(call)?;
    let is_wanted = |work: &&Entry<CoreWork>| {
        work.head.compartment == compartment && call.optional("resourceId").is_none_or(|id| work.resource.id == id)
    };
    let summaries =
        tenancy.listed(call)?.into_iter().filter(is_wanted).map(|work| work.summary(tenancy, &["resources"]));
    call.page(tenancy, summaries.collect())
}
