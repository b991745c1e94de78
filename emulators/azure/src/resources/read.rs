//! Showing resources, alone and in pages.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use super::references;
use crate::arm::Arm;
use crate::compute::disk::DISK_STATE;
use crate::compute::{DISK, MACHINE};
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::store::{Resource, not_found};
use crate::subscriptions::GROUP;

const SKIP_TOKEN: &str = "$skipToken";

pub fn show(arm: &Arm, resource: &Resource) -> Value {
    let mut body = resource.body.clone();
    references::add_users(&arm.store, &mut body);
    if resource.kind == &DISK && body.has("/managedBy") {
        body.set(DISK_STATE, "Attached");
    }
    for collection in resource.kind.children {
        for child in body.items_mut(&format!("/properties/{collection}")) {
            child.set("/etag", resource.body.at("/etag").clone());
            references::add_users(&arm.store, child);
        }
    }
    body
}

pub fn get(arm: &mut Arm, call: &Call) -> Result<Reply> {
    Ok(Reply::ok(show_expanded(arm, call, arm.store.require(&call.path)?)))
}

pub fn exists(arm: &mut Arm, call: &Call) -> Result<Reply> {
    arm.store.require(&call.path).map(|_| Reply::empty(204))
}

pub fn list(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (scope, kind) = (call.path.owner(), Kind::of(&call.path).ok_or_else(|| not_found(&call.path))?);
    if scope != scope.subscription() && arm.store.get(&scope).is_none() {
        let message = format!("The parent resource '{}' could not be found.", scope.name());
        return Err(ApiError::new(404, "ParentResourceNotFound", message));
    }
    call.filter("")?;
    let shouts = kind == &DISK || (kind == &MACHINE && scope.group().is_none());
    let found = arm.store.all(kind).filter(|it| it.id.is_within(&scope) && it.is_independent());
    page(arm, call, found, |resource| {
        let mut body = show(arm, resource);
        body.set("/id", &if shouts { resource.id.shouted() } else { resource.id.clone() });
        body
    })
}

/// Resources of every type, without their properties.
pub fn list_all(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (scope, wanted) = (call.path.owner(), call.filter("resourceType")?);
    if arm.options.empty_pages && call.query(SKIP_TOKEN).is_none() {
        return Ok(Reply::ok(json!({"value": [], "nextLink": next_link(arm, call, &scope)})));
    }
    let found = arm.store.everything().filter(|it| {
        let is_wanted = wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(it.kind.resource_type));
        is_wanted && it.id.is_within(&scope) && it.is_independent() && it.kind.is_tracked() && it.kind != &GROUP
    });
    page(arm, call, found, |resource| {
        let (whole, mut body) = (show(arm, resource), json!({}));
        for field in ["/id", "/name", "/type", "/location", "/sku", "/managedBy", "/tags"] {
            body.set(field, whole.at(field).clone());
        }
        if resource.kind == &DISK {
            body.set("/id", &resource.id.shouted());
        }
        body
    })
}

/// `found` is in the order of the store.
pub fn page<'a>(
    arm: &Arm,
    call: &Call,
    found: impl Iterator<Item = &'a Resource>,
    show: impl Fn(&Resource) -> Value,
) -> Result<Reply> {
    let token = BASE64.decode(call.query(SKIP_TOKEN).unwrap_or_default());
    let after = Id::new(&String::from_utf8_lossy(&token.map_err(|_| ApiError::invalid("The skip token is invalid."))?));
    let mut rest = found.filter(|it| it.id > after && it.created.elapsed() >= arm.options.list_lag);
    let page: Vec<_> = rest.by_ref().take(arm.options.page_size.max(1)).collect();
    let mut body = json!({"value": page.iter().map(|it| expanded(arm, call, it, show(it))).collect::<Value>()});
    body.set("/nextLink", rest.next().and(page.last()).map(|last| next_link(arm, call, &last.id)));
    Ok(Reply::ok(body))
}

fn show_expanded(arm: &Arm, call: &Call, resource: &Resource) -> Value {
    expanded(arm, call, resource, show(arm, resource))
}

fn expanded(arm: &Arm, call: &Call, resource: &Resource, mut body: Value) -> Value {
    let views = ["instanceView", "ReplicationStatus"];
    if call.query("$expand").is_some_and(|wanted| views.iter().any(|view| view.eq_ignore_ascii_case(wanted))) {
        (resource.kind.expand)(arm, resource, &mut body);
    }
    body
}

fn next_link(arm: &Arm, call: &Call, last: &Id) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(call.query.iter().filter(|(key, _)| !key.eq_ignore_ascii_case(SKIP_TOKEN)));
    let query = query.append_pair(SKIP_TOKEN, &BASE64.encode(last.to_string())).finish().replace('+', "%20");
    format!("{}{}?{query}", arm.origins.management, call.path)
}
