//! Reads replies, which have null for whatever is unset.

use serde::de::DeserializeOwned;
use serde_json::Value;
use talos_cloud_core::{Error, ErrorClass, Result};
use talos_cloud_http::Reply;

/// A successful reply.
pub struct Answer(pub(super) Reply);

impl Answer {
    pub fn header(&self, name: &str) -> Option<String> {
        self.0.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty()).map(str::to_owned)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.body).into_owned()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let body: &[u8] = if self.0.body.is_empty() { b"null" } else { &self.0.body };
        let unreadable = |_| Error::new(ErrorClass::Ambiguous, "OCI's reply is not JSON");
        typed(serde_json::from_slice(body).map_err(unreadable)?)
    }
}

pub(super) fn typed<T: DeserializeOwned>(mut value: Value) -> Result<T> {
    drop_nulls(&mut value);
    serde_json::from_value(value).map_err(|cause| {
        // Other messages quote a value, which may be user data.
        let cause = Some(cause.to_string()).filter(|cause| cause.starts_with("missing field"));
        let cause = cause.as_deref().unwrap_or("a field has another type");
        Error::new(ErrorClass::Ambiguous, format!("OCI's reply cannot be read: {cause}"))
    })
}

pub(super) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
