//! What nearly every OCI resource has in common.

use std::ops::Deref;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Ocid, Service};
use crate::tags::Tags;

/// The fields that we read of one kind of resource, and where that kind is kept.
pub trait Entity: DeserializeOwned + Clone + Send + Sync + 'static {
    const SERVICE: Service = Service::Core;
    const COLLECTION: &'static str;
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<T> {
    pub id: Ocid,
    #[serde(default)]
    pub display_name: String,
    #[serde(default)]
    pub lifecycle_state: String,
    #[serde(default)]
    time_created: String,
    #[serde(flatten)]
    pub tags: Tags,
    #[serde(flatten)]
    details: T,
}

/// The services' many life cycle states, as far as they differ for us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Changing,
    Ready,
    Stopped,
    Failed,
    Going,
    Gone,
}

impl Life {
    pub fn is_alive(self) -> bool {
        !matches!(self, Self::Going | Self::Gone)
    }
}

impl<T> Record<T> {
    pub fn life(&self) -> Life {
        match self.lifecycle_state.as_str() {
            "PROVISIONING" | "CREATING" | "IMPORTING" | "UPDATING" | "STARTING" | "STOPPING" | "ATTACHING"
            | "REQUESTED" | "GETTING-HISTORY" => Life::Changing,
            "STOPPED" => Life::Stopped,
            "FAILED" | "DISABLED" => Life::Failed,
            "TERMINATING" | "DELETING" | "DETACHING" => Life::Going,
            "TERMINATED" | "DELETED" | "DETACHED" => Life::Gone,
            _ => Life::Ready,
        }
    }

    /// Such as "it is provisioning".
    pub fn status(&self) -> String {
        format!("it is {}", self.lifecycle_state.to_lowercase())
    }

    pub(super) fn age(&self, now: SystemTime) -> Option<Duration> {
        now.duration_since(OffsetDateTime::parse(&self.time_created, &Rfc3339).ok()?.into()).ok()
    }
}

impl<T> Deref for Record<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.details
    }
}
