//! Runs a command again and again, killing it each time at a point that no run has reached, until one run ends.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use talos_cloud_sandbox::{Effect, Fault, RequestFault};
use talos_cloud_sdk::{Cluster, Event, StepState, Summary};
use tokio::sync::Notify;

use crate::Lab;

/// Where runs are killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kills {
    /// Every run goes to its end.
    Never,
    /// At the start and the end of each kind of step, on the first control plane and the first worker to have it.
    AtEachKindOfStep,
    /// At the start and the end of each step on each node.
    AtEachStep,
    /// With a write to the cloud or to Talos on its way, which never arrives.
    BeforeWrites,
    /// When such a write has taken effect, and its reply is on its way.
    AfterWrites,
}

#[derive(Default)]
struct Reached {
    points: Mutex<HashSet<String>>,
    /// The step that began last.
    step: Mutex<String>,
    news: Notify,
}

impl Kills {
    /// Returns the number of kills.
    pub(crate) async fn survive<F: Future<Output = talos_cloud_sdk::Result<Summary>>>(
        self,
        lab: &Lab,
        cluster: &Cluster,
        mut command: impl FnMut(Cluster) -> F,
    ) -> Result<usize> {
        let (reached, world) = (Arc::new(Reached::default()), lab.sandbox.world());
        let listener = reached.clone();
        let watched = cluster.clone().with_listener(move |event| listener.notice(&event, self));
        let (mut kills, mut nth) = (0, 1);
        loop {
            // Hundreds of runs in a few minutes would use up an hour's requests.
            lab.sandbox.fault(Fault::RateLimit { remaining: 3600 })?;
            match self {
                Self::BeforeWrites => world.arm(RequestFault { nth, ..RequestFault::new(Effect::HoldBefore) }),
                Self::AfterWrites => world.arm(RequestFault { nth, ..RequestFault::new(Effect::HoldAfter) }),
                _ => {}
            }
            let outcome = tokio::select! {
                biased;
                () = reached.news.notified() => None,
                write = world.held() => {
                    // A step with several writes starts again from its first, so a known write lets one more through.
                    let path: Vec<_> = write.path.split('/').filter(|part| !part.contains(char::is_numeric)).collect();
                    let point = format!("{} {} {path:?}", lock(&reached.step), write.method);
                    nth = if lock(&reached.points).insert(point) { 1 } else { nth + 1 };
                    None
                }
                outcome = command(watched.clone()) => Some(outcome),
            };
            world.clear_faults();
            match outcome {
                Some(outcome) => {
                    let context = || format!("after {kills} kills, in or after {}", lock(&reached.step));
                    return outcome.map(|_| kills).with_context(context);
                }
                None => kills += 1,
            }
        }
    }
}

impl Reached {
    fn notice(&self, event: &Event, kills: Kills) {
        let Event::Step { action, kind, name, state: state @ (StepState::Started | StepState::Done), .. } = event
        else {
            return;
        };
        let name = if kills == Kills::AtEachKindOfStep { name.trim_end_matches(char::is_numeric) } else { name };
        let point = format!("{action:?} {kind} {name} {state:?}");
        lock(&self.step).clone_from(&point);
        if matches!(kills, Kills::AtEachKindOfStep | Kills::AtEachStep) && lock(&self.points).insert(point) {
            self.news.notify_waiters();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
