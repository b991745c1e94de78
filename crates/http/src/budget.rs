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

/// Lets requests through at once while the budget lasts, and then no faster than it refills.
pub(crate) struct Pacer {
    /// Bounds the harm that a wrong clock does to `full_in`.
    longest_gap: Duration,
    state: Mutex<State>,
}

struct State {
    budget: Option<Budget>,
    next_turn: Instant,
}

impl Pacer {
    pub fn new(longest_gap: Duration) -> Self {
        Self { longest_gap, state: Mutex::new(State { budget: None, next_turn: Instant::now() }) }
    }

    pub fn record(&self, budget: Budget) {
        self.state().budget = Some(budget);
    }

    pub fn is_low(&self) -> bool {
        self.state().budget.is_some_and(|budget| budget.remaining <= budget.limit / 10)
    }

    pub async fn wait_for_turn(&self) {
        if let Some(turn) = self.take_turn() {
            tokio::time::sleep_until(turn).await;
        }
    }

    fn take_turn(&self) -> Option<Instant> {
        let mut state = self.state();
        let budget = state.budget.as_mut()?;
        // The last few requests are left to the account's other clients, such as a cloud controller.
        if budget.remaining > budget.limit / 50 {
            budget.remaining -= 1;
            return None;
        }
        let gap = budget.refill().min(self.longest_gap);
        state.next_turn = state.next_turn.max(Instant::now()) + gap;
        Some(state.next_turn)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_for_ten_requests(remaining: u32, full_in: u64) -> Duration {
        let pacer = Pacer::new(Duration::from_secs(2));
        pacer.record(Budget { limit: 3600, remaining, full_in: Duration::from_secs(full_in) });
        let start = Instant::now();
        for _ in 0..10 {
            pacer.wait_for_turn().await;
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
