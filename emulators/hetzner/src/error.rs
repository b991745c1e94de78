//! The API's error envelope.

use std::fmt::{self, Display};

use serde_json::{Value, json};

use crate::call::Reply;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct ApiError {
    status: u16,
    code: &'static str,
    message: String,
    details: Value,
}

impl ApiError {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), details: Value::Null }
    }

    /// A 422 with a code that is particular to one operation.
    pub fn refused(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(422, code, message)
    }

    pub fn invalid(field: &str, problem: impl Display) -> Self {
        Self::refused("invalid_input", format!("invalid input in field '{field}': {problem}"))
            .with_details(json!({"fields": [{"name": field, "messages": [problem.to_string()]}]}))
    }

    pub fn not_found(kind: &str, id: impl Display) -> Self {
        Self::new(404, "not_found", format!("{kind} with ID '{id}' not found"))
    }

    pub fn not_unique(field: &str, message: impl Into<String>) -> Self {
        Self::new(409, "uniqueness_error", message).with_details(json!({"fields": [{"name": field}]}))
    }

    pub fn read_only() -> Self {
        Self::new(401, "token_readonly", "the token is only allowed to perform GET requests")
    }

    pub fn limit_exceeded(what: &str) -> Self {
        Self::new(403, "resource_limit_exceeded", format!("{} limit exceeded", what.replace('_', " ")))
            .with_details(json!({"limits": [{"name": format!("{what}_limit")}]}))
    }

    /// The error that the API gives with `status` when nothing about the request is wrong.
    pub fn outage(status: u16) -> Self {
        let (code, message) = match status {
            401 => ("unauthorized", "unable to authenticate"),
            403 => ("maintenance", "cannot perform operation due to maintenance"),
            409 => ("conflict", "the resource has changed during the request, please retry"),
            412 => ("resource_unavailable", "the requested resource is currently unavailable"),
            423 => ("locked", "there is already an action running for this resource"),
            429 => ("rate_limit_exceeded", "limit of 3600 requests per hour reached"),
            502 => ("bad_gateway", "the request could not be answered by the API backend, please retry"),
            503 => ("unavailable", "the service is currently not available"),
            504 => ("timeout", "the request could not be answered in time, please retry"),
            _ => ("server_error", "internal server error"),
        };
        Self::new(status, code, message)
    }

    pub fn with_details(self, details: Value) -> Self {
        Self { details, ..self }
    }
}

/// As Hetzner's Go client words it.
impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl From<ApiError> for Reply {
    fn from(ApiError { status, code, message, details }: ApiError) -> Self {
        Self { status, body: Some(json!({"error": {"code": code, "message": message, "details": details}})) }
    }
}

/// Refuses `field` with `problem` unless `valid`.
pub fn require(valid: bool, field: &str, problem: impl Display) -> Result<()> {
    if valid { Ok(()) } else { Err(ApiError::invalid(field, problem)) }
}
