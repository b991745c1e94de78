//! Resource Manager's errors.

use serde_json::{Value, json};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: u16,
    pub code: String,
    pub message: String,
    /// The code of the cause, where the outer one does not tell it.
    pub detail: Option<&'static str>,
    pub retry_after: Option<u64>,
}

/// Returns an error with this status, code and message unless the condition holds.
macro_rules! require {
    ($condition:expr, $status:expr, $code:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::ApiError::new($status, $code, format!($($message)+)));
        }
    };
}
pub(crate) use require;

impl ApiError {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), detail: None, retry_after: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidParameter", message)
    }

    pub fn not_emulated(what: &str) -> Self {
        Self::new(400, "NotEmulated", format!("The sandbox does not emulate {what}."))
    }

    /// Network's word for a lock. It has the status of throttling, and no `Retry-After`.
    pub fn retryable(detail: &'static str) -> Self {
        Self { detail: Some(detail), ..Self::new(429, "RetryableError", "A retryable error occurred.") }
    }

    pub fn throttled(seconds: u64) -> Self {
        let message = format!("The request is being throttled. Please try again after '{seconds}' seconds.");
        Self { retry_after: Some(seconds), ..Self::new(429, "TooManyRequests", message) }
    }

    /// For an injected fault.
    pub fn outage(status: u16) -> Self {
        match status {
            429 => Self::throttled(1),
            503 => Self::new(status, "ServiceUnavailable", "The service is unavailable. Please try again later."),
            _ => Self::new(status, "InternalServerError", "Encountered internal server error."),
        }
    }

    pub fn to_json(&self) -> Value {
        let details: Vec<_> = self.detail.iter().map(|code| json!({"code": code, "message": self.message})).collect();
        json!({"code": self.code, "message": self.message, "details": details})
    }
}
