//! How long the planner's waits and refusals, and failing steps, are borne.

use talos_cloud_core::{Action, Error, ErrorClass, Events, NodeName, Pace, Progress, Result};
use tokio::time::Instant;

use crate::nodes::planner::Reason;
use crate::wait::Pauses;

/// In units of `pace.answer`: how long a refusal, or a node's silence, must last to be more than a blip.
const GRACE: u32 = 12;
/// In the same units: how often a wait observes the cloud, where a machine may have changed behind our back.
const CLOUD_INTERVAL: u32 = 6;

pub(super) struct Patience {
    pace: Pace,
    events: Events,
    /// A machine that the run has switched on or reconnected gets the whole deadline to come back.
    expects_recovery: bool,
    last_progress: Instant,
    last_observed: Instant,
    /// Since when the planner has had nothing to hope for.
    hopeless_since: Option<Instant>,
    pauses: Pauses,
    waiting: Option<(Option<NodeName>, Progress)>,
}

pub(super) enum Waited {
    Briefly,
    /// For long enough to observe the cloud again.
    AWhile,
    Enough(Error),
}

impl Patience {
    pub fn new(pace: Pace, events: Events, expects_recovery: bool) -> Self {
        let (last_progress, last_observed, pauses) = (Instant::now(), Instant::now(), Pauses::new(pace));
        Self {
            pace,
            events,
            expects_recovery,
            last_progress,
            last_observed,
            hopeless_since: None,
            pauses,
            waiting: None,
        }
    }

    pub fn note_progress(&mut self) {
        (self.last_progress, self.last_observed) = (Instant::now(), Instant::now());
        (self.hopeless_since, self.pauses) = (None, Pauses::new(self.pace));
    }

    pub fn end_wait(&mut self) {
        self.waiting.take().into_iter().for_each(|(_, progress)| progress.done(""));
    }

    pub async fn wait(&mut self, reason: &Reason, is_refusal: bool) -> Waited {
        let (node, note) = match reason {
            Reason::Unwell(node, cause) | Reason::Down(node, cause) => (Some(node.clone()), cause.clone()),
            other => (None, other.to_string()),
        };
        if self.waiting.as_ref().is_some_and(|(awaited, _)| *awaited != node) {
            self.end_wait();
        }
        let start = || match &node {
            Some(node) => self.events.start(Action::Wait, "node", node),
            None => self.events.start(Action::Wait, "cluster", "health"),
        };
        let (_, progress) = self.waiting.take().unwrap_or_else(|| (None, start()));
        progress.note(note);

        let is_hopeless = is_refusal || matches!(reason, Reason::Down(..));
        self.hopeless_since = self.hopeless_since.or(Some(Instant::now())).filter(|_| is_hopeless);
        let is_past_grace = self.hopeless_since.is_some_and(|since| since.elapsed() > self.pace.answer * GRACE);
        if self.last_progress.elapsed() > self.pace.deadline || is_past_grace && !self.expects_recovery {
            let error = if is_hopeless { reason.to_error() } else { self.pace.timed_out(&progress) };
            let named = progress.finish::<()>(Err(error.clone())).err().filter(|_| !is_hopeless);
            return Waited::Enough(named.unwrap_or(error));
        }
        self.waiting = Some((node, progress));
        self.pauses.sleep().await;
        if self.last_observed.elapsed() < self.pace.answer * CLOUD_INTERVAL {
            return Waited::Briefly;
        }
        self.last_observed = Instant::now();
        Waited::AWhile
    }

    /// Pauses before the next look, unless steps have failed for as long as one may take.
    pub async fn after_failure(&mut self, error: Error) -> Result<()> {
        if self.last_progress.elapsed() > self.pace.deadline {
            return Err(error.with_class(ErrorClass::TimedOut).with_hint("run the same command to carry on from here"));
        }
        self.pauses.sleep().await;
        Ok(())
    }
}
