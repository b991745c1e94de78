//! The lock in a bucket: an object that its holder keeps rewriting, each time over the version that it wrote last.
//!
//! No two clocks are compared. A rival takes the lock once it has itself seen one version last a whole lease. The
//! holder stops once most of a lease has passed since it sent the last write that succeeded.

mod keeper;

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use talos_cloud_core::{Environment, Error, Events, Result};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::keeper::Keeper;
use crate::Location;
use crate::bucket::{Bucket, Object, Remote, Slot};
use crate::document::{Versioned, too_new};
use crate::holder::Holder;

const FORMAT: u32 = 1;
const LENGTH_VARIABLE: &str = "TALOS_CLOUD_STATE_LEASE";
const DEFAULT_SECONDS: u64 = 60;
const LONGEST_SECONDS: u64 = 600;

pub(crate) fn length(environment: &Environment) -> Result<Duration> {
    let parse = |text: &str| text.parse().ok().or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs()));
    let seconds = environment.get(LENGTH_VARIABLE).map_or(Some(DEFAULT_SECONDS), parse);
    let length = seconds.filter(|seconds| (1..=LONGEST_SECONDS).contains(seconds)).map(Duration::from_secs);
    length.ok_or_else(|| Error::input(format!("{LENGTH_VARIABLE} is not a time from 1s to 10m")))
}

/// The lock's content.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    format: u32,
    /// `None` once it is released.
    holder: Option<Holder>,
    lease_seconds: u64,
    /// It is released, and no write of the state can still arrive.
    settled: bool,
    /// Tells one tenure from all others. With `serial`, it gives each write an ETag of its own.
    token: String,
    serial: u64,
}

impl Record {
    /// What cannot be read counts as held, so it is waited for and then replaced. A later format may have other rules.
    fn of(object: &Object, remote: &Remote, location: &Location) -> Result<Self> {
        match serde_json::from_slice(&object.bytes) {
            Ok(Versioned { format }) if format > FORMAT => {
                Err(too_new(format!("the lock {location} has format {format}, and this version reads format {FORMAT}")))
            }
            _ => Ok(serde_json::from_slice(&object.bytes).unwrap_or_else(|_| Self::new(Holder::default(), remote))),
        }
    }

    fn new(holder: Holder, remote: &Remote) -> Self {
        let token = format!("{:032x}", rand::random::<u128>());
        Self {
            format: FORMAT,
            holder: Some(holder),
            lease_seconds: remote.lease.as_secs(),
            settled: false,
            token,
            serial: 0,
        }
    }

    fn length(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.min(LONGEST_SECONDS))
    }
}

/// A time by both of this machine's clocks: one stops while it sleeps, and the other can be set back.
#[derive(Clone, Copy)]
struct Deadline(Instant, SystemTime);

impl Deadline {
    fn after(time: Duration) -> Self {
        Self(Instant::now() + time, SystemTime::now() + time)
    }

    fn remaining(self) -> Option<Duration> {
        Some(self.0.checked_duration_since(Instant::now())?.min(self.1.duration_since(SystemTime::now()).ok()?))
    }
}

/// What a lease and its keeper share.
struct Tenure {
    key: String,
    location: Location,
    token: String,
    /// Until when the lock is surely ours, or how it was lost.
    term: watch::Sender<Result<Deadline>>,
    is_settled: AtomicBool,
}

impl Tenure {
    fn remaining(&self) -> Result<Duration> {
        self.term.borrow().clone()?.remaining().ok_or_else(|| self.lost("it could not be renewed in time"))
    }

    fn lost(&self, how: &str) -> Error {
        Error::refused(format!("this run has lost the lock {}: {how}", self.location))
            .with_hint("it has stopped, since another may be at work. Run the same command again")
    }

    /// Fails unless the lock's content is of this tenure.
    fn recognise(&self, found: Option<Object>) -> Result<()> {
        match found.and_then(|object| serde_json::from_slice::<Record>(&object.bytes).ok()) {
            Some(record) if record.token == self.token => Ok(()),
            Some(record) => Err(self.lost(&format!("{} has taken it", record.holder.unwrap_or_default()))),
            None => Err(self.lost("it was removed or overwritten")),
        }
    }
}

/// A lock that is ours. A task renews it, and releases it once this is dropped.
pub(crate) struct Lease {
    tenure: Arc<Tenure>,
    stop: DropGuard,
    keeper: JoinHandle<()>,
}

impl Lease {
    /// Waits while the holder shows no sign of life, and is refused at the first one.
    pub async fn take(remote: &Remote, key: String, events: &Events) -> Result<Self> {
        let (bucket, location) = (remote.bucket()?, remote.location().join(&key));
        bucket.check_conditions().await?;
        let mut watched: Option<(Option<Object>, Instant)> = None;
        loop {
            let found = bucket.read(&key).await?;
            let record = found.as_ref().map(|object| Record::of(object, remote, &location)).transpose()?;
            if let Some((record, holder)) = record.as_ref().and_then(|it| Some((it, it.holder.as_ref()?))) {
                let (first, since) = watched.get_or_insert_with(|| {
                    let wait = format!("waiting up to {} s to see if it is alive", record.length().as_secs());
                    events.warn(format!("{holder} holds the lock {location}; {wait}"));
                    (found.clone(), Instant::now())
                });
                if *first != found {
                    return Err(Error::refused(format!("{holder} holds the lock {location}"))
                        .with_hint("it is alive: wait for it to end, and run the same command again"));
                }
                if let Some(left) = record.length().checked_sub(since.elapsed()) {
                    tokio::time::sleep(left.min(remote.environment.pace.poll)).await;
                    continue;
                }
                events.warn(format!("taking over the lock {location}, which was not renewed"));
            }
            let is_settled = record.is_none_or(|record| record.settled);
            if let Some(lease) = Self::claim(remote, key.clone(), found.as_ref(), is_settled, events).await? {
                return Ok(lease);
            }
            watched = Some((found, Instant::now()));
        }
    }

    /// `None` if another was quicker. The keeper makes the write, so that it is undone if this future is dropped.
    async fn claim(
        remote: &Remote,
        key: String,
        over: Option<&Object>,
        is_settled: bool,
        events: &Events,
    ) -> Result<Option<Self>> {
        let record = Record::new(Holder::this_run(&remote.environment), remote);
        let tenure = Arc::new(Tenure {
            location: remote.location().join(&key),
            key: key.clone(),
            token: record.token.clone(),
            term: watch::Sender::new(Ok(Deadline::after(Duration::ZERO))),
            is_settled: is_settled.into(),
        });
        let keeper = Keeper::new(remote.bucket()?, Slot::new(key, over), record, tenure.clone(), events.clone());
        let (stop, (verdict, claimed)) = (CancellationToken::new(), oneshot::channel());
        let keeper = remote.keepers.spawn(keeper.run(verdict, stop.clone()));
        let lease = Self { tenure, stop: stop.drop_guard(), keeper };
        let is_ours = claimed.await.map_err(|_| lease.tenure.lost("its task has ended"))??;
        Ok(is_ours.then_some(lease))
    }

    /// Fails if the lock may be another's, by our own clocks.
    pub fn check(&self) -> Result<()> {
        self.tenure.remaining().map(drop)
    }

    /// The same by asking the bucket, which holds even if those clocks stood still.
    pub async fn confirm(&self, bucket: &Bucket) -> Result<()> {
        self.tenure.recognise(bucket.read(&self.tenure.key).await?)?;
        self.check()
    }

    pub async fn guard<T>(&self, mut work: impl Future<Output = Result<T>> + Unpin) -> Result<T> {
        let mut term = self.tenure.term.subscribe();
        // After a suspension, the work may be woken before the keeper is.
        let checked = poll_fn(|context| match self.check() {
            Ok(()) => std::pin::Pin::new(&mut work).poll(context),
            Err(error) => Poll::Ready(Err(error)),
        });
        let lost = async { term.wait_for(Result::is_err).await.ok()?.clone().err() };
        tokio::select! {
            outcome = checked => outcome,
            Some(error) = lost => Err(error),
        }
    }

    /// Whether no write of the state, by us or by an earlier holder, can still arrive.
    pub fn is_settled(&self) -> bool {
        self.tenure.is_settled.load(Ordering::SeqCst)
    }

    pub fn set_settled(&self, is_settled: bool) {
        self.tenure.is_settled.store(is_settled, Ordering::SeqCst);
    }

    pub async fn release(self) {
        drop(self.stop);
        self.keeper.await.ok();
    }
}
