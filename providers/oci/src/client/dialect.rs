//! What Oracle's error codes mean.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap};
use reqwest::{Method, Request, StatusCode};
use serde::Deserialize;
use talos_cloud_core::{Error, ErrorClass, Result};
use talos_cloud_http::{Budget, Dialect, Failure};

use super::credentials::Credentials;
use super::signing::is_upload;

pub const RETRY_TOKEN: &str = "opc-retry-token";
const TOLERATED_SKEW: Duration = Duration::from_mins(5);
const FORBIDDEN: &str = "OCI gives one answer for what does not exist and what is forbidden: check the ids in the \
                         file, and the user's policies against docs/oci.md";
const OVER_LIMIT: &str = "a service limit is used up: delete something, or ask for more under Limits, Quotas and Usage";
const OVER_QUOTA: &str = "a compartment quota is used up: the tenancy's administrators set those, not Oracle";

pub struct OciDialect(pub Arc<Credentials>);

impl Dialect for OciDialect {
    const CORRELATION_HEADER: &'static str = "opc-request-id";

    fn sign(&self, request: &mut Request) -> Result<()> {
        self.0.sign(request)
    }

    fn is_repeatable(&self, request: &Request) -> bool {
        request.method().is_safe() || request.headers().contains_key(RETRY_TOKEN) || is_upload(request)
    }

    fn failure(&self, headers: &HeaderMap, body: &[u8]) -> Option<Failure> {
        let request_id = headers.get(Self::CORRELATION_HEADER).and_then(|id| id.to_str().ok());
        let mut failure = serde_json::from_slice::<ApiError>(body).ok()?.into_failure(request_id);
        if failure.is("NotAuthenticated") {
            let skew = date(headers).map(|date| date.elapsed().unwrap_or_else(|ahead| ahead.duration()));
            failure.error = failure.error.with_hint(match skew.filter(|skew| *skew > TOLERATED_SKEW) {
                Some(skew) => format!("this machine's clock is {} minutes off, and OCI allows 5", skew.as_secs() / 60),
                None => self.0.advice(),
            });
        }
        Some(failure)
    }

    fn reconsider(&self, status: StatusCode, failure: Failure) -> Failure {
        by_status(status, failure)
    }

    /// Launches can be throttled for minutes, while other machines must still be watched.
    fn bucket(&self, method: &Method) -> &'static str {
        if method.is_safe() { "reads" } else { "writes" }
    }

    fn budget(&self, _: &HeaderMap) -> Option<Budget> {
        None
    }
}

/// The error of a request or of a work request.
#[derive(Deserialize)]
pub struct ApiError {
    code: String,
    #[serde(default)]
    message: String,
}

impl ApiError {
    pub fn into_failure(self, request_id: Option<&str>) -> Failure {
        let (class, hint) = self.meaning();
        let request = request_id.map(|id| format!(", request {id}")).unwrap_or_default();
        let error = Error::new(class, format!("OCI says: {} ({}{request})", self.message, self.code));
        Failure::new(self.code, hint.into_iter().fold(error, Error::with_hint))
    }

    fn meaning(&self) -> (ErrorClass, Option<&'static str>) {
        use ErrorClass::{Conflict, Input, OutOfCapacity, Permanent, Throttled, Transient};
        let message = self.message.to_lowercase();
        match self.code.as_str() {
            // It comes as an internal error, which sending again does not mend.
            _ if message.contains("out of host capacity") || message.contains("out of capacity") => {
                (OutOfCapacity, None)
            }
            // A terminated instance's VNIC lets go of its address a little later.
            "InvalidParameter" if message.contains("ip address") && message.contains("already") => (Conflict, None),
            "NotAuthenticated" => (Input, None),
            "NotAuthorized" | "NotAuthorizedOrNotFound" | "RelatedResourceNotAuthorizedOrNotFound" => {
                (Permanent, Some(FORBIDDEN))
            }
            "LimitExceeded" => (Permanent, Some(OVER_LIMIT)),
            "QuotaExceeded" => (Permanent, Some(OVER_QUOTA)),
            "TooManyRequests" => (Throttled, Some("OCI throttles each user, so another client may be the cause")),
            "Conflict"
            | "IncorrectState"
            | "LockConflict"
            | "ExternalServerIncorrectState"
            | "NoEtagMatch"
            | "PreconditionFailed"
            | "BucketNotEmpty"
            | "ConcurrentObjectUpdate" => (Conflict, None),
            // Perhaps an earlier request made it, and perhaps it is forbidden, so the retries must be few.
            "NotAuthorizedOrResourceAlreadyExists" => (Transient, Some(FORBIDDEN)),
            // Such as the tag namespace, when two clusters make it at once. The next look finds it.
            code if code.ends_with("AlreadyExists") => (Transient, None),
            "InternalError"
            | "InternalServerError"
            | "ServiceUnavailable"
            | "ExternalServerTimeout"
            | "ExternalServerUnreachable"
            | "ExternalServerInvalidResponse" => {
                (Transient, Some("if this lasts, see https://ocistatus.oraclecloud.com"))
            }
            _ => (Permanent, None),
        }
    }
}

/// Each service has codes of its own beside the common ones, and Oracle's SDKs retry those by their status.
fn by_status(status: StatusCode, mut failure: Failure) -> Failure {
    let class = match (failure.error.class(), status.as_u16()) {
        (ErrorClass::Permanent, 429) => ErrorClass::Throttled,
        (ErrorClass::Permanent, 408 | 500 | 502..) => ErrorClass::Transient,
        (class, _) => class,
    };
    failure.error = failure.error.with_class(class);
    failure
}

/// The thing that the URL names does not exist, or may not be seen.
pub fn is_missing(failure: &Failure) -> bool {
    ["NotAuthorizedOrNotFound", "NotFound", "BucketNotFound", "ObjectNotFound", "NoSuchUpload"]
        .iter()
        .any(|code| failure.is(code))
}

/// The error of a list that the user may not read.
pub fn is_forbidden(error: &Error) -> bool {
    error.hint() == Some(FORBIDDEN)
}

pub fn is_over_limit(error: &Error) -> bool {
    matches!(error.hint(), Some(OVER_LIMIT | OVER_QUOTA))
}

/// What a write answers while something that it names has not reached the service yet.
pub fn may_be_unseen(failure: &Failure) -> bool {
    let message = failure.error.message().to_lowercase();
    let codes = ["RelatedResourceNotAuthorizedOrNotFound", "InsufficientServicePermissions", "ResourceDisabled"];
    let is_about_tags = ["invalid tags", "failed to validate tags"].iter().any(|words| message.contains(words));
    is_missing(failure) || codes.iter().any(|code| failure.is(code)) || failure.is("InvalidParameter") && is_about_tags
}

pub fn date(headers: &HeaderMap) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(DATE)?.to_str().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_that_only_one_service_has_is_classed_too() {
        for (status, code, message, class) in [
            (409, "TagNamespaceAlreadyExists", "", ErrorClass::Transient),
            (409, "BucketAlreadyExists", "", ErrorClass::Transient),
            (429, "SlowDown", "", ErrorClass::Throttled),
            (502, "BadGateway", "", ErrorClass::Transient),
            (501, "MethodNotImplemented", "", ErrorClass::Permanent),
            (400, "LimitExceeded", "", ErrorClass::Permanent),
            (500, "InternalError", "Out of host capacity.", ErrorClass::OutOfCapacity),
        ] {
            let failure = ApiError { code: code.to_owned(), message: message.to_owned() }.into_failure(None);
            assert_eq!(by_status(StatusCode::from_u16(status).unwrap(), failure).error.class(), class, "{code}");
        }
    }

    #[test]
    fn each_way_of_not_knowing_a_new_tag_or_right_is_doubted() {
        for (code, message, is_doubted) in [
            ("InvalidParameter", "Failed to validate tags: TagNamespace TalosCloud does not exists", true),
            ("InvalidParameter", "Invalid tags", true),
            ("RelatedResourceNotAuthorizedOrNotFound", "", true),
            ("InsufficientServicePermissions", "", true),
            ("ResourceDisabled", "", true),
            ("InvalidParameter", "Invalid shape", false),
        ] {
            let failure = ApiError { code: code.to_owned(), message: message.to_owned() }.into_failure(None);
            assert_eq!(may_be_unseen(&failure), is_doubted, "{code}: {message}");
        }
    }
}
