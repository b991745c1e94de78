//! Token buckets: the subscription's, Network's, and Compute's for lists and for each machine, scale set and operation.

use std::collections::BTreeMap;

use axum::http::Method;
use tokio::time::Instant;

use super::Call;
use crate::error::{ApiError, Result};
use crate::id::Id;

#[derive(Default)]
pub struct Throttle {
    /// What each held, and when.
    buckets: BTreeMap<(Id, &'static str), (f64, Instant)>,
}

#[derive(Clone, Copy)]
pub struct Budget {
    pub size: f64,
    pub per_minute: f64,
}

/// A subscription's budget for writes.
pub const WRITES: Budget = Budget { size: 200., per_minute: 600. };

impl Throttle {
    /// Gives the header that says how many requests of this class are left.
    pub fn admit(&mut self, call: &Call, speed: u32) -> Result<(&'static str, u32)> {
        let budget = |size, per_minute: f64| Budget { size, per_minute: per_minute * f64::from(speed.max(1)) };
        let (class, of_subscription, of_machine) = match call.method {
            Method::GET | Method::HEAD => {
                ("x-ms-ratelimit-remaining-subscription-reads", budget(250., 1500.), budget(36., 12.))
            }
            Method::DELETE => ("x-ms-ratelimit-remaining-subscription-deletes", budget(200., 600.), budget(12., 4.)),
            _ => (
                "x-ms-ratelimit-remaining-subscription-writes",
                budget(WRITES.size, WRITES.per_minute),
                budget(12., 4.),
            ),
        };
        let left = self.take(call.path.subscription(), class, of_subscription)?;
        let shape = call.path.shape();
        if shape.starts_with("microsoft.network/") {
            let (class, own) = match call.method.is_safe() {
                true => ("network reads", budget(10_000., 2000.)),
                false => ("network writes", budget(1000., 200.)),
            };
            let as_network = |error: ApiError| ApiError {
                retry_after: error.retry_after,
                ..ApiError::retryable("RetryableErrorDueToTooManyCalls")
            };
            self.take(call.path.subscription(), class, own).map_err(as_network)?;
        }
        let as_compute =
            |error| ApiError { code: "OperationNotAllowed".into(), detail: Some("TooManyRequests"), ..error };
        if shape == "microsoft.compute/virtualmachines" && !call.path.is_resource() {
            self.take(call.path.subscription(), "lists of machines", budget(900., 300.)).map_err(as_compute)?;
        }
        let own = match shape.as_str() {
            "microsoft.compute/virtualmachines" | "microsoft.compute/virtualmachinescalesets" => Some(of_machine),
            "microsoft.compute/locations/operations" => Some(budget(45., 15.)),
            _ => None,
        };
        if let Some(own) = own.filter(|_| call.path.is_resource()) {
            self.take(call.path.clone(), class, own).map_err(as_compute)?;
        }
        Ok((class, left))
    }

    fn take(&mut self, owner: Id, class: &'static str, Budget { size, per_minute }: Budget) -> Result<u32> {
        let (tokens, since) = self.buckets.entry((owner, class)).or_insert((size, Instant::now()));
        let elapsed = std::mem::replace(since, Instant::now()).elapsed();
        *tokens = size.min(*tokens + elapsed.as_secs_f64() * per_minute / 60.);
        if *tokens < 1. {
            return Err(ApiError::throttled(((1. - *tokens) * 60. / per_minute).ceil() as u64));
        }
        *tokens -= 1.;
        Ok(*tokens as u32)
    }
}
