//! How long things take, and how much the services put up with.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Most operations.
    pub operation_time: Duration,
    /// How many times as long it takes to write a machine or a scale set.
    pub machine_factor: u32,
    /// How many times as long it takes to write an image version.
    pub image_factor: u32,
    /// Until a new resource shows in lists.
    pub list_lag: Duration,
    /// Until a new identity or role can be assigned, and until an assignment has its effect.
    pub identity_lag: Duration,
    /// How long a network interface stays reserved for its deleted machine. Azure's is three minutes.
    pub nic_hold: Duration,
    pub token_life: Duration,
    pub page_size: usize,
    /// Starts a group's or a subscription's list of all resources with a page that is empty.
    pub empty_pages: bool,
    /// The seconds that an unfinished operation asks its client to wait.
    pub retry_after: Option<u32>,
    /// How many times faster than Azure's the request budgets fill again. `None` never throttles.
    pub refill_speed: Option<u32>,
}

impl Options {
    /// No waiting and no throttling. A reply still shows the first state, but the next request finds the last.
    pub const INSTANT: Self = Self {
        operation_time: Duration::ZERO,
        machine_factor: 2,
        image_factor: 4,
        list_lag: Duration::ZERO,
        identity_lag: Duration::ZERO,
        nic_hold: Duration::ZERO,
        token_life: Duration::from_secs(3599),
        page_size: 50,
        empty_pages: true,
        retry_after: None,
        refill_speed: None,
    };
}

impl Default for Options {
    fn default() -> Self {
        Self {
            operation_time: Duration::from_millis(150),
            identity_lag: Duration::from_millis(400),
            nic_hold: Duration::from_millis(400),
            refill_speed: Some(60),
            ..Self::INSTANT
        }
    }
}
