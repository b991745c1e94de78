//! The wait for one long-running operation.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use talos_cloud_http::{Failure, Reply};
use url::Url;

use super::dialect::retry_after;
use super::fault::Fault;
use super::{Arm, Id, Life, NOT_FOUND, Query, Record, parse};

const ASYNC_OPERATION: &str = "azure-asyncoperation";

#[derive(Deserialize)]
struct Status {
    status: String,
    error: Option<Fault>,
    #[serde(default)]
    properties: Value,
}

impl Arm {
    /// The resource once no operation is at work on it, or `None` once it is gone.
    pub async fn settled(&self, id: &Id, progress: &Progress) -> Result<Option<Record>> {
        self.settled_with(id, &[], |record| progress.note(record.activity())).await
    }

    pub async fn settled_with(&self, id: &Id, query: Query<'_>, report: impl Fn(&Record)) -> Result<Option<Record>> {
        let mut pauses = Pauses::new(self);
        loop {
            match self.get_as::<Record>(id, query).await? {
                Some(record) if record.life().is_passing() => report(&record),
                settled => return Ok(settled),
            }
            pauses.sleep(None).await;
        }
    }

    pub(super) async fn follow(&self, reply: &Reply, progress: &Progress) -> Result<Value, Failure> {
        self.pause_after(reply, progress).await;
        self.outcome(reply).await
    }

    pub(super) async fn pause_after(&self, first: &Reply, progress: &Progress) {
        if progress.last_note().is_empty() {
            progress.note("waiting for Azure");
        }
        if is_pending(first) {
            tokio::time::sleep(self.pace.poll.max(retry_after(&first.headers).unwrap_or_default())).await;
        }
    }

    /// Waits for what a first reply has started. The result is null if the operation's status does not hold it.
    pub(super) async fn outcome(&self, first: &Reply) -> Result<Value, Failure> {
        match (self.link(first, ASYNC_OPERATION)?, self.link(first, "location")?) {
            (Some(status), _) => self.await_status(status).await,
            // With any other status, `Location` is the resource's own address.
            (None, Some(location)) if first.status == StatusCode::ACCEPTED => self.await_location(location).await,
            _ => Ok(parse(first)?),
        }
    }

    async fn await_status(&self, url: Url) -> Result<Value, Failure> {
        let mut pauses = Pauses::new(self);
        loop {
            let reply = self.send(Method::GET, url.clone(), None).await.map_err(lost_track)?;
            // The reply is a 200 even if the operation has failed.
            let Status { status, error, properties } = parse(&reply)?;
            match (Life::named(&status), error) {
                (Life::Ready, _) => return Ok(properties["output"].clone()),
                (Life::Failed, Some(fault)) => return Err(fault.into()),
                (Life::Failed, None) => return Err(Error::permanent(format!("the operation ended as {status}")).into()),
                _ => pauses.sleep(retry_after(&reply.headers)).await,
            }
        }
    }

    pub(super) async fn await_location(&self, url: Url) -> Result<Value, Failure> {
        let mut pauses = Pauses::new(self);
        loop {
            let reply = self.send(Method::GET, url.clone(), None).await.map_err(lost_track)?;
            if reply.status != StatusCode::ACCEPTED {
                return Ok(parse(&reply)?);
            }
            pauses.sleep(retry_after(&reply.headers)).await;
        }
    }

    pub(super) fn link(&self, reply: &Reply, header: &str) -> Result<Option<Url>> {
        reply.headers.get(header).and_then(|link| link.to_str().ok()).map(|link| self.own_url(link)).transpose()
    }
}

pub fn is_pending(first: &Reply) -> bool {
    first.status == StatusCode::ACCEPTED || first.headers.contains_key(ASYNC_OPERATION)
}

/// An operation that cannot be found says nothing about its resource.
fn lost_track(failure: Failure) -> Failure {
    if failure.is(NOT_FOUND) { failure.error.with_class(ErrorClass::Ambiguous).into() } else { failure }
}

/// Grows to five seconds at the usual pace, which is as often as Compute lets one resource be asked for long.
pub struct Pauses<'a> {
    arm: &'a Arm,
    next: Duration,
}

impl<'a> Pauses<'a> {
    pub fn new(arm: &'a Arm) -> Self {
        Self { arm, next: arm.pace.poll * 2 }
    }

    pub async fn sleep(&mut self, demanded: Option<Duration>) {
        let longest = self.arm.pace.poll * 10;
        // A look that finds nothing new would take the place of a read that something waits for.
        let pause = if self.arm.transport.is_budget_low() { longest } else { self.next };
        tokio::time::sleep(pause.max(demanded.unwrap_or_default())).await;
        self.next = (self.next * 3 / 2).min(longest);
    }
}
