//! The way of a request to Resource Manager: its token, its budget, its scope, its version, its endpoint.

use axum::http::Method;

use super::{Call, Reply};
use crate::arm::Arm;
use crate::compute::{capacity, disk, machine, scale_set};
use crate::error::{ApiError, Result, require};
use crate::kind::Kind;
use crate::resources::{self, children, tags};
use crate::{CLIENT, access, operations, subscriptions};

type Endpoint = fn(&mut Arm, &Call) -> Result<Reply>;

/// For the URLs of operations, which name their own version.
const ANY: &str = "";
const SUBSCRIPTIONS: &str = "2022-12-01";
const RESOURCES: &str = "2022-09-01";
const COMPUTE: &str = "2024-07-01";
const DISKS: &str = "2024-03-02";
const SCALE_SET_NETWORK: &str = "2018-10-01";

pub fn answer(arm: &mut Arm, call: &Call) -> Reply {
    let admitted = arm.login.verify(call).and_then(|()| {
        let left = arm.options.refill_speed.map(|speed| arm.throttle.admit(call, speed));
        left.transpose()
    });
    match admitted {
        Err(error) => error.into(),
        Ok(left) => {
            let reply = dispatch(arm, call).unwrap_or_else(Reply::from);
            left.into_iter().fold(reply, |reply, (header, left)| reply.header(header, &left.to_string()))
        }
    }
}

fn dispatch(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let versions: Vec<_> = call.query.iter().filter(|(key, _)| key == "api-version").map(|(_, it)| &**it).collect();
    let version = versions.join(",");
    require!(!version.is_empty(), 400, "MissingApiVersionParameter", "The api-version query parameter is required.");
    let subscription = call.path.segment(1);
    require!(
        subscription.is_empty() || arm.subscriptions.contains(&subscription.to_ascii_lowercase()),
        404,
        "SubscriptionNotFound",
        "The subscription '{subscription}' could not be found."
    );
    let route = special(call).or_else(|| generic(call));
    let (wanted, endpoint) = route.ok_or_else(|| ApiError::not_emulated(&format!("{} {}", call.method, call.path)))?;
    require!(
        version == wanted || (wanted == ANY && versions.len() == 1),
        400,
        "InvalidApiVersionParameter",
        "The api-version '{version}' is invalid. The sandbox supports '{wanted}' here."
    );
    if let Some(group) = call.path.group().filter(|group| *group != call.path) {
        let is_deleting = arm.store.require(&group)?.is_deleting();
        require!(
            !is_deleting || matches!(call.method, Method::GET | Method::HEAD | Method::DELETE),
            409,
            "ResourceGroupBeingDeleted",
            "The resource group '{}' is in deprovisioning state and cannot perform this operation.",
            group.name()
        );
    }
    if let Some(kind) = Kind::of(&call.path).filter(|_| !call.method.is_safe()) {
        check_rights(arm, call, kind)?;
    }
    endpoint(arm, call)
}

fn check_rights(arm: &Arm, call: &Call, kind: &Kind) -> Result<()> {
    let (verb, namespace) = (if call.method == Method::DELETE { "delete" } else { "write" }, kind.namespace());
    require!(
        !arm.forbidden.contains(kind.name),
        403,
        "AuthorizationFailed",
        "The client '{CLIENT}' does not have authorization to perform action '{}/{verb}' over scope '{}' or the scope \
         is invalid.",
        kind.resource_type,
        call.path
    );
    require!(
        !arm.unregistered.contains(namespace) || call.method != Method::PUT,
        409,
        "MissingSubscriptionRegistration",
        "The subscription is not registered to use namespace '{namespace}'."
    );
    Ok(())
}

/// A star stands for the name at the end of a path.
fn special(call: &Call) -> Option<(&'static str, Endpoint)> {
    let shape = call.path.shape().replace("microsoft.", "").replace("virtualmachinescalesets", "sets");
    let star = if call.path.is_resource() { "/*" } else { "" };
    Some(match format!("{} {shape}{star}", call.method).as_str() {
        "GET subscriptions" => (SUBSCRIPTIONS, subscriptions::list),
        "GET subscriptions/*" => (SUBSCRIPTIONS, subscriptions::get),
        "GET subscriptions/locations" => (SUBSCRIPTIONS, subscriptions::locations),
        "GET subscriptions/resources" | "GET subscriptions/resourcegroups/resources" => {
            (RESOURCES, resources::list_all)
        }
        "HEAD subscriptions/resourcegroups/*" => (RESOURCES, resources::exists),
        "GET resources/tags/*" => (RESOURCES, tags::get),
        "PATCH resources/tags/*" => (RESOURCES, tags::update),
        "GET subscriptions/operationresults/*" | "GET network/locations/operationresults/*" => {
            (ANY, operations::result)
        }
        "GET network/locations/operations/*"
        | "GET compute/locations/operations/*"
        | "GET compute/locations/diskoperations/*"
        | "GET compute/locations/capsoperations/*" => (ANY, operations::status),
        "GET compute/skus" => ("2021-07-01", capacity::skus),
        "GET compute/locations/usages" => (COMPUTE, capacity::usages),
        "POST compute/disks/begingetaccess" => (DISKS, disk::grant_access),
        "POST compute/disks/endgetaccess" => (DISKS, disk::revoke_access),
        "GET compute/virtualmachines/instanceview" | "GET compute/sets/virtualmachines/instanceview" => {
            (COMPUTE, machine::instance_view)
        }
        "POST compute/virtualmachines/start"
        | "POST compute/virtualmachines/restart"
        | "POST compute/virtualmachines/poweroff"
        | "POST compute/virtualmachines/deallocate" => (COMPUTE, machine::switch),
        "POST compute/virtualmachines/retrievebootdiagnosticsdata" => (COMPUTE, machine::boot_diagnostics),
        "GET compute/sets/virtualmachines" => (COMPUTE, scale_set::list_parts),
        "GET compute/sets/virtualmachines/*" => (COMPUTE, resources::get),
        "DELETE compute/sets/virtualmachines/*" | "POST compute/sets/delete" => (COMPUTE, scale_set::delete_instances),
        "GET compute/sets/networkinterfaces"
        | "GET compute/sets/publicipaddresses"
        | "GET compute/sets/virtualmachines/networkinterfaces" => (SCALE_SET_NETWORK, scale_set::list_parts),
        "GET authorization/roledefinitions" | "GET authorization/roleassignments" => (access::VERSION, access::list),
        "GET authorization/roledefinitions/*"
        | "PUT authorization/roledefinitions/*"
        | "DELETE authorization/roledefinitions/*" => (access::VERSION, access::definition),
        _ if call.method == Method::POST && shape.ends_with("/register") => (RESOURCES, subscriptions::register),
        _ if call.method == Method::GET && call.path.collection() == "providers" && call.path.is_resource() => {
            (RESOURCES, subscriptions::provider)
        }
        _ => return None,
    })
}

fn generic(call: &Call) -> Option<(&'static str, Endpoint)> {
    let (is_resource, is_in_group) = (call.path.is_resource(), call.path.group().is_some());
    if let Some(kind) = Kind::of(&call.path).filter(|kind| is_in_group || !is_resource || !kind.is_tracked()) {
        let endpoint = match (&call.method, is_resource) {
            (&Method::GET, false) => resources::list,
            (&Method::GET, true) => resources::get,
            (&Method::PUT, true) => resources::put,
            (&Method::PATCH, true) if kind.is_tracked() => resources::patch,
            (&Method::DELETE, true) => resources::delete,
            _ => return None,
        };
        return Some((kind.api_version, endpoint));
    }
    let kind = Kind::of(&call.path.owner()).filter(|kind| children::collection(kind, &call.path).is_some())?;
    let endpoint = match (&call.method, is_resource) {
        (&Method::GET, false) => children::list,
        (&Method::GET, true) => children::get,
        (&Method::PUT, true) => children::put,
        (&Method::DELETE, true) => children::delete,
        _ => return None,
    };
    Some((kind.api_version, endpoint))
}
