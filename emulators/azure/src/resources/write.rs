//! PUT, PATCH and DELETE, each with the first reply that its kind gives.

use axum::http::Method;
use serde_json::{Value, json};

use super::{draft, references, show};
use crate::access::IDENTITY;
use crate::arm::Arm;
use crate::compute::{MACHINE, SCALE_SET, VERSION};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::{Json, merge};
use crate::kind::Kind;
use crate::network::NETWORK;
use crate::new_guid;
use crate::operations::{self, Links};
use crate::store::{Resource, STATE, not_found};
use crate::subscriptions::GROUP;

pub fn put(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let kind = Kind::of(&call.path).ok_or_else(|| not_found(&call.path))?;
    let (mut body, is_new) = (call.json()?, arm.store.get(&call.path).is_none());
    check_preconditions(arm, call, &call.path)?;
    if is_new {
        check_quota(arm, kind)?;
    }
    for collection in kind.children {
        body.items_mut(&format!("/properties/{collection}")).iter_mut().for_each(|child| drop(child.remove(STATE)));
    }
    let draft = draft(arm, kind, &call.path, body)?;
    let [created, replaced] = kind.statuses;
    let reply = write(arm, call, draft, if is_new { created } else { replaced }, |body| body)?;
    // This one is not a URL to poll.
    Ok(if is_new && kind == &IDENTITY { reply.header("location", &call.path.to_string()) } else { reply })
}

/// Only Compute takes anything but tags. The others ignore the rest.
pub fn patch(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (old, patch) = (arm.store.require(&call.path)?, call.json()?);
    let (kind, mut body) = (old.kind, old.body.clone());
    check_preconditions(arm, call, &call.path)?;
    if patch.has("/tags") {
        body.set("/tags", patch["tags"].clone());
    }
    if kind.namespace() != "Microsoft.Compute" {
        return Ok(Reply::ok(super::tags::replace(arm, &call.path, body.remove("/tags"))?));
    }
    merge(&mut body, &patch);
    let (draft, [_, status]) = (draft(arm, kind, &call.path, body)?, kind.statuses);
    write(arm, call, draft, status, |body| body)
}

/// Stores a draft and starts its operation. `part` picks what the reply shows.
pub(super) fn write(
    arm: &mut Arm,
    call: &Call,
    mut draft: Resource,
    status: u16,
    part: impl FnOnce(Value) -> Value,
) -> Result<Reply> {
    let (id, kind, is_new) = (draft.id.clone(), draft.kind, draft.unseen.writes == 0);
    if kind.is_network() {
        references::check_provisioned(&arm.store, &draft)?;
    }
    let state = if kind.first_state == "Creating" && !is_new { "Updating" } else { kind.first_state };
    set_state(&mut draft, state);
    arm.store.insert(draft);
    if kind.write_time == 0 {
        (kind.settle)(arm, &id)?;
        return Ok(Reply::json(status, &part(show(arm, arm.store.require(&id)?))));
    }
    let time = write_time(arm, kind);
    let name = operations::start(arm, &id, time, move |arm, id| {
        if let Some(index) = arm.planned_failures.iter().position(|(name, _)| *name == kind.name) {
            let (_, code) = arm.planned_failures.remove(index);
            return Err(ApiError::new(409, &code, "The operation failed, as the sandbox was told."));
        }
        (kind.settle)(arm, id).map(|()| id.reference())
    })?;
    let reply = Reply::json(status, &part(show(arm, arm.store.require(&id)?)));
    Ok(match status {
        // Only its state tells when it is done.
        200 if kind == &MACHINE && call.method == Method::PUT => reply,
        202 => operations::announce(arm, &name, Links::Both, reply),
        _ => operations::announce(arm, &name, Links::Status, reply),
    })
}

/// For what Azure makes by itself, and for seeds.
pub fn create_now(arm: &mut Arm, kind: &'static Kind, id: &Id, body: Value) -> Result<()> {
    let draft = draft(arm, kind, id, body)?;
    arm.store.insert(draft);
    let outcome = (kind.settle)(arm, id);
    conclude(arm, id, outcome.clone().err());
    outcome
}

/// Ends a resource's operation.
pub fn conclude(arm: &mut Arm, id: &Id, failure: Option<ApiError>) {
    let Some(resource) = arm.store.get_mut(id) else { return };
    let state = if failure.is_none() || resource.kind == &GROUP { "Succeeded" } else { "Failed" };
    (resource.unseen.operation, resource.unseen.failure) = (None, failure);
    set_state(resource, state);
    for collection in resource.kind.children {
        let unsettled = resource.list_mut(collection).iter_mut().filter(|child| !child.is(STATE, "Succeeded"));
        unsettled.for_each(|child| child.set(STATE, state));
    }
}

pub(super) fn set_state(resource: &mut Resource, state: &str) {
    resource.unseen.writes += 1;
    resource.body.set(STATE, (!resource.kind.first_state.is_empty()).then_some(state));
    if resource.kind.is_network() {
        resource.body.set("/etag", format!("W/\"{}\"", new_guid()));
    } else if [&MACHINE, &SCALE_SET].contains(&resource.kind) {
        resource.body.set("/etag", format!("\"{}\"", resource.unseen.writes));
    }
}

pub fn delete(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let id = &call.path;
    let Some(resource) = arm.store.get(id) else {
        return if Kind::of(id) == Some(&GROUP) { Err(not_found(id)) } else { Ok(Reply::empty(204)) };
    };
    let (kind, links) = (resource.kind, if resource.kind == &GROUP { Links::Result } else { Links::Both });
    if let Some(name) = resource.unseen.operation.as_ref().filter(|_| resource.is_deleting()) {
        return Ok(operations::announce(arm, name, links, Reply::empty(202)));
    }
    check_preconditions(arm, call, id)?;
    (kind.release)(arm, resource)?;
    if kind != &GROUP {
        references::check_unused(&arm.store, id)?;
    }
    if kind.delete_time == 0 {
        let reply = if kind.is_tracked() { Reply::empty(200) } else { Reply::ok(show(arm, resource)) };
        discard(arm, id);
        return Ok(reply);
    }
    set_state(arm.store.require_mut(id)?, "Deleting");
    let name = operations::start(arm, id, kind.delete_time, move |arm, id| {
        if kind == &GROUP {
            check_group_can_go(arm, id)?;
        }
        discard(arm, id);
        Ok(Value::Null)
    })?;
    Ok(operations::announce(arm, &name, links, Reply::empty(202)))
}

/// Removes a resource and what lies inside it, at once.
pub fn discard(arm: &mut Arm, id: &Id) {
    for resource in arm.store.remove(id) {
        (resource.kind.vanish)(arm, &resource);
    }
}

fn check_group_can_go(arm: &Arm, group: &Id) -> Result<()> {
    let mut inside = arm.store.everything().filter(|resource| resource.id.is_within(group));
    let is_shared = inside.any(|resource| resource.unseen.blob.container.is_some());
    require!(
        !is_shared && references::check_unused(&arm.store, group).is_ok(),
        409,
        "ResourceGroupDeletionBlocked",
        "Deletion of resource group '{}' failed as some of its resources could not be deleted.",
        group.name()
    );
    Ok(())
}

/// The etag, and the lock that an operation holds. In Compute a later write takes over from an earlier one.
pub(super) fn check_preconditions(arm: &Arm, call: &Call, id: &Id) -> Result<()> {
    let (resource, exists) = (arm.store.get(id), arm.store.find(&call.path).is_some());
    let etag = resource.map_or("", |resource| resource.body.text("/etag"));
    let matches = |wanted: &str| exists && (wanted == "*" || wanted == etag);
    require!(
        call.header("if-match").is_none_or(matches) && !call.header("if-none-match").is_some_and(matches),
        412,
        "PreconditionFailed",
        "The etag in the request's precondition does not match etag {} of the resource.",
        json!(etag)
    );
    let Some(busy) = resource.filter(|resource| resource.unseen.operation.is_some()) else { return Ok(()) };
    let kind = busy.kind;
    require!(kind != &NETWORK, 409, "AnotherOperationInProgress", "Another operation on {id} is in progress.");
    require!(kind != &GROUP, 409, "ResourceGroupBeingDeleted", "The resource group is in deprovisioning state.");
    if kind.is_network() {
        return Err(ApiError::retryable("RetryableErrorDueToAnotherOperation"));
    }
    require!(!busy.is_deleting(), 409, "OperationNotAllowed", "'{}' is marked for deletion.", id.name());
    require!(
        kind != &VERSION || call.method == Method::DELETE,
        409,
        "ConflictingUserInput",
        "Gallery image version '{}' is still being replicated.",
        id.name()
    );
    Ok(())
}

fn write_time(arm: &Arm, kind: &Kind) -> u32 {
    match kind {
        _ if *kind == MACHINE || *kind == SCALE_SET => arm.options.machine_factor,
        _ if *kind == VERSION => arm.options.image_factor,
        _ => kind.write_time,
    }
}

fn check_quota(arm: &Arm, kind: &'static Kind) -> Result<()> {
    let Some(limit) = arm.quotas.get(kind.name) else { return Ok(()) };
    require!(
        (arm.store.all(kind).count() as u64) < *limit,
        409,
        "ResourceQuotaExceeded",
        "Creating the resource would exceed the quota of '{limit}' resources of type '{}'.",
        kind.resource_type
    );
    Ok(())
}
