//! How long things take, and how much the services put up with.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Most changes of state. Making a load balancer takes twice as long.
    pub operation_time: Duration,
    /// How many times as long it takes to launch an instance.
    pub machine_factor: u32,
    /// How many times as long an import takes.
    pub image_factor: u32,
    /// Until a new resource stops being a 404 when it is named by its id.
    pub read_lag: Duration,
    /// Until a new resource shows in lists.
    pub list_lag: Duration,
    /// Until other services know a new tag, dynamic group or policy.
    pub identity_lag: Duration,
    /// The longest page, whatever `limit` asks for.
    pub page_size: usize,
    /// One second's worth may come at once. `None` never throttles.
    pub requests_per_second: Option<u32>,
    pub launches_per_second: Option<u32>,
}

impl Options {
    /// No waiting and no throttling. A reply still shows the first state, but the next request finds the last.
    pub const INSTANT: Self = Self {
        operation_time: Duration::ZERO,
        machine_factor: 2,
        image_factor: 4,
        read_lag: Duration::ZERO,
        list_lag: Duration::ZERO,
        identity_lag: Duration::ZERO,
        page_size: 50,
        requests_per_second: None,
        launches_per_second: None,
    };
}

impl Default for Options {
    fn default() -> Self {
        Self {
            operation_time: Duration::from_millis(200),
            read_lag: Duration::from_millis(100),
            identity_lag: Duration::from_millis(800),
            requests_per_second: Some(500),
            launches_per_second: Some(25),
            ..Self::INSTANT
        }
    }
}
