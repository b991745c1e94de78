//! Tags: their limits, and the endpoint that changes them on anything.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::show;
use super::write::set_state;
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::store::STATE;

const RESERVED: [char; 7] = ['<', '>', '%', '&', '\\', '?', '/'];

pub fn check(tags: &Value) -> Result<()> {
    require!(tags.is_null() || tags.is_object(), 400, "InvalidRequestContent", "The tags are not an object.");
    let mut seen = BTreeSet::new();
    for (key, value) in tags.as_object().into_iter().flatten() {
        require!(
            !key.contains(RESERVED) && !key.contains(char::is_control),
            400,
            "InvalidTagNameCharacters",
            "The tag names '{key}' have reserved characters '<,>,%,&,\\,?,/' or control characters."
        );
        require!((1..=512).contains(&key.chars().count()), 400, "InvalidTagNameLength", "A tag name is empty or long.");
        let is_short_text = value.as_str().is_some_and(|text| text.chars().count() <= 256);
        require!(
            is_short_text,
            400,
            "InvalidTagValueLength",
            "The value of tag '{key}' must be 256 characters or less."
        );
        require!(seen.insert(key.to_lowercase()), 400, "DuplicateTagName", "The tag name '{key}' is given twice.");
    }
    require!(seen.len() <= 50, 400, "InvalidTagCount", "Too many tags were specified. The maximum is '50'.");
    Ok(())
}

/// Gives the resource as it then is.
pub fn replace(arm: &mut Arm, id: &Id, tags: Value) -> Result<Value> {
    check(&tags)?;
    let resource = arm.store.require_mut(id)?;
    if resource.kind.is_network() && resource.unseen.operation.is_some() {
        return Err(ApiError::retryable("RetryableErrorDueToAnotherOperation"));
    }
    resource.body.set("/tags", tags);
    let state = resource.body.text(STATE).to_owned();
    set_state(resource, &state);
    Ok(show(arm, arm.store.require(id)?))
}

pub fn get(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let resource = arm.store.require(&call.path.owner())?;
    let mut body = json!({"name": "default", "type": "Microsoft.Resources/tags", "properties": {}});
    body.set("/id", &call.path);
    body.set("/properties/tags", resource.body.at("/tags").clone());
    Ok(Reply::ok(body))
}

pub fn update(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (id, mut request) = (call.path.owner(), call.json()?);
    let operation = request.choose("/operation", &["Merge", "Replace", "Delete"])?;
    let mut tags = arm.store.require(&id)?.body["tags"].as_object().cloned().unwrap_or_default();
    tags.retain(|_, _| operation != "Replace");
    for (key, value) in request.at("/properties/tags").as_object().into_iter().flatten() {
        let is_spared = |old: &Value| operation == "Delete" && value != "" && old != value;
        tags.retain(|known, old| known.to_lowercase() != key.to_lowercase() || is_spared(old));
        tags.extend((operation != "Delete").then(|| (key.clone(), value.clone())));
    }
    replace(arm, &id, tags.into())?;
    get(arm, call)
}
