//! How each of Azure's services words its failures and its rate limits.

use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Method, Request, StatusCode};
use serde::Deserialize;
use talos_cloud_core::{Error, ErrorClass};
use talos_cloud_http::{Budget, Dialect, Failure};

use super::fault::{Fault, NETWORK_LIMITS};

/// These three stand for any code that comes with their status, as each service has its own.
pub const NOT_FOUND: &str = "404";
pub const FORBIDDEN: &str = "403";
pub const UNAUTHORIZED: &str = "401";

const LONGEST_PAUSE: Duration = Duration::from_mins(2);

/// A principal's buckets in a subscription: the name, the size, and how many requests come back each second.
const BUCKETS: [(&str, u32, u32); 3] = [("reads", 250, 25), ("writes", 200, 10), ("deletes", 200, 10)];

pub struct ResourceManager;

impl Dialect for ResourceManager {
    const CORRELATION_HEADER: &'static str = "x-ms-correlation-request-id";

    fn failure(&self, _: &HeaderMap, body: &[u8]) -> Option<Failure> {
        #[derive(Deserialize)]
        struct Body {
            error: Fault,
        }
        Some(serde_json::from_slice::<Body>(body).ok()?.error.into())
    }

    fn reconsider(&self, status: StatusCode, mut failure: Failure) -> Failure {
        let by_status = |error| Failure::new(status.as_str(), error);
        let is_permanent = failure.error.class() == ErrorClass::Permanent;
        match status {
            // A gateway's 404 does not mean that the resource is gone.
            StatusCode::NOT_FOUND if failure.code.is_some() => {
                by_status(failure.error.with_class(ErrorClass::Permanent))
            }
            StatusCode::UNAUTHORIZED => by_status(failure.error.with_class(ErrorClass::Input)),
            StatusCode::FORBIDDEN if failure.is("AuthorizationFailed") => by_status(failure.error.with_hint(
                "the login needs Contributor, and for the controllers' roles also User Access Administrator; \
                 with `azure.identity` no roles are made",
            )),
            // Network says `RetryableError` with this status for a lock.
            StatusCode::TOO_MANY_REQUESTS if is_permanent => {
                failure.error = failure.error.with_class(ErrorClass::Throttled);
                failure
            }
            _ if is_permanent && (status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT) => {
                failure.error.with_class(ErrorClass::Transient).into()
            }
            _ => failure,
        }
    }

    fn demanded_pause(&self, headers: &HeaderMap) -> Option<Duration> {
        retry_after(headers)
    }

    fn bucket(&self, method: &Method) -> &'static str {
        match *method {
            Method::GET => "reads",
            Method::DELETE => "deletes",
            _ => "writes",
        }
    }

    /// Each service has limits of its own, and Compute even for every machine.
    fn throttles_all(&self, failure: &Failure) -> bool {
        !["OperationNotAllowed", "ResourceRequestsThrottled"].iter().chain(&NETWORK_LIMITS).any(|code| failure.is(code))
    }

    fn budget(&self, headers: &HeaderMap) -> Option<Budget> {
        BUCKETS.into_iter().find_map(|(name, limit, per_second)| {
            let header = headers.get(format!("x-ms-ratelimit-remaining-subscription-{name}"))?;
            let remaining: u32 = header.to_str().ok()?.parse().ok()?;
            let full_in = Duration::from_secs(limit.saturating_sub(remaining).into()) / per_second;
            Some(Budget::new(limit, remaining, full_in))
        })
    }
}

/// Microsoft Entra ID, which gives tokens.
pub struct Entra;

impl Dialect for Entra {
    const CORRELATION_HEADER: &'static str = "x-ms-request-id";

    fn failure(&self, _: &HeaderMap, body: &[u8]) -> Option<Failure> {
        #[derive(Deserialize)]
        struct Body {
            error: String,
            error_description: String,
        }
        let Body { error, error_description } = serde_json::from_slice(body).ok()?;
        let may_pass = matches!(error.as_str(), "temporarily_unavailable" | "server_error");
        let class = if may_pass { ErrorClass::Transient } else { ErrorClass::Input };
        Some(Error::new(class, error_description.lines().next().unwrap_or(&error)).into())
    }

    /// With these statuses the credentials are not at fault, whatever the code.
    fn reconsider(&self, status: StatusCode, failure: Failure) -> Failure {
        match status {
            StatusCode::TOO_MANY_REQUESTS => failure.error.with_class(ErrorClass::Throttled).into(),
            _ if status.is_server_error() => failure.error.with_class(ErrorClass::Transient).into(),
            _ => failure,
        }
    }

    fn budget(&self, _: &HeaderMap) -> Option<Budget> {
        None
    }

    fn is_repeatable(&self, _: &Request) -> bool {
        true
    }
}

/// Blob storage, at a signed URL. Its bodies are left unread, as they can quote the signature.
pub struct Storage;

impl Dialect for Storage {
    const CORRELATION_HEADER: &'static str = "x-ms-request-id";

    fn failure(&self, headers: &HeaderMap, _: &[u8]) -> Option<Failure> {
        let code = headers.get("x-ms-error-code")?.to_str().ok()?;
        let may_pass = matches!(code, "ServerBusy" | "InternalError" | "OperationTimedOut");
        let class = if may_pass { ErrorClass::Transient } else { ErrorClass::Permanent };
        Some(Error::new(class, format!("Azure Storage says {code}")).into())
    }

    fn budget(&self, _: &HeaderMap) -> Option<Budget> {
        None
    }

    fn is_repeatable(&self, _: &Request) -> bool {
        true
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(status: u16, code: &str, detail: &str) -> Failure {
        let body = json!({"error": {"code": code, "message": "No.", "details": [{"code": detail, "message": null}]}});
        let failure = ResourceManager.failure(&HeaderMap::new(), body.to_string().as_bytes()).unwrap();
        ResourceManager.reconsider(StatusCode::from_u16(status).unwrap(), failure)
    }

    #[test]
    fn status_code_and_details_all_decide_the_class() {
        for (status, code, detail, class) in [
            (429, "RetryableError", "RetryableErrorDueToAnotherOperation", ErrorClass::Conflict),
            (429, "RetryableError", "RetryableErrorDueToTooManyCalls", ErrorClass::Throttled),
            (429, "OperationNotAllowed", "TooManyRequests", ErrorClass::Throttled),
            (409, "OperationNotAllowed", "", ErrorClass::Permanent),
            (409, "ResourceOperationFailure", "ZonalAllocationFailed", ErrorClass::OutOfCapacity),
            (400, "InUseSubnetCannotBeDeleted", "", ErrorClass::Transient),
            (400, "NicReservedForAnotherVm", "", ErrorClass::Conflict),
            (400, "RoleDefinitionDoesNotExist", "", ErrorClass::Conflict),
            (404, "RoleDefinitionDoesNotExist", "", ErrorClass::Permanent),
            (503, "NeverHeardOf", "", ErrorClass::Transient),
        ] {
            assert_eq!(judge(status, code, detail).error.class(), class, "{status} {code}");
        }
    }

    #[test]
    fn only_the_subscriptions_limit_holds_up_other_requests() {
        for (code, detail, holds_all) in [
            ("SubscriptionRequestsThrottled", "", true),
            ("OperationNotAllowed", "TooManyRequests", false),
            ("ResourceRequestsThrottled", "", false),
            ("TooManyRequests", "RetryableErrorDueTooHighReadDataSize", false),
        ] {
            assert_eq!(ResourceManager.throttles_all(&judge(429, code, detail)), holds_all, "{code}");
        }
    }

    #[test]
    fn only_azure_itself_can_say_that_something_is_gone() {
        assert!(judge(404, "RoleDefinitionDoesNotExist", "").is(NOT_FOUND));
        assert!(!ResourceManager.reconsider(StatusCode::NOT_FOUND, Error::permanent("a proxy").into()).is(NOT_FOUND));
    }
}
