//! What Hetzner's error codes and rate-limit headers mean.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;
use talos_cloud_core::{Error, ErrorClass};
use talos_cloud_http::{Budget, Dialect, Failure};

pub struct HetznerDialect;

impl Dialect for HetznerDialect {
    const CORRELATION_HEADER: &'static str = "x-correlation-id";

    fn failure(&self, _: &HeaderMap, body: &[u8]) -> Option<Failure> {
        #[derive(Deserialize)]
        struct Envelope {
            error: ApiError,
        }
        serde_json::from_slice::<Envelope>(body).ok().map(|envelope| envelope.error.into_failure())
    }

    fn budget(&self, headers: &HeaderMap) -> Option<Budget> {
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<u32>().ok();
        let full_at = Duration::from_secs(number("ratelimit-reset")?.into());
        Some(Budget::new(
            number("ratelimit-limit")?,
            number("ratelimit-remaining")?,
            full_at.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?),
        ))
    }
}

/// The error of a request or of an action.
#[derive(Clone, Deserialize)]
pub struct ApiError {
    code: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    details: Value,
}

impl ApiError {
    pub fn into_failure(self) -> Failure {
        let (class, hint) = meaning(&self.code);
        let error = Error::new(class, format!("Hetzner says: {}{} ({})", self.message, self.particulars(), self.code));
        Failure::new(self.code, hint.into_iter().fold(error, Error::with_hint))
    }

    /// The fields or limits at fault.
    fn particulars(&self) -> String {
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let describe = |item: Value| {
            let words = std::iter::once(item["name"].clone()).chain(items(&item["messages"]));
            format!("; {}", words.filter_map(|word| word.as_str().map(str::to_owned)).collect::<Vec<_>>().join(": "))
        };
        ["fields", "limits"].into_iter().flat_map(|key| items(&self.details[key])).map(describe).collect()
    }
}

fn meaning(code: &str) -> (ErrorClass, Option<&'static str>) {
    use ErrorClass::{Conflict, Input, OutOfCapacity, Permanent, Refused, Throttled, Transient};
    match code {
        "unauthorized" => (Input, Some(super::token::HINT)),
        "token_readonly" => (Input, Some("this token can only read: set HCLOUD_TOKEN to a Read & Write token")),
        "forbidden" => (Permanent, Some("check that HCLOUD_TOKEN is a Read & Write token")),
        "rate_limit_exceeded" => (
            Throttled,
            Some("the project's rate limit is spent, perhaps by another client; it regains a request each second"),
        ),
        "resource_limit_exceeded" => (
            Permanent,
            Some(
                "the account's quota is used up: delete something, or ask for more under Limits in the Hetzner Console",
            ),
        ),
        "resource_unavailable" | "placement_error" | "no_space_left_in_location" => {
            (OutOfCapacity, Some("Hetzner is out of stock there: try again later, or choose another type or location"))
        }
        "conflict" | "locked" | "uniqueness_error" | "resource_in_use" | "must_be_unassigned" => (Conflict, None),
        // An earlier request, whose reply we never saw, has done this already.
        "server_already_attached"
        | "load_balancer_already_attached"
        | "firewall_already_applied"
        | "target_already_defined"
        | "source_port_already_used" => (Conflict, None),
        // A subnet or an attachment takes a moment to be known everywhere.
        "no_subnet_available" | "resolve_cloud_private_targets_error" => (Conflict, None),
        "server_error" | "service_error" | "bad_gateway" | "unavailable" | "timeout" | "maintenance" => {
            (Transient, Some("if this lasts, see https://status.hetzner.com"))
        }
        // Now and then an action fails so, such as a first start, and the same one succeeds a moment later.
        "unknown_error" => (Transient, None),
        // A deleted server lets go of its addresses only at the end of an action that we may not have seen.
        "primary_ip_assigned" => (Transient, Some("if another server has taken the address, unassign it there")),
        "ip_not_available" => {
            (Permanent, Some("another member of the network has the address; the next `up` gives a server a free one"))
        }
        "protected" => (Refused, Some("lift its protection in the Hetzner Console, then run the same command")),
        "resource_locked" => (Permanent, Some("Hetzner has locked it, and only their support can unlock it")),
        "deprecated_api_endpoint" => (Permanent, Some("upgrade talos-cloud")),
        _ => (Permanent, None),
    }
}
