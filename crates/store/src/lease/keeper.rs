//! The task that makes every write of one tenure: the claim, the renewals and the release.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use talos_cloud_core::{Error, Events, Result};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Deadline, Record, Tenure};
use crate::bucket::{Bucket, Slot};

const RENEWALS_PER_LEASE: u32 = 6;
/// The rest of a lease is for the holder's last requests to end, before another run may start.
const TRUSTED_SHARE: f64 = 0.75;

pub(super) struct Keeper {
    bucket: Arc<Bucket>,
    slot: Slot,
    record: Record,
    tenure: Arc<Tenure>,
    events: Events,
    has_held: bool,
}

impl Keeper {
    pub fn new(bucket: Arc<Bucket>, slot: Slot, record: Record, tenure: Arc<Tenure>, events: Events) -> Self {
        Self { bucket, slot, record, tenure, events, has_held: false }
    }

    /// `verdict` is told whether the claim succeeded.
    pub async fn run(mut self, verdict: oneshot::Sender<Result<bool>>, stop: CancellationToken) {
        stop.run_until_cancelled(self.hold(verdict)).await;
        // A lease that has lapsed is released too, but not while its holder may still write.
        stop.cancelled().await;
        self.release().await;
    }

    async fn hold(&mut self, verdict: oneshot::Sender<Result<bool>>) {
        let deadline = self.next_deadline();
        let claimed = self.write().await;
        self.has_held = matches!(claimed, Ok(true));
        self.publish(Ok(deadline));
        verdict.send(claimed).ok();
        if self.has_held {
            let loss = self.renew_until_lost().await;
            self.publish(Err(loss));
        }
    }

    async fn renew_until_lost(&mut self) -> Error {
        let mut obstacle = None;
        loop {
            let remaining = match self.tenure.remaining() {
                Ok(remaining) => remaining,
                Err(lapse) => return obstacle.into_iter().fold(lapse, Error::followed_by),
            };
            match timeout(remaining, self.renew()).await {
                Ok(Ok(true)) => obstacle = None,
                Ok(Ok(false)) => return self.how_it_was_lost().await,
                Ok(Err(error)) => obstacle = Some(error),
                Err(_) => {}
            }
        }
    }

    async fn renew(&mut self) -> Result<bool> {
        sleep(self.record.length() / RENEWALS_PER_LEASE).await;
        let deadline = self.next_deadline();
        let is_ours = self.write().await?;
        // A lapse is final, since the holder may have seen it.
        if is_ours && self.tenure.remaining().is_ok() {
            self.publish(Ok(deadline));
        }
        Ok(is_ours)
    }

    async fn how_it_was_lost(&self) -> Error {
        let found = timeout(self.record.length() / RENEWALS_PER_LEASE, self.bucket.read(&self.tenure.key)).await;
        let told = found.ok().and_then(Result::ok).and_then(|found| self.tenure.recognise(found).err());
        told.unwrap_or_else(|| self.tenure.lost("it was overwritten"))
    }

    async fn release(mut self) {
        (self.record.holder, self.record.settled) = (None, self.tenure.is_settled.load(Ordering::SeqCst));
        let released = timeout(self.bucket.pace.answer, self.write()).await;
        if self.has_held && !matches!(released, Ok(Ok(_))) {
            let (lock, seconds) = (&self.tenure.location, self.record.lease_seconds);
            self.events.warn(format!("cannot release the lock {lock}; the next run takes it over after {seconds} s"));
        }
    }

    fn next_deadline(&self) -> Deadline {
        Deadline::after(self.record.length().mul_f64(TRUSTED_SHARE))
    }

    fn publish(&self, term: Result<Deadline>) {
        self.tenure.term.send_modify(|current| *current = term);
    }

    async fn write(&mut self) -> Result<bool> {
        self.record.serial += 1;
        let bytes = serde_json::to_vec_pretty(&self.record).map_err(|cause| Error::permanent(cause.to_string()))?;
        self.slot.write(&self.bucket, bytes.into()).await
    }
}
