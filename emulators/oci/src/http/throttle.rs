//! Rate limits. As in the real services, a refusal says neither the rate nor how long to wait.

use std::time::Duration;

use tokio::time::Instant;

use super::routes::Route;
use crate::Options;
use crate::error::{ApiError, Result};

const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Throttle {
    requests: Bucket,
    launches: Bucket,
}

#[derive(Default)]
struct Bucket {
    full_at: Option<Instant>,
}

impl Throttle {
    pub fn admit(&mut self, route: &Route, options: &Options) -> Result<()> {
        self.requests.take(options.requests_per_second)?;
        if route.is_launch() { self.launches.take(options.launches_per_second) } else { Ok(()) }
    }
}

impl Bucket {
    fn take(&mut self, per_second: Option<u32>) -> Result<()> {
        let Some(per_second) = per_second else { return Ok(()) };
        let now = Instant::now();
        let full_at = BURST.checked_div(per_second).map(|cost| self.full_at.map_or(now, |at| at.max(now)) + cost);
        self.full_at = Some(full_at.filter(|at| *at <= now + BURST).ok_or_else(|| ApiError::outage(429))?);
        Ok(())
    }
}
