//! Long-running operations, and the two kinds of URL that report on them.

use serde_json::{Value, json};

use crate::arm::Arm;
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::store::Resource;
use crate::{new_guid, now, resources};

pub struct Operation {
    status_url: String,
    result_url: String,
    /// Network's statuses hold little but the word.
    is_terse: bool,
    started: String,
    /// When it ended, and its output.
    end: Option<(String, Result<Value>)>,
}

/// Which URLs a first reply names.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Status,
    Result,
    Both,
}

const PREEMPTED: &str = "OperationPreempted";
/// Stands for the signature that makes the real URLs opaque.
const SEAL: (&str, &str) = ("h", "c2FuZGJveA+/=");

/// Starts an operation on a resource, in place of any that is under way. `work` runs at its end, and gives its output.
pub fn start(
    arm: &mut Arm,
    id: &Id,
    time: u32,
    work: impl FnOnce(&mut Arm, &Id) -> Result<Value> + Send + 'static,
) -> Result<String> {
    let name = new_guid();
    let earlier = arm.store.require_mut(id)?.unseen.operation.replace(name.clone());
    if let Some(earlier) = earlier.and_then(|earlier| arm.operations.get_mut(&earlier)) {
        let message = "Operation execution has been preempted by a more recent operation.";
        earlier.end = Some((now(), Err(ApiError::new(409, PREEMPTED, message))));
    }
    let operation = Operation::new(&arm.origins.management, arm.store.require(id)?, &name);
    arm.operations.insert(name.clone(), operation);

    let (id, ticket) = (id.clone(), name.clone());
    arm.after(time, move |arm| {
        if arm.operations.get(&name).is_none_or(|operation| operation.end.is_some()) {
            return;
        }
        let mut outcome = work(arm, &id);
        resources::conclude(arm, &id, outcome.as_ref().err().cloned());
        // A write's output is the resource, which only now has its last state.
        if let (Ok(output), Some(resource)) = (&mut outcome, arm.store.get(&id))
            && output.has("/id")
        {
            *output = resources::show(arm, resource);
        }
        arm.operations.entry(name).and_modify(|operation| operation.end = Some((now(), outcome)));
    });
    Ok(ticket)
}

pub fn announce(arm: &Arm, name: &str, links: Links, mut reply: Reply) -> Reply {
    let Some(operation) = arm.operations.get(name) else { return reply };
    if links != Links::Result {
        reply = reply.header("azure-asyncoperation", &operation.status_url);
    }
    if links != Links::Status {
        reply = reply.header("location", &operation.result_url);
    }
    with_pause(arm, reply)
}

/// Starts an action's operation, and gives its first reply.
pub fn accept(
    arm: &mut Arm,
    id: &Id,
    work: impl FnOnce(&mut Arm, &Id) -> Result<Value> + Send + 'static,
) -> Result<Reply> {
    let name = start(arm, id, 1, work)?;
    Ok(announce(arm, &name, Links::Both, Reply::empty(202)))
}

/// It answers 200 even for a failure.
pub fn status(arm: &mut Arm, call: &Call) -> Result<Reply> {
    if call.query("monitor").is_some() {
        return result(arm, call);
    }
    let operation = find(arm, call)?;
    let mut body = match &operation.end {
        None => json!({"status": "InProgress"}),
        Some((_, Ok(_))) => json!({"status": "Succeeded"}),
        Some((_, Err(error))) => {
            json!({"status": if error.code == PREEMPTED { "Canceled" } else { "Failed" }, "error": error.to_json()})
        }
    };
    if !operation.is_terse {
        body.set("/name", call.path.name());
        body.set("/startTime", operation.started.as_str());
        body.set("/endTime", operation.end.as_ref().map(|(time, _)| time.as_str()));
    }
    if let Some((_, Ok(output))) = &operation.end
        && call.path.collection().eq_ignore_ascii_case("DiskOperations")
    {
        body.set("/properties/output", output.clone());
    }
    Ok(if operation.end.is_none() { with_pause(arm, Reply::ok(body)) } else { Reply::ok(body) })
}

pub fn result(arm: &mut Arm, call: &Call) -> Result<Reply> {
    match find(arm, call)?.end.clone() {
        None => Ok(announce(arm, call.path.name(), Links::Result, Reply::empty(202))),
        Some((_, Ok(Value::Null))) => Ok(Reply::empty(200)),
        Some((_, outcome)) => outcome.map(Reply::ok),
    }
}

fn find<'a>(arm: &'a Arm, call: &Call) -> Result<&'a Operation> {
    let operation = arm.operations.get(call.path.name()).filter(|_| call.query(SEAL.0) == Some(SEAL.1));
    operation.ok_or_else(|| ApiError::new(404, "NotFound", "The entity was not found in this Azure location."))
}

fn with_pause(arm: &Arm, reply: Reply) -> Reply {
    arm.options.retry_after.into_iter().fold(reply, |reply, seconds| reply.header("retry-after", &seconds.to_string()))
}

impl Operation {
    fn new(origin: &str, resource: &Resource, name: &str) -> Self {
        let (kind, subscription) = (resource.kind, resource.id.subscription());
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs([("api-version", kind.api_version), SEAL]).finish();
        let region = format!("{origin}{subscription}/providers/{}/locations/{}", kind.namespace(), resource.location());
        let status_url = format!("{region}/{}/{name}?{query}", kind.operations);
        let result_url = match kind.namespace() {
            "Microsoft.Resources" => format!("{origin}{subscription}/operationresults/{name}?{query}"),
            "Microsoft.Network" => format!("{region}/operationResults/{name}?{query}"),
            _ => format!("{status_url}&monitor=true"),
        };
        Self { status_url, result_url, is_terse: kind.is_network(), started: now(), end: None }
    }
}
