//! The services' errors.

use std::fmt::Display;

use serde_json::json;

use crate::http::Reply;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct ApiError {
    status: u16,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub fn new(status: u16, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(400, "InvalidParameter", message)
    }

    pub fn missing(name: &str) -> Self {
        Self::new(400, "MissingParameter", format!("Missing required parameter {name}"))
    }

    pub fn limit_exceeded(limit: &str) -> Self {
        let advice = "Request a service limit increase from the service limits page in the console.";
        Self::new(400, "LimitExceeded", format!("The following service limits were exceeded: {limit}. {advice}"))
    }

    /// Missing, forbidden and not yet visible all look like this.
    pub fn not_found() -> Self {
        Self::new(404, "NotAuthorizedOrNotFound", "Authorization failed or requested resource not found.")
    }

    /// Passes with time.
    pub fn incorrect_state(message: impl Display) -> Self {
        Self::new(409, "IncorrectState", message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(409, "Conflict", message)
    }

    pub fn already_exists(name: &str) -> Self {
        Self::new(409, "NotAuthorizedOrResourceAlreadyExists", format!("'{name}' already exists"))
    }

    /// The error that a service gives with `status` when nothing about the request is wrong.
    pub fn outage(status: u16) -> Self {
        let (code, message) = match status {
            401 => (
                "NotAuthenticated",
                "The required information to complete authentication was not provided or was incorrect.",
            ),
            404 => return Self::not_found(),
            409 => ("IncorrectState", "The requested state for the resource conflicts with its current state."),
            429 => ("TooManyRequests", "Too many requests for the user"),
            503 => ("ServiceUnavailable", "The service is currently unavailable."),
            _ => ("InternalServerError", "An internal server error occurred."),
        };
        Self::new(status, code, message)
    }
}

impl From<ApiError> for Reply {
    fn from(ApiError { status, code, message }: ApiError) -> Self {
        Self::json(json!({"code": code, "message": message})).status(status)
    }
}

/// Refuses a parameter with `message` unless `valid`.
pub fn require(valid: bool, message: impl Display) -> Result<()> {
    if valid { Ok(()) } else { Err(ApiError::invalid(message)) }
}
