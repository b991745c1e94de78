//! One poller for every running action of a project's clusters.
//!
//! There is no background task: one waiter at a time polls for all, so nothing is polled while nobody
//! waits, and a waiter can be dropped at any time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use serde::Deserialize;
use talos_cloud_core::{Error, ErrorClass, Result};
use talos_cloud_http::Failure;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::dialect::ApiError;
use super::{Api, Id};

const IDS_PER_REQUEST: usize = 25;
/// The interval that polling can keep up, as a multiple of the shortest.
const STEADY_INTERVAL: u32 = 8;
/// The interval for a long action, while the burst lasts.
const SLOW_INTERVAL: u32 = 4;
/// How many rounds may come sooner than the steady interval allows.
const BURST: u32 = 25;
/// Of those, how many a long action leaves to the short ones that follow it.
const RESERVE: u32 = 7;
/// So many waiters add a round to that reserve. A round costs each of them little.
const WAITERS_PER_ROUND: usize = 4;
const MOST_ADDED_ROUNDS: u32 = 12;
/// The interval while a burst is paid back.
const LONGEST_INTERVAL: u32 = 16;
const LOW_BUDGET_STRETCH: u32 = 8;

#[derive(Clone, Deserialize)]
pub struct Action {
    id: Id,
    pub command: String,
    status: String,
    error: Option<ApiError>,
}

impl Action {
    fn is_running(&self) -> Result<bool, Failure> {
        match (self.status.as_str(), self.error.clone()) {
            ("success", _) => Ok(false),
            ("error", error) => {
                let unexplained = || Failure::new("", Error::permanent("no reason given"));
                let mut failure = error.map_or_else(unexplained, ApiError::into_failure);
                if failure.error.hint().is_none() {
                    failure.error = failure.error.with_hint("run the same command to try again");
                }
                failure.error = failure.error.context(format_args!("action {} ({}) failed", self.id, self.command));
                Err(failure)
            }
            _ => Ok(true),
        }
    }
}

pub struct Poller {
    shortest: Duration,
    waiters: Mutex<Vec<Waiter>>,
    /// When the rounds so far would have ended, had each taken the steady interval. Its holder polls.
    paid_until: tokio::sync::Mutex<Instant>,
}

struct Waiter {
    since: Instant,
    last_polled: Instant,
    running: Vec<Id>,
    outcome: oneshot::Sender<Result<(), Failure>>,
}

/// What one round learnt about each action that it asked for.
type News = HashMap<Id, Result<bool, Failure>>;

impl Poller {
    pub fn new(shortest: Duration) -> Self {
        Self { shortest, waiters: Mutex::default(), paid_until: Instant::now().into() }
    }

    pub async fn wait(&self, api: &Api, actions: Vec<Action>) -> Result<(), Failure> {
        let news = actions.iter().map(|action| (action.id, action.is_running())).collect();
        let running = still_running(&actions.iter().map(|action| action.id).collect::<Vec<_>>(), &news)?;
        if running.is_empty() {
            return Ok(());
        }
        let (sender, mut outcome) = oneshot::channel();
        let since = Instant::now();
        self.waiters().push(Waiter { since, last_polled: since, running, outcome: sender });
        loop {
            tokio::select! {
                biased;
                outcome = &mut outcome => return outcome.map_err(|_| Error::permanent("an action was lost track of"))?,
                () = self.poll_when_due(api) => {}
            }
        }
    }

    async fn poll_when_due(&self, api: &Api) {
        let mut paid_until = self.paid_until.lock().await;
        let steady = self.shortest.saturating_mul(STEADY_INTERVAL);
        let overdue = Instant::now() + self.shortest.saturating_mul(LONGEST_INTERVAL);
        let ids = loop {
            tokio::time::sleep(self.shortest).await;
            let interval = self.interval();
            let burst = if interval < self.slow() { BURST + self.added_rounds() } else { BURST - RESERVE };
            if paid_until.duration_since(Instant::now()) < steady.saturating_mul(burst) || Instant::now() >= overdue {
                let stretch = if api.transport.is_budget_low() { LOW_BUDGET_STRETCH } else { 1 };
                let ids = self.ids_to_poll(interval.saturating_mul(stretch));
                if !ids.is_empty() {
                    break ids;
                }
            }
        };
        // Several clusters may ask more often than one, but less often than each would alone.
        let clusters = u32::try_from(Arc::strong_count(&api.poller) - 1).unwrap_or(u32::MAX);
        // Waiters fall out of step, and a round that asks for some of them pays for that share.
        let [asked, all] = [ids.len(), self.waiters().len()].map(|count| count.div_ceil(IDS_PER_REQUEST));
        let share = steady.mul_f64(asked as f64 / all.max(asked) as f64);
        *paid_until = Instant::now().max(*paid_until) + share / clusters.max(1).isqrt();

        let mut news = poll_all(api, &ids).await;
        news.extend(poll_all(api, &self.successors(&news)).await);
        self.deliver(&news);
    }

    /// The actions that did not fit in a round, and follow one that has ended. They have often ended with it.
    fn successors(&self, news: &News) -> Vec<Id> {
        let has_ended = |id: &Id| matches!(news.get(id), Some(Ok(false)));
        let waiters = self.waiters();
        let advanced = waiters.iter().filter(|waiter| waiter.running.first().is_some_and(has_ended));
        advanced.flat_map(|waiter| &waiter.running).filter(|id| !news.contains_key(id)).copied().collect()
    }

    /// The first action of each waiter that is due, and as many others as fit in the same requests.
    fn ids_to_poll(&self, interval: Duration) -> Vec<Id> {
        let (mut waiters, now) = (self.waiters(), Instant::now());
        waiters.sort_by_key(|waiter| waiter.last_polled);
        let due = waiters.iter().take_while(|waiter| waiter.last_polled + interval <= now).count();
        let room = due.next_multiple_of(IDS_PER_REQUEST);
        waiters.iter_mut().take(room).for_each(|waiter| waiter.last_polled = now);

        let first = waiters.iter().flat_map(|waiter| waiter.running.first());
        let later = waiters.iter().flat_map(|waiter| waiter.running.iter().skip(1));
        let mut ids: Vec<Id> = first.chain(later).take(room).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The oldest action sets the pace. It will likely run on, and until it ends the others are in no hurry.
    fn interval(&self) -> Duration {
        let mut waiters = self.waiters();
        waiters.retain(|waiter| !waiter.outcome.is_closed());
        match waiters.iter().map(|waiter| waiter.last_polled - waiter.since).max() {
            Some(age) if age >= self.shortest => (age / 4).clamp(self.shortest.saturating_mul(2), self.slow()),
            _ => self.shortest,
        }
    }

    fn added_rounds(&self) -> u32 {
        u32::try_from(self.waiters().len() / WAITERS_PER_ROUND).unwrap_or(u32::MAX).min(MOST_ADDED_ROUNDS)
    }

    fn slow(&self) -> Duration {
        self.shortest.saturating_mul(SLOW_INTERVAL)
    }

    fn deliver(&self, news: &News) {
        let mut waiters = self.waiters();
        for waiter in std::mem::take(&mut *waiters) {
            match still_running(&waiter.running, news) {
                Ok(running) if !running.is_empty() => waiters.push(Waiter { running, ..waiter }),
                outcome => drop(waiter.outcome.send(outcome.map(drop))),
            }
        }
    }

    fn waiters(&self) -> MutexGuard<'_, Vec<Waiter>> {
        self.waiters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn poll_all(api: &Api, ids: &[Id]) -> News {
    let polls: Vec<_> = ids.chunks(IDS_PER_REQUEST).map(|batch| poll(api, batch)).collect();
    join_all(polls).await.into_iter().flatten().collect()
}

async fn poll(api: &Api, ids: &[Id]) -> News {
    let query: Vec<_> = ids.iter().map(|id| ("id", id)).collect();
    let (actions, unknown) = match api.send(api.request(Method::GET, "actions").query(&query)).await {
        Ok(reply) => (reply.into_actions(), Error::new(ErrorClass::Ambiguous, "Hetzner no longer lists the action")),
        Err(failure) if failure.is("not_found") => (Vec::new(), failure.error.with_class(ErrorClass::Ambiguous)),
        Err(failure) => (Vec::new(), failure.error),
    };
    let news_of = |id| match actions.iter().find(|action| action.id == id) {
        Some(action) => action.is_running(),
        None => Err(unknown.clone().into()),
    };
    ids.iter().map(|&id| (id, news_of(id))).collect()
}

fn still_running(ids: &[Id], news: &News) -> Result<Vec<Id>, Failure> {
    let mut running = Vec::new();
    for id in ids {
        if news.get(id).cloned().unwrap_or(Ok(true))? {
            running.push(*id);
        }
    }
    Ok(running)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_also_asks_for_what_follows_an_action_that_has_ended() {
        let (poller, now) = (Poller::new(Duration::ZERO), Instant::now());
        for running in [vec![1, 2, 3], vec![4, 5], vec![6, 7], vec![8, 9]] {
            poller.waiters().push(Waiter { since: now, last_polled: now, running, outcome: oneshot::channel().0 });
        }
        let news = News::from([(1, Ok(false)), (4, Ok(true)), (6, Ok(false)), (7, Ok(true))]);
        assert_eq!(poller.successors(&news), [2, 3]);
    }
}
