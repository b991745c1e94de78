use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A rate limit as a reply reports it: a bucket of requests that refills steadily.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Budget {
    /// How many requests the bucket holds.
    pub limit: u32,
    /// How many are left.
    pub remaining: u32,
    /// How long it takes to fill, with no further request.
    pub full_in: Duration,
}

impl Budget {
    /// `remaining` requests of `limit` are left.
    pub fn new(limit: u32, remaining: u32, full_in: Duration) -> Self {
        Self { limit, remaining, full_in }
    }

    /// The time in which the bucket gains one request.
    fn refill(&self) -> Duration {
        self.full_in / self.limit.saturating_sub(self.remaining).max(1)
    }
}

/// Lets an account's requests through at once while the budget lasts, and then in order, no faster than it refills.
#[derive(Default)]
pub(crate) struct Pacer {
    state: Mutex<State>,
    queue: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    budget: Option<Budget>,
    under_way: u32,
    held_until: Option<Instant>,
}

/// A request that is under way.
pub(crate) struct Turn<'a>(&'a Pacer);

impl Pacer {
    pub fn is_low(&self) -> bool {
        self.state().budget.is_some_and(|budget| budget.remaining <= budget.limit / 10)
    }

    /// Lets nothing through for that long.
    pub fn hold(&self, pause: Duration) {
        let mut state = self.state();
        state.held_until = state.held_until.max(Some(Instant::now() + pause));
    }

    /// `longest_gap` bounds the harm that a wrong clock does to `full_in`.
    pub async fn wait_for_turn(&self, longest_gap: Duration) -> Turn<'_> {
        let _front = self.queue.lock().await;
        while let Some(end) = self.end_of_hold() {
            tokio::time::sleep_until(end).await;
        }
        if let Some(gap) = self.spend() {
            tokio::time::sleep(gap.min(longest_gap)).await;
        }
        self.state().under_way += 1;
        Turn(self)
    }

    fn end_of_hold(&self) -> Option<Instant> {
        self.state().held_until.filter(|end| *end > Instant::now())
    }

    /// Takes a request from the budget, or says how long it takes to gain one.
    fn spend(&self) -> Option<Duration> {
        let mut state = self.state();
        let budget = state.budget.as_mut()?;
        // The last few requests are left to the account's other clients, such as a cloud controller.
        if budget.remaining <= budget.limit / 50 {
            return Some(budget.refill());
        }
        budget.remaining -= 1;
        None
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    /// The reply may not have counted the other requests that are under way.
    pub fn record(&self, budget: Budget) {
        let mut state = self.0.state();
        let others = budget.remaining.min(state.under_way - 1);
        let full_in = budget.full_in.saturating_add(budget.refill().saturating_mul(others));
        state.budget = Some(Budget { remaining: budget.remaining - others, full_in, ..budget });
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state().under_way -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_for_ten_requests(remaining: u32, full_in: u64) -> Duration {
        let (pacer, longest_gap) = (Pacer::default(), Duration::from_secs(2));
        let budget = Budget { limit: 3600, remaining, full_in: Duration::from_secs(full_in) };
        pacer.wait_for_turn(longest_gap).await.record(budget);
        let start = Instant::now();
        for _ in 0..10 {
            pacer.wait_for_turn(longest_gap).await;
        }
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn requests_do_not_wait_while_the_budget_lasts() {
        assert_eq!(time_for_ten_requests(3000, 600).await, Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn an_empty_budget_is_spent_as_it_refills_and_not_after_the_hour() {
        assert_eq!(time_for_ten_requests(0, 3600).await, Duration::from_secs(10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_wrong_clock_cannot_stall_requests() {
        assert_eq!(time_for_ten_requests(0, 400 * 86_400).await, Duration::from_secs(20));
    }
}
