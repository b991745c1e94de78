//! `opc-retry-token`: a request that is sent again gets its first reply, and has no second effect.

use std::collections::BTreeMap;

use axum::body::Bytes;

use super::routes::Route;
use super::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::tenancy::Tenancy;

const LONGEST_TOKEN: usize = 64;

/// By token and operation.
#[derive(Default)]
pub struct RetryTokens(BTreeMap<(String, String), Answered>);

struct Answered {
    parameters: BTreeMap<String, String>,
    body: Bytes,
    reply: Reply,
}

pub fn once(tenancy: &mut Tenancy, route: &Route, call: &Call, token: &str) -> Result<Reply> {
    require(
        (1..=LONGEST_TOKEN).contains(&token.len()),
        format!("opc-retry-token must have 1 to {LONGEST_TOKEN} characters"),
    )?;
    let key = (token.to_owned(), route.path.clone());
    if let Some(first) = tenancy.retry_tokens.0.get(&key) {
        let is_same = first.parameters == call.parameters && first.body == call.body;
        let is_deleted = first.reply.id().and_then(|id| tenancy.store.head(id)).is_some_and(|head| !head.is_live());
        if is_same && !is_deleted {
            return Ok(first.reply.clone());
        }
        let message = "The retry token was used in an earlier request, and a conflicting operation has invalidated it.";
        return Err(ApiError::new(409, "InvalidatedRetryToken", message));
    }
    let reply = (route.endpoint)(tenancy, call)?;
    let answered = Answered { parameters: call.parameters.clone(), body: call.body.clone(), reply: reply.clone() };
    tenancy.retry_tokens.0.insert(key, answered);
    Ok(reply)
}
