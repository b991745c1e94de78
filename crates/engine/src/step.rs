//! One resource's way to its spec, or out of the cloud. No write is repeated without looking first.

use backon::{BackoffBuilder, ExponentialBuilder};
use talos_cloud_core::{
    Action, Diff, Erased, Error, ErrorClass, Events, Found, Kind, Lifetime, Pace, Progress, Result,
};

use crate::Engine;

/// More writes than this for one resource mean that the cloud does not keep what we send.
const MAX_WRITES: usize = 12;
/// A cloud that keeps failing is not hammered until the deadline. Waiting for a lock or the rate limit is different.
const MAX_FAILURES: usize = 8;

impl Engine {
    pub(crate) async fn converge(
        &self,
        kind: &dyn Kind,
        name: &str,
        spec: &Erased,
        state: Option<Erased>,
    ) -> Result<Erased> {
        let action = match &state {
            Some(state) if matches!(kind.diff_erased(spec, state)?, Diff::Same) => return Ok(state.clone()),
            Some(_) => Action::Update,
            None => Action::Create,
        };
        let progress = self.events.start(action, kind.name(), name);
        let outcome = match self.cache_of(kind) {
            Some(cache) => self.write_in_turn(cache, (kind, name), spec, state, &progress).await,
            None => self.in_time(kind, &progress, self.write(kind, name, spec, state, &progress)).await,
        };
        progress.finish(outcome)
    }

    pub(crate) async fn write(
        &self,
        kind: &dyn Kind,
        name: &str,
        spec: &Erased,
        mut state: Option<Erased>,
        progress: &Progress,
    ) -> Result<Erased> {
        let is_inherited = state.is_some() && kind.lifetime() == Lifetime::Data;
        let mut retries = self.retries(kind, name, progress);
        let mut writes = 0;
        loop {
            let written = match &state {
                None => kind.create_erased(name, spec, progress).await,
                Some(current) => match kind.diff_erased(spec, current)? {
                    Diff::Same => return Ok(current.clone()),
                    Diff::Refuse(error) => return Err(error),
                    Diff::Update(what) if writes >= MAX_WRITES => {
                        return Err(Error::permanent(format!("still differs after {writes} updates: {what}")));
                    }
                    Diff::Update(_) => kind.update_erased(spec, current, progress).await,
                },
            };
            writes += usize::from(written.is_ok());
            state = match written {
                Ok(state) => Some(state),
                Err(error) => match retries.look_after(error).await? {
                    Some(found) if !self.owns(kind, &found) && !is_inherited => return Err(name_taken()),
                    found => found.map(|found| found.state),
                },
            };
        }
    }

    /// Bounds a part of a step, and leaves the step open.
    pub(crate) async fn in_time<T>(
        &self,
        kind: &dyn Kind,
        progress: &Progress,
        part: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let pace = self.pace_of(kind);
        tokio::time::timeout(pace.deadline, part).await.unwrap_or_else(|_| Err(pace.timed_out(progress)))
    }

    pub(crate) async fn delete(&self, kind: &dyn Kind, found: &Found<Erased>) -> Result<()> {
        if let Some(cache) = self.cache_of(kind) {
            cache.note_deletion(kind, &found.name);
        }
        let progress = self.events.start(Action::Delete, kind.name(), &found.name);
        let steps = async {
            let mut retries = self.retries(kind, &found.name, &progress);
            let mut state = found.state.clone();
            while let Err(error) = kind.delete_erased(&state, &progress).await {
                match retries.look_after(error).await? {
                    Some(again) if again.owner == found.owner && kind.needed_by_erased(&again.state).is_none() => {
                        state = again.state;
                    }
                    _ => break,
                }
            }
            Ok(())
        };
        self.pace_of(kind).within(&progress, steps).await
    }

    /// Most kinds have nothing to claim, so it is no step of its own.
    pub(crate) async fn claim(&self, kind: &dyn Kind, found: &Found<Erased>) -> Result<()> {
        let unseen = Events::default().start(Action::Update, kind.name(), &found.name);
        let steps = async {
            let mut retries = self.retries(kind, &found.name, &unseen);
            let mut state = found.state.clone();
            while let Err(error) = kind.claim_erased(&state).await {
                match retries.look_after(error).await? {
                    Some(again) if again.owner == found.owner => state = again.state,
                    _ => break,
                }
            }
            Ok(())
        };
        self.pace_of(kind).within(&unseen, steps).await
    }

    fn pace_of(&self, kind: &dyn Kind) -> Pace {
        let mut pace = self.pace;
        pace.deadline *= kind.patience();
        pace
    }

    fn retries<'a>(&self, kind: &'a dyn Kind, name: &'a str, progress: &'a Progress) -> Retries<'a> {
        let pauses = ExponentialBuilder::new().with_min_delay(self.pace.poll).with_max_delay(self.pace.poll * 40);
        Retries { kind, name, progress, pauses: pauses.with_jitter().without_max_times().build(), failures: 0 }
    }
}

struct Retries<'a> {
    kind: &'a dyn Kind,
    name: &'a str,
    progress: &'a Progress,
    pauses: backon::ExponentialBackoff,
    failures: usize,
}

impl Retries<'_> {
    /// Pauses and looks the resource up, or gives up with the error.
    async fn look_after(&mut self, mut error: Error) -> Result<Option<Found<Erased>>> {
        loop {
            self.failures += usize::from(matches!(error.class(), ErrorClass::Transient | ErrorClass::Ambiguous));
            if !error.class().may_pass() || self.failures > MAX_FAILURES {
                return Err(error);
            }
            self.progress.note(format!("trying again: {}", error.message()));
            tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
            match self.kind.find_erased(self.name).await {
                Ok(found) => return Ok(found),
                Err(next) => error = next,
            }
        }
    }
}

fn name_taken() -> Error {
    Error::refused("the name is taken by something that this cluster did not make")
        .with_hint("rename or delete that one, or give the cluster another name")
}
