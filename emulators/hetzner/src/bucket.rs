//! The project's rate limit: a bucket of 3600 requests that gains one a second.

use std::time::Duration;

use tokio::time::Instant;

pub const CAPACITY: u64 = 3600;
const REFILL: Duration = Duration::from_secs(1);

pub struct Bucket {
    full_at: Instant,
}

impl Bucket {
    pub fn holding(requests: u64) -> Self {
        Self { full_at: Instant::now() + Duration::from_secs(CAPACITY.saturating_sub(requests)) }
    }

    pub fn take(&mut self) -> bool {
        let allowed = self.remaining() > 0;
        if allowed {
            self.full_at = self.full_at.max(Instant::now()) + REFILL;
        }
        allowed
    }

    pub fn remaining(&self) -> u64 {
        Duration::from_secs(CAPACITY).saturating_sub(self.time_until_full()).as_secs()
    }

    pub fn time_until_full(&self) -> Duration {
        self.full_at.saturating_duration_since(Instant::now())
    }
}
