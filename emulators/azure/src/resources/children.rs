//! The inline children that have paths of their own. A write to one is a write to its parent, and takes its lock.

use serde_json::Value;

use super::write::{check_preconditions, set_state, write};
use super::{draft, references, show};
use crate::arm::Arm;
use crate::error::Result;
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::operations;
use crate::store::{STATE, not_found};

const WITH_PATHS: [&str; 4] = ["subnets", "virtualNetworkPeerings", "securityRules", "backendAddressPools"];

/// The collection that a path names, or that its child is in.
pub fn collection(kind: &Kind, path: &Id) -> Option<&'static str> {
    let name = if path.is_resource() { path.collection() } else { path.name() };
    WITH_PATHS.into_iter().find(|known| known.eq_ignore_ascii_case(name) && kind.children.contains(known))
}

pub fn list(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let parent = show(arm, arm.store.require(&call.path.owner())?);
    Ok(Reply::list(parent.items(&pointer(arm, call)?).iter().cloned()))
}

pub fn get(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let parent = show(arm, arm.store.require(&call.path.owner())?);
    let child = parent.items(&pointer(arm, call)?).iter().find(|child| child.is("/name", call.path.name()));
    child.cloned().map(Reply::ok).ok_or_else(|| not_found(&call.path))
}

pub fn put(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (id, name, pointer) = (call.path.owner(), call.path.name(), pointer(arm, call)?);
    check_preconditions(arm, call, &id)?;
    let (parent, mut child) = (arm.store.require(&id)?, call.json()?);
    child.set("/name", name);
    child.remove(STATE);
    let (kind, mut body, mut all) = (parent.kind, parent.body.clone(), parent.body.items(&pointer).to_vec());
    let status = if parent.part(&call.path).is_some() { 200 } else { 201 };
    match all.iter_mut().find(|known| known.is("/name", name)) {
        Some(known) => *known = child,
        None => all.push(child),
    }
    body.set(&pointer, all);
    let draft = draft(arm, kind, &id, body)?;
    write(arm, call, draft, status, |parent| {
        parent.items(&pointer).iter().find(|child| child.is("/name", name)).cloned().unwrap_or_default()
    })
}

pub fn delete(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (id, name, pointer) = (call.path.owner(), call.path.name().to_owned(), pointer(arm, call)?);
    if arm.store.find(&call.path).is_none() {
        return Ok(Reply::empty(204));
    }
    check_preconditions(arm, call, &id)?;
    let parent = arm.store.require(&id)?;
    let (kind, mut body) = (parent.kind, parent.body.clone());
    remove(&mut body, &pointer, &name);
    draft(arm, kind, &id, body)?;

    let parent = arm.store.require_mut(&id)?;
    set_state(parent, "Updating");
    let children = parent.body.items_mut(&pointer).iter_mut();
    children.filter(|child| child.is("/name", &name)).for_each(|child| child.set(STATE, "Deleting"));
    operations::accept(arm, &id, move |arm, id| {
        let mut parent = arm.store.require(id)?.clone();
        remove(&mut parent.body, &pointer, &name);
        parent.uses = references::resolve(&arm.store, &parent)?;
        arm.store.insert(parent);
        (kind.settle)(arm, id).map(|()| Value::Null)
    })
}

fn remove(body: &mut Value, pointer: &str, name: &str) {
    if let Value::Array(all) = body.place(pointer) {
        all.retain(|child| !child.is("/name", name));
    }
}

fn pointer(arm: &Arm, call: &Call) -> Result<String> {
    let kind = arm.store.require(&call.path.owner())?.kind;
    Ok(format!("/properties/{}", collection(kind, &call.path).ok_or_else(|| not_found(&call.path))?))
}
